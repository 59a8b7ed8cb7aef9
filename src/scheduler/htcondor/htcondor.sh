# shellcheck shell=sh

# queue SCHEDD ARGUMENT...: prints a header, then the jobs if the schedd answered. "local" is this
# host's own schedd. `condor_q -global` would call the queue of a dead schedd empty.
queue() {
    schedd=$1
    shift
    [ "$schedd" = local ] || set -- -name "$schedd" "$@"
    if jobs=$(condor_q -allusers -json "$@"); then
        printf '{"schedd": "%s", "answered": true}\n%s\n' "$schedd" "$jobs"
    else
        printf '{"schedd": "%s", "answered": false}\n' "$schedd"
    fi
}

# all_queues ARGUMENT...: the local schedd is asked even when the collector has dropped it.
all_queues() {
    own=$(condor_config_val FULL_HOSTNAME) && schedds=$(condor_status -schedd -af Name) || return
    printf '{"host": "%s"}\n' "$own"
    if printf '%s\n' "$schedds" | grep -qxF "$own" ||
        { condor_config_val DAEMON_LIST | grep -qiw SCHEDD && ! condor_config_val SCHEDD_NAME >/dev/null 2>&1; }; then
        queue local "$@"
    fi
    for name in $(printf '%s\n' "$schedds" | grep -xE '[A-Za-z0-9][A-Za-z0-9._@-]*' | grep -vxF "$own"); do
        queue "$name" "$@"
    done
}

# same_job CONSTRAINT [-name SCHEDD]
same_job() {
    constraint=$1
    shift
    [ -n "$(condor_q "$@" -allusers -constraint "$constraint" -af ProcId)" ]
}

# own_file KIND: the last folder wins, and in it the last name.
own_file() {
    folders=$(condor_config_val LOCAL_CONFIG_DIR) || return
    echo "${folders##*[, ]}/zz-nodetriage-$1.conf"
}

# restrict_start KIND LINES PATTERN: START must then match PATTERN, or a later file overrides ours.
# A slot's own START would override it too.
restrict_start() {
    ! condor_config_val -dump START | grep -i '^SLOT[A-Z_0-9]*_START ' >&2 || return
    file=$(own_file "$1") && printf '%s\n' "$2" >"${file%/*}/.nodetriage" &&
        chmod 644 "${file%/*}/.nodetriage" && mv "${file%/*}/.nodetriage" "$file" || return
    # shellcheck disable=SC2254 # It is a pattern.
    case $(condor_config_val START) in
    $3) condor_reconfig -startd ;;
    *) rm -f "$file" && echo "START is set after $file, in LOCAL_CONFIG_FILE perhaps" >&2 && return 1 ;;
    esac
}

remove_own_file() {
    file=$(own_file "$1") && rm -f "$file" && condor_reconfig -startd
}

# drain_reason [-startd]: what the files say, or what the running startd has read.
drain_reason() {
    # The startd answers "Not defined", without quotes, and exits 0.
    condor_config_val "$@" NodetriageDrain 2>/dev/null | sed -n 's/^"\(.*\)"$/\1/p'
}

# drained_for REASON: an empty REASON means not drained. After a reconfig that had no effect, the file
# is already as wanted, and that must not stop a second try.
drained_for() {
    saved=$(drain_reason)
    [ "$(drain_reason -startd)" = "$1" ] && { [ -z "$1" ] || [ "${saved:-$1}" = "$1" ]; }
}

# refuse_new_jobs REASON. condor_drain would evict the running jobs, and a reboot would undo it.
refuse_new_jobs() {
    restrict_start drain "START = False
NodetriageDrain = \"$1\"
STARTD_ATTRS = \$(STARTD_ATTRS) NodetriageDrain" '*False*'
}

accept_new_jobs() {
    remove_own_file drain
}

# same_drain MACHINE REQUEST_ID
same_drain() {
    condor_status -direct "$1" -af DrainingRequestId | grep -qxF "$2"
}

# sandboxes PID...: a starter works in its job's sandbox. The last column tells whether the job's
# output is being collected there.
sandboxes() {
    for pid; do
        folder=$(readlink "/proc/$pid/cwd") || continue
        [ -e "$folder/_condor_stdout" ] && out=out || out=
        [ -e "$folder/_condor_stderr" ] && err=err || err=
        printf '%s\t%s\t%s\n' "$pid" "$out$err" "$folder"
    done
}
