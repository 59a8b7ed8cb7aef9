# shellcheck shell=sh

# qstat prints local times without a zone.
export TZ=UTC

# same_job NUMBER TASK TIME: TASK is empty for a plain job. TIME is when it started or, while it
# waits, when it was submitted. XML escapes job names, so none can imitate these tags.
same_job() {
    qstat -xml -u '*' -g d | tr -d '\n' | sed 's/<job_list/\n/g' |
        grep -F "<JB_job_number>$1<" | grep -F "_time>$3" | grep -qF "${2:+<tasks>$2<}"
}

# migrating_jobs NUMBER,...: prints those that their checkpointing environment ends when they are suspended.
migrating_jobs() {
    if ! records=$(qstat -j "$1" 2>&1); then
        case $records in "Following jobs do not exist"*) return 0 ;; esac
        echo "$records" >&2
        return 1
    fi
    printf '%s\n' "$records" | awk '$1 == "job_number:" { job = $2 } $1 == "checkpoint_attr:" && $2 ~ /x/ { print job }'
}

# has_state QUEUE_INSTANCES LETTER
has_state() {
    qstat -f -xml -s z -q "$1" | grep -q "<state>[^<]*$2"
}

none_disabled() {
    queues=$(qstat -f -xml -s z -q "$1") && ! printf '%s\n' "$queues" | grep -q '<state>[^<]*d'
}

# host_groups: a line for each, with its hosts and those of the groups within it.
host_groups() {
    for group in $(qconf -shgrpl); do
        printf '%s %s\n' "$group" "$(qconf -shgrp_resolved "$group")"
    done
}

# configuration HOST: the host's own settings come first, and override the global ones.
configuration() {
    SGE_SINGLE_LINE=1 qconf -sconf "$1" 2>/dev/null
    SGE_SINGLE_LINE=1 qconf -sconf
}

# active_jobs SPOOL: what execd has noted about each live job and task of this host.
active_jobs() {
    cd "$1/active_jobs" || return
    grep -sH '' ./*/pid ./*/*/pid
    grep -sHE '^(add_grp_id|job_owner|job_name|stdout_path|stderr_path|merge_stderr|tmpdir|cwd)=' ./*/config ./*/*/config
    return 0
}
