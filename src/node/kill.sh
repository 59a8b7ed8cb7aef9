# shellcheck shell=sh

# same_process PID START_TICKS UID BOOT_ID. A name may hold ") ", so the last one counts.
same_process() {
    [ "$(cat /proc/sys/kernel/random/boot_id)" = "$4" ] &&
        stat=$(cat "/proc/$1/stat" 2>/dev/null) &&
        [ "$(printf '%s\n' "${stat##*) }" | cut -d' ' -f20)" = "$2" ] &&
        [ "$(sed -n 's/^Uid:.\([0-9]*\).*/\1/p' "/proc/$1/status")" = "$3" ]
}

# term_then_kill PID START_TICKS UID BOOT_ID: KILL follows after ten seconds, and only if the pid
# still names that process. All processes wait at the same time.
term_then_kill() {
    kill -TERM "$1" || return
    (
        for _ in $(seq 50); do
            same_process "$@" || exit
            sleep 0.2
        done
        same_process "$@" && kill -KILL "$1"
    ) &
    trap wait EXIT
}

# Nothing here follows a link or reads the process's memory, so a dead mount cannot hold it up.
process_details() {
    same_process "$@" || return
    cd "/proc/$1" || return
    cat status cgroup io stack 2>/dev/null
    find cwd exe fd -maxdepth 1 -type l -printf '%p -> %l\n'
    same_process "$@"
}
