# shellcheck shell=sh

# as_admin ACCOUNT COMMAND...: runs in the account's home, and keeps what the `setup` line has set.
as_admin() (
    uid=$(id -u -- "$1") && gid=$(id -g -- "$1") && home=$(getent passwd -- "$1" | cut -d: -f6) || exit
    [ "$uid" != 0 ] || { echo "$1 is root" >&2 && exit 1; }
    groups=$(id -G -- "$1" | tr ' ' ,)
    export HOME="$home" USER="$1" LOGNAME="$1"
    shift
    # shellcheck disable=SC2016 # The inner shell expands these.
    setpriv --reuid "$uid" --regid "$gid" --groups "$groups" sh -c 'cd "$HOME" && exec "$@"' sh "$@"
)

# has_home ACCOUNT
has_home() {
    [ "$(id -u)" = 0 ] || exit 77
    # shellcheck disable=SC2016 # The inner shell expands this.
    as_admin "$1" sh -c '[ -w . ] || { echo "$HOME is not writable" >&2 && exit 1; }'
}

# same_fences NAME LINES
same_fences() {
    found=$(fences "$1") && [ "$found" = "$2" ]
}

is_boot() {
    [ "$(cat /proc/sys/kernel/random/boot_id)" = "$1" ]
}

# same_boot BOOT_ID MARKS: no job has come to this node since its marks were read.
same_boot() {
    is_boot "$1" && now=$(job_marks) && among "$2" "$now"
}

# nothing_new MARKS NODE...: the same, as the head sees the nodes.
nothing_new() {
    marks=$1
    shift
    now=$(head_marks "$@") && among "$marks" "$now"
}

# among KNOWN WORDS
among() (
    set -f
    for word in $2; do
        case " $1 " in *" $word "*) ;; *) exit 1 ;; esac
    done
)

# submit_dummy ACCOUNT NAME SCRIPT COMMAND...
submit_dummy() {
    account=$1
    shift
    # shellcheck disable=SC2016 # The inner shell expands these.
    as_admin "$account" sh -ec 'name=$1; printf "%s\n" "$2" >"$name.sh"; chmod +x "$name.sh"; shift 2; "$@" >"$name.id"' sh "$@"
}

# dummy_file ACCOUNT FILE: prints its end, or nothing if it does not exist.
dummy_file() {
    # shellcheck disable=SC2016 # The inner shell expands this.
    as_admin "$1" sh -c '[ ! -f "$1" ] || tail -c 65536 -- "$1"' sh "$2"
}

# dummy_files ACCOUNT NAME
dummy_files() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    as_admin "$1" sh -c 'for file in "$1.sh" "$1.id" "$1.out"; do [ ! -e "$file" ] || echo "$file"; done' sh "$2"
}

# nvidia-smi keeps no record of a reset, so the read-back counts these lines.
count_gpu_reset() { echo >>/run/nodetriage/gpu-resets; }
gpu_resets() { grep -sc '' /run/nodetriage/gpu-resets || [ -e /run/nodetriage/gpu-resets ] || echo 0; }

# start_burn_in COMMAND: its lock tells that it runs, and keeps a second one from starting.
start_burn_in() (
    mkdir -p /run/nodetriage/burn-in && cd /run/nodetriage/burn-in && exec 9>>lock && flock -n 9 || exit
    rm -f status && date +%s.%N >token || exit
    # shellcheck disable=SC2016 # The detached shell expands these.
    setsid sh -c '(cd / && timeout -k 60 12h sh -c "$1" 9>&-) >out 2>&1; echo $? >status' sh "$1" </dev/null >/dev/null 2>&1 &
)

# Prints the end of its output, and on stderr its token with "running" or its exit status.
burn_in_state() {
    cd /run/nodetriage/burn-in 2>/dev/null && [ -e token ] || return 0
    flock -ns lock true && state=$(cat status 2>/dev/null || echo gone) || state=running
    tail -c 65536 out 2>/dev/null
    echo "$(cat token) $state" >&2
}
