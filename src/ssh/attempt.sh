# shellcheck shell=sh
# A change runs only if it wins its one-use ticket. Firing and judging race to rename that
# ticket, so exactly one of them gets it. A lease in the database cannot stop a frozen sender
# that wakes late; only this host can.

attempts=/run/nodetriage

# arm ID SCRIPT SECONDS. The ticket's life counts in uptime, so clock skew does not matter.
arm() {
    mask=$(umask)
    umask 077
    mkdir -p "$attempts" || return
    find "$attempts" -mindepth 1 -maxdepth 1 -type d -name 'attempt-*' -mtime +7 -exec rm -rf {} +
    mkdir "$attempts/attempt-$1" && cd "$attempts/attempt-$1" &&
        printf 'umask %s\ncd /\n%s\n' "$mask" "$2" >script &&
        IFS=. read -r up _ </proc/uptime &&
        echo $((up + $3)) >ticket && echo armed
}

# fire ID. Detached, so that a lost link cannot cut the change in half.
fire() {
    cd "$attempts/attempt-$1" || return
    # shellcheck disable=SC2016 # The detached shell expands these.
    setsid sh -c '
        mv ticket "run.$$" || exit
        read -r end <"run.$$"
        IFS=. read -r up _ </proc/uptime
        [ "$up" -le "$end" ] || exec mv "run.$$" void
        sh ./script >out 2>err
        echo $? >status.new && mv status.new status
    ' </dev/null >/dev/null 2>&1 &
    # Most changes take a moment, and this saves them a round of polling.
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        [ -e status ] || [ -e void ] || sleep 0.1
    done
    progress "$1"
}

# judge ID. Cancels the ticket if it is unused, so the verdict is final.
judge() {
    mv "$attempts/attempt-$1/ticket" "$attempts/attempt-$1/void" 2>/dev/null
    progress "$1"
}

# progress ID. The order matters: each file is looked at before the one that replaces it.
progress() {
    cd "$attempts/attempt-$1" 2>/dev/null || { echo unknown && return; }
    [ ! -e ticket ] || { echo waiting && return; }
    set -- run.*
    kill -0 "${1#run.}" 2>/dev/null
    gone=$?
    if [ -e status ]; then
        echo "done $(cat status)"
        cat out
        cat err >&2
    elif [ -e void ]; then
        echo never-ran
    elif [ "$gone" = 0 ]; then
        echo running
    else
        echo unknown
    fi
}
