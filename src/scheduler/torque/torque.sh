# shellcheck shell=sh

# Unless query_other_jobs is set, qstat shows an ordinary account its own jobs only, and exits 0.
if [ "$(id -u)" != 0 ]; then
    qstat() {
        [ "$1" = --version ] || qmgr -c 'print server' | grep -qi '^set server query_other_jobs = true' ||
            { echo "without query_other_jobs, qstat hides other users' jobs from this account" >&2 && exit 77; }
        command qstat "$@"
    }
fi

# job_records ID...: status 153 says that the server does not know the job.
job_records() {
    for job; do
        qstat -f -x "$job" || { status=$? && [ "$status" = 153 ]; } || return "$status"
    done
}

# Prints the numbers of the job arrays. Asked for an array's number, qstat says that it knows no such job.
arrays() {
    { qstat -f -x && echo '<whole>'; } | tr '<' '\n' |
        awk -F '[>[]' '$1 == "Job_Id" && NF > 2 && !seen[$2]++ { print $2 } { last = $0 } END { exit last != "whole>" }'
}

# same_job ID SUBMIT_TIME START_TIME: START_TIME is 0 for a job that waits. XML escapes what users
# write, so none of it can imitate these tags.
same_job() {
    record=$(qstat -f -x "$1") || return
    case $record in *"<ctime>$2<"*) ;; *) return 1 ;; esac
    case $3:$record in
    0:*"<job_state>"[QHWT]"<"*) ;;
    *"<job_state>"[RSE]"<"*"<start_time>$3<"*) ;;
    *) return 1 ;;
    esac
}

# not_ending ID: qrerun would run a job again that has just finished.
not_ending() {
    record=$(qstat -f -x "$1") || return
    case $record in *"<job_state>"[EC]"<"*) echo "job $1 is already ending" >&2 && return 1 ;; esac
}

# Prints their numbers. The server frees a suspended job's cores, so pbsnodes no longer lists it.
# qselect cannot select this state, and `qstat -r` spares the server the jobs that wait.
suspended_jobs() {
    rows=$(qstat -r -t) || return
    printf '%s\n' "$rows" | awk '/^[0-9]/ && $(NF - 1) == "S" { sub(/[.].*/, "", $1); print $1 }'
}

# none_suspended_on NODE
none_suspended_on() (
    set -f
    numbers=$(suspended_jobs) || exit
    # shellcheck disable=SC2086 # One word for each job.
    records=$(job_records $numbers) || exit
    ! printf '%s\n' "$records" | grep -o '<exec_host>[^<]*' | tr '>+' '[\n*]' | cut -d/ -f1 | grep -qxF "$1"
)

# on_tasks TOOL STATES NUMBER RANGES: sets or lifts the system's hold of an array's tasks. No ranges means all.
on_tasks() {
    rows=$(qstat -f -x -t) || return
    printf '%s\n' "$rows" | tr '<' '\n' | awk -F '[]>[]' -v states="$2" -v number="$3" -v ranges="$4" '
        $1 == "Job_Id" { task = $2 == number && NF > 3 ? $3 : "" }
        $1 == "job_state" && task != "" && index(states, $2) {
            wanted = ranges == ""
            for (i = split(ranges, ends, /[-,]/); i > 0; i -= 2) if (task + 0 >= ends[i - 1] && task + 0 <= ends[i]) wanted = 1
            if (wanted) print number "[" task "]"
        }' | xargs -r "$1" -h s
}

accounting_files() {
    folder=${PBS_HOME:-/var/spool/torque}/server_priv
    [ -x "$folder" ] || { echo "this account cannot read $folder" >&2 && return 77; }
    find "$folder" -path '*/accounting/[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]' -print -o -path '*/jobs' -prune | sort | tail -n 3
}

# On a running job, a hold only takes effect when it is requeued.
hold_running() {
    qhold -h s "$1" || return
    qrerun "$1" || { qrls -h s "$1" && false; }
}

still_online() {
    record=$(pbsnodes -x "$1") && ! printf '%s\n' "$record" | grep -q '<state>[^<]*offline'
}

# same_note NODE NOTE: NOTE is its printable ASCII, without what a health script has appended.
same_note() {
    record=$(pbsnodes "$1") || return
    [ "$(printf '%s\n' "$record" | sed -n 's/^     note = //p' | sed 's/ - ERROR.*//; s/^ERROR.*//' | tr -cd '!-~')" = "$2" ]
}

# Maui's times are relative to now.
maui_reservations() {
    date +%s && showres -n && diagnose -r
}

# output_files PID: until a job ends, its output is not at Output_Path but where pbs_mom opened it.
output_files() {
    readlink -v "/proc/$1/fd/1" && readlink -v "/proc/$1/fd/2"
}

# Each of these fails when the server or Maui is down, so that silence never passes for absence.
no_node() {
    said=$(pbsnodes -x "$1" 2>&1) && return 1
    case $said in *"Unknown node"* | *"node list is empty"*) ;; *) return 1 ;; esac
}

# offline_and_empty NODE NOTE
offline_and_empty() {
    record=$(pbsnodes -x "$1") || return
    case $record in *"<jobs>"[!\<]*) return 1 ;; esac
    printf '%s\n' "$record" | grep -q '<state>[^<]*offline' && same_note "$1" "$2" && none_suspended_on "$1"
}

# no_reservation NAME: a second setres would quietly make NAME.1.
no_reservation() {
    rows=$(showres -n) && printf '%s\n' "$rows" | awk -v name="$1." '$2 == "User" && index($3, name) == 1 { exit 1 }'
}

# reservation_holds NAME NODE...
reservation_holds() {
    rows=$(showres -n) && name=$1 && shift || return
    [ "$(printf '%s\n' "$rows" | awk -v name="$name" '$2 == "User" && $3 == name { print $1 }' | sort)" = "$(printf '%s\n' "$@" | sort)" ]
}

# maui_time SECONDS: in this host's zone, and with the year, without which setres assumes this one.
maui_time() {
    date -d "@$1" +%H:%M:%S_%m/%d/%y
}

# same_access QUEUE SETTING...
same_access() {
    settings=$(qmgr -c "print queue $1") && shift || return
    [ "$(printf '%s\n' "$settings" | cut -d ' ' -f 4- | grep -E '^acl_(user|group|logic)')" = "$(printf '%s\n' "$@")" ]
}

maui_home() {
    for folder in "${MAUIHOMEDIR:-/var/spool/torque/maui}" /var/spool/maui /usr/local/maui; do
        [ ! -f "$folder/maui.cfg" ] || { echo "$folder" && return; }
    done
    echo "maui.cfg was not found; export MAUIHOMEDIR in the cluster's setup line" >&2
    return 1
}

# trace DAYS JOB: with -q, tracejob is silent about logs that it cannot read.
trace() {
    ls "${PBS_HOME:-/var/spool/torque}/server_logs" >/dev/null && tracejob -q ${PBS_HOME:+-p "$PBS_HOME"} -n "$@"
}

# maui_log JOB
maui_log() {
    home=$(maui_home) && cd "$home/log" || return
    grep -rahFw -- "$1" . | tail -n 200
}

# mom_log JOB
mom_log() {
    cd "${PBS_HOME:-/var/spool/torque}/mom_logs" || return
    find . -type f -mtime -31 -exec grep -ahFw -- "$1" {} + | tail -n 100
}

# Prints the account, the host, whether pbs_server runs here, and Maui's admins.
identity() {
    home=$(maui_home) || return
    id -un
    hostname -f 2>/dev/null || hostname
    pgrep -cx pbs_server
    sed -n 's/#.*//; s/^ADMIN1[[:space:]]//p' "$home/maui.cfg"
}
