# shellcheck shell=sh

# job_records ID...: status 153 says that the server does not know the job.
job_records() {
    for job; do
        qstat -f -x "$job" || { status=$? && [ "$status" = 153 ]; } || return "$status"
    done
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

# Apart, because the environment of a stuck process can hang its reader.
job_variables() {
    cd /proc && grep -zsH '^PBS_JOBID=[][0-9A-Za-z._-]*$' [0-9]*/environ | tr '\0' '\n'
}

# output_files PID: until a job ends, its output is not at Output_Path but where pbs_mom opened it.
output_files() {
    readlink -v "/proc/$1/fd/1" && readlink -v "/proc/$1/fd/2"
}
