# shellcheck shell=sh

# as_user USER COMMAND...: root must not follow a link that a user has planted. USER may be UID:GID.
as_user() {
    case $1 in
    *:*) uid=${1%:*} gid=${1#*:} groups=${1#*:} ;;
    *) uid=$(id -u -- "$1") && gid=$(id -g -- "$1") && groups=$(id -G -- "$1" | tr ' ' ,) || return ;;
    esac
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
        flock -w "${lock_wait:-3}" 9 || { echo "an earlier read of this path is still stuck" >&2 && exit 75; }
        shift
        "$@"
        status=$?
        rm -f "$lock"
        exit "$status"
    ) 9<"$lock"
}

# from_folder_of PID COMMAND...: without a PID, it stays where it is.
from_folder_of() {
    [ -z "$1" ] || cd "/proc/$1/cwd" || return
    shift
    "$@"
}

# tail_of USER PATH BYTES [PID]: prints the file's end, and on stderr its size, age and type.
tail_of() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    unless_stuck "${4:-}$2" from_folder_of "${4:-}" as_user "$1" sh -c '
        facts=$(stat -L -c "%s %Y %F" -- "$1") || exit
        [ ! -f "$1" ] || tail -c "$2" -- "$1" || exit
        echo "$(date +%s) $facts" >&2' sh "$2" "$3"
}

# tail_of_open USER DESCRIPTOR BYTES NAME: DESCRIPTOR is a link in /proc. NAME is only for those who read the record.
tail_of_open() {
    path=$(readlink -v "$2") && tail_of "$1" "$path" "$3"
}

# listing_of USER FOLDER [PID]: the user's 2000 most recently written files, without HTCondor's own
# ads, which change by themselves.
listing_of() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    unless_stuck "${3:-}$2" from_folder_of "${3:-}" as_user "$1" sh -c '
        cd -P -- "$1" || exit
        find . -xdev -maxdepth 6 -type f -uid "$(id -u)" ! -name ".*.ad" -printf "%T@ %s\t%P\0" 2>/dev/null |
            tr "\n\0" "?\n" | sort -rn | head -n 2000' sh "$2"
}

# file_systems: lists the mounts, then the figures of each one that answers within five seconds.
file_systems() {
    mounts=$(awk '$3 ~ /^(ext.|xfs|btrfs|zfs|tmpfs|overlay|nfs.?|lustre|gpfs|ceph|beegfs|cifs|fuse.*)$/ &&
        $3 != "fusectl" && $2 !~ /^\/(proc|sys|dev|run)(\/|$)/ { print $2, $3 }' /proc/mounts | sort -u | head -n 100)
    set --
    while read -r mount type; do
        printf 'mount %s %s\n' "$mount" "$type"
        (
            figures=$(unless_stuck "$mount" stat -f -c '%b %a %c %d' -- "$(printf %b "$mount")" 2>/dev/null)
            case $? in
            0) printf 'figures %s %s\n' "$mount" "$figures" ;;
            75) ;;
            *) printf 'refused %s\n' "$mount" ;;
            esac
        ) &
        set -- "$@" $!
    done <<MOUNTS
$mounts
MOUNTS
    rounds=0
    for reader; do
        while kill -0 "$reader" 2>/dev/null && [ $((rounds += 1)) -le 50 ]; do sleep 0.1; done
    done
}
