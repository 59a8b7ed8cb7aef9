# shellcheck shell=bash
# Starts the lab's long job on any scheduler.

job_title() {
    case $1 in
    cms001) echo cms-reco ;;
    atlas002) echo atlas-sim ;;
    bio003) echo align-reads ;;
    *) die "no job owner '$1'; the owners are cms001, atlas002 and bio003" ;;
    esac
}

# as_user HOST USER COMMAND...
as_user() { on "$1" setpriv --reuid "$2" --regid "$2" --init-groups --reset-env env -C "/home/$2" "${@:3}"; }

# Prints the pids of the job's innermost processes, which start last.
job_workers() { on "$1" pgrep -f "^event-loop-$(job_tag "$2") "; }
job_is_blocked() { on "$1" pgrep --runstates D -f "^read-input-$(job_tag "$2") "; }

# submit NODE USER [working|blocked] [--second-schedd|--foreign-schedd] [ARG...]
submit() {
    local node=$1 user=$2 kind=idle job
    shift 2
    need_node "$node"
    job_title "$user" >/dev/null
    while (($#)); do
        case $1 in
        working | blocked) kind=$1 ;;
        --second-schedd)
            [[ $LAB_FLAVOUR == htcondor ]] || die "only HTCondor has a second schedd"
            use_second_schedd
            ;;
        --foreign-schedd)
            declare -F use_foreign_schedd >/dev/null || die "only HTCondor's site profile has a foreign schedd"
            use_foreign_schedd
            ;;
        *) break ;;
        esac
        shift
    done
    [[ $kind != blocked ]] || has_hung_mount "$node" || die "a blocked job needs: stage hung-mount $node"
    job=$(queue_job "$node" "$user" "$kind" "$@")
    wait_until 60 "job $job runs" job_runs "$job"
    wait_until 60 "job $job has started its processes on $node" job_workers "$node" "$job"
    [[ $kind != blocked ]] || wait_until 30 "job $job is blocked" job_is_blocked "$node" "$job"
    echo "$job"
}
