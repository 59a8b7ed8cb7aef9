# shellcheck shell=sh

# A site's profile may set these to filter or reformat what the tools print and do.
for name in $(env | sed -n 's/^\(S\(QUEUE\|INFO\|CANCEL\|CONTROL\)_[A-Z0-9_]*\)=.*/\1/p'); do unset "$name"; done
# Seconds since 1970, so that no time zone is guessed.
export SLURM_TIME_FORMAT=%s

# The lines that Slurm wrote about a node. A comment, which comes last, could imitate them.
node_lines() {
    lines=$(scontrol -a show node "$1") || return
    printf '%s\n' "$lines" | sed -n '/^   Comment=/q; /^   Extra=/q; p'
}

# same_node NODE BOOT_TIME REASON: REASON is the printable ASCII of its first line, with its stamp.
# Each registration can move the boot time a little.
same_node() {
    lines=$(node_lines "$1") || return
    booted=$(printf '%s\n' "$lines" | sed -n 's/^   BootTime=\([0-9]*\).*/\1/p')
    moved=$((${booted:-0} - ${2:-0}))
    [ "${moved#-}" -le 3 ] && [ "$(printf '%s\n' "$lines" | sed -n 's/^   Reason=//p' | tr -cd ' -~')" = "$3" ]
}

node_state() {
    node_lines "$1" | sed -n 's/^   State=\([^ ]*\).*/\1/p' | grep .
}

# POWER_DOWN only says that the node will be switched off once it is idle.
still_in_service() {
    state=$(node_state "$1") || return
    case $state in DOWN* | *DRAIN* | *FAIL*) return 1 ;; esac
    no_job_awaits_boot "$1"
}

# no_job_awaits_boot NODE: a drain would end such a job. Older releases print a suffix in place of
# the flag, and there that of a reservation or a reboot hides it.
no_job_awaits_boot() {
    state=$(node_state "$1") || return
    case $state in ALLOCATED* | MIXED*) ;; *) return 0 ;; esac
    case $state+ in
    *+POWERING_UP+* | *+POWERED_DOWN+* | *+POWER+* | *[#~]*) ;;
    *[\$@]*) waiting=$(squeue_on "$1" -a -h -t CONFIGURING -o %i) && [ -z "$waiting" ] && return ;;
    *) return 0 ;;
    esac
    echo "$1 is being powered up for a job, which a drain would end" >&2
    return 1
}

# Prints "NODE HOST" for each node.
node_hosts() {
    records=$(scontrol -a -o show node) || return
    printf '%s\n' "$records" | awk '$1 ~ /^NodeName=/ {
        for (i = 2; i <= NF; i++) if ($i ~ /^NodeHostName=/) { print substr($1, 10), substr($i, 14); next }
    }'
}

# The same, for the nodes that share their host.
shared_hosts() {
    pairs=$(node_hosts) || return
    printf '%s\n' "$pairs" | awk '{ line[NR] = $0; host[NR] = $2; count[$2]++ }
        END { for (i = 1; i <= NR; i++) if (count[host[i]] > 1) print line[i] }'
}

# squeue_on NODES OPTION...: `squeue -w` takes a name for the first node that has it as its name or as its host's.
# Where that could be another node, the jobs are picked here.
squeue_on() (
    set -f
    nodes=$1
    shift
    pairs=$(node_hosts) || exit
    ambiguous=$(printf '%s\n' "$pairs" | awk '{ named[$1] } $1 != $2 { hosts[$2] }
        END { for (host in hosts) if (host in named) print host }')
    [ -z "$ambiguous" ] || names=$(scontrol show hostnames "$nodes") || exit
    if [ -z "$ambiguous" ] || ! printf '%s\n' "$names" | grep -qxF "$ambiguous"; then
        squeue "$@" -w "$nodes"
        exit
    fi
    rows=$(squeue -a -h -t all -o '%N %i') || exit
    lists=
    for list in $(printf '%s\n' "$rows" | awk 'NF == 2 && !seen[$1]++ { print $1 }'); do
        case $list in *[[,]*) members=$(scontrol show hostnames "$list") || exit ;; *) members=$list ;; esac
        if printf '%s\n' "$members" | grep -qxF "$names"; then lists="$lists $list"; fi
    done
    ids=$(printf '%s\n' "$rows" | awk -v lists="$lists " 'NF == 2 && index(lists, " " $1 " ") { print $2 }' | paste -sd,)
    # Given a single id that it has just forgotten, squeue fails.
    [ -z "$ids" ] || squeue "$@" -j "$ids,${ids%%,*}"
)

# same_job ID SUBMIT_TIME START_TIME: START_TIME is 0 for a job that waits.
same_job() {
    [ "$(squeue -a -h -r -j "$1" -o '%i %V %T %S' |
        sed -E 's/ (PENDING|[A-Z_]*_HOLD|SPECIAL_EXIT) .*/ 0/; s/ [A-Z_]+ / /')" = "$1 $2 $3" ]
}

# not_ending ID: Slurm would run a job again that has just finished, or that its owner has cancelled.
not_ending() {
    state=$(squeue -a -h -r -j "$1" -o %T) || return
    case $state in '' | COMPLETING | STAGE_OUT) echo "job $1 is already ending" >&2 && return 1 ;; esac
}

no_reservation() {
    rows=$(scontrol -o show reservation) && ! printf '%s\n' "$rows" | grep -qF "ReservationName=$1 "
}

# same_reservation NAME START_TIME
same_reservation() {
    scontrol -o show reservation "$1" | grep -qF "ReservationName=$1 StartTime=$2 "
}

# controller_log JOB
controller_log() {
    log=$(scontrol show config | sed -n 's/^SlurmctldLogFile *= *//p')
    [ -f "$log" ] || { echo "slurmctld writes no log file on this host" >&2 && return 1; }
    grep -aFw "JobId=$1" "$log" | tail -n 100
}
