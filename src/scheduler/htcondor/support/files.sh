# shellcheck shell=sh

# check_files USER FOLDER PATH...: the type of the folder's file system, then a word for each path.
check_files() {
    user=$1
    shift
    # shellcheck disable=SC2016 # The inner shell expands these.
    unless_stuck "$1" as_user "$user" sh -c '
        cd -- "$1" 2>/dev/null || { echo missing && exit; }
        stat -f -c %T .
        shift
        for path; do
            if [ ! -e "$path" ]; then echo missing
            elif [ ! -r "$path" ]; then echo unreadable
            elif [ -d "$path" ] && [ ! -w "$path" ]; then echo read-only
            else echo fine; fi
        done' sh "$@"
}
