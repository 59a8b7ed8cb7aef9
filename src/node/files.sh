# shellcheck shell=sh

# as_user USER COMMAND...: root must not follow a link that a user has planted.
as_user() {
    uid=$(id -u -- "$1") && gid=$(id -g -- "$1") && groups=$(id -G -- "$1" | tr ' ' ,) || return
    shift
    setpriv --reuid "$uid" --regid "$gid" --groups "$groups" env -i LC_ALL=C PATH=/usr/bin:/bin "$@"
}

# unless_stuck PATH COMMAND...: a reader stuck on a dead mount cannot be killed, and each one adds
# to the load. It keeps its lock, which stops the next reader of that path from joining it.
unless_stuck() {
    (umask 077 && mkdir -p /run/nodetriage) || return
    lock=/run/nodetriage/reading-$(printf %s "$1" | cksum | tr ' ' -)
    : >>"$lock"
    # shellcheck disable=SC2094 # The file is only locked, never read.
    (
        flock -w 3 9 || { echo "an earlier read of this path is still stuck" >&2 && exit 75; }
        shift
        "$@"
        status=$?
        rm -f "$lock"
        exit "$status"
    ) 9<"$lock"
}

# tail_of USER PATH BYTES: prints the file's end, and on stderr its size, age and type.
tail_of() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    unless_stuck "$2" as_user "$1" sh -c '
        facts=$(stat -L -c "%s %Y %F" -- "$1") || exit
        [ ! -f "$1" ] || tail -c "$2" -- "$1" || exit
        echo "$(date +%s) $facts" >&2' sh "$2" "$3"
}
