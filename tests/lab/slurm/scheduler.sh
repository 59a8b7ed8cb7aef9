# shellcheck shell=bash
# Asks and drives the lab's Slurm, with commands that work from 20.11 on.

need_slurm_node() {
    has_scheduler || die "this lab was started with --no-scheduler"
    [[ $1 != head ]] || die "head runs no jobs; name a node"
}

node_state() { on head scontrol show node "$1" | sed -n 's/^ *State=\([^ ]*\).*/\1/p'; }
node_matches() { [[ $(node_state "$1") =~ $2 ]]; }
wait_for_flag() { wait_until 120 "Slurm shows $1 as $2" node_matches "$1" "$2"; }
in_service() { node_matches "$1" '^(IDLE|MIXED|ALLOCATED)$'; }
has_reason() { [[ $(on head sinfo -h -N -n "$1" -o %E) == *"$2"* ]]; }
wait_for_reason() { wait_until 120 "Slurm gives $1 the reason '$2'" has_reason "$1" "$2"; }
controller_answers() { [[ $(on head scontrol ping) == *UP* ]]; }

all_idle() { [[ $(on head sinfo -h -N -o %T | paste -sd' ') == 'idle idle idle' ]]; }
slurm_wait_ready() { wait_until 90 "all nodes are idle in Slurm" all_idle; }

slurm_status() {
    on head sinfo -N -o '%8N %12T %E' && on head squeue
}

# Slurm refuses RESUME for a node that needs none, and until a mended node has registered.
try_resume() {
    if node_matches "$1" 'DOWN|DRAIN'; then on head scontrol update NodeName="$1" State=RESUME; fi
    in_service "$1"
}
slurm_resume() { wait_until 90 "$1 is back in service" try_resume "$1"; }

# queue_job NODE USER [SBATCH_ARG...]: prints the id without waiting.
queue_job() {
    local node=$1 user=$2 title
    shift 2
    case $user in
    cms001) title=cms-reco ;;
    atlas002) title=atlas-sim ;;
    bio003) title=align-reads ;;
    *) die "no job owner '$user'; the owners are cms001, atlas002 and bio003" ;;
    esac
    on head setpriv --reuid "$user" --regid "$user" --init-groups --reset-env env -C "/home/$user" \
        sbatch --parsable --nodelist="$node" --job-name="$title" "$@" /usr/local/bin/analysis-job </dev/null
}

job_runs() { [[ $(on head squeue -h -j "$1" -o %T) == *RUNNING* ]]; }

# Prints the pids of the job's innermost processes, which start last.
job_workers() { on "$1" pgrep -f "^event-loop-$2 "; }

slurm_submit() {
    local job
    need_slurm_node "$1"
    job=$(queue_job "$@")
    wait_until 60 "job $job runs" job_runs "$job"
    wait_until 60 "job $job has started its processes on $1" job_workers "$1" "$job"
    echo "$job"
}
