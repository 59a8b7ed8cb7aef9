# shellcheck shell=sh

# Prints this host's name, then the schedds. "local" is this host's own, and is named even when the collector has
# dropped it.
schedds() {
    own=$(condor_config_val FULL_HOSTNAME) && names=$(condor_status -schedd -af Name) || return
    printf '%s\n' "$own"
    if printf '%s\n' "$names" | grep -qxF "$own" ||
        { condor_config_val DAEMON_LIST | grep -qiw SCHEDD && ! condor_config_val SCHEDD_NAME >/dev/null 2>&1; }; then
        echo local
    fi
    printf '%s\n' "$names" | grep -xE '[A-Za-z0-9][A-Za-z0-9._@-]*' | grep -vxF "$own"
    return 0
}

# queue SCHEDD SECONDS ARGUMENT...: prints this host's name, then the jobs. It exits 3 if the schedd does not answer.
# 0 seconds is no limit. `condor_q -global` would call the queue of a dead schedd empty.
queue() {
    schedd=$1 seconds=$2
    shift 2
    [ "$schedd" = local ] || set -- -name "$schedd" "$@"
    condor_config_val FULL_HOSTNAME || return
    timeout --foreground "$seconds" condor_q -allusers -json "$@" || return 3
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

# By signal, because host-based security denies a worker its own condor_reconfig, and that reaches only one of its
# startds. A pilot job's startd is not root's.
reconfigure() {
    pkill -HUP -U 0 -x condor_startd
}

# restrict_start KIND LINES PATTERN: START must then match PATTERN, or a later file overrides ours.
# A slot's own START would override it too.
restrict_start() {
    ! condor_config_val -dump START | grep -i '^SLOT[A-Z_0-9]*_START ' >&2 || return
    file=$(own_file "$1") && printf '%s\n' "$2" >"${file%/*}/.nodetriage" &&
        chmod 644 "${file%/*}/.nodetriage" && mv "${file%/*}/.nodetriage" "$file" || return
    # shellcheck disable=SC2254 # It is a pattern.
    case $(condor_config_val START) in
    $3) reconfigure || { rm -f "$file" && echo "no condor_startd runs here" >&2 && return 1; } ;;
    *) rm -f "$file" && echo "START is set after $file, in LOCAL_CONFIG_FILE perhaps" >&2 && return 1 ;;
    esac
}

remove_own_file() {
    file=$(own_file "$1") && rm -f "$file" || return
    # A startd that does not run has nothing to forget.
    reconfigure || [ $? = 1 ]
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

# sandboxes PID...: a starter works in its job's sandbox, which may be on a mount that only it has. Prints whether the
# job's output is being collected there, and its owner, once that is the account which the job runs as.
sandboxes() {
    daemons=$(id -u condor 2>/dev/null)
    for pid; do
        folder=$(readlink "/proc/$pid/cwd") || continue
        owner=$(stat -L -c %u:%g "/proc/$pid/cwd") || continue
        case $owner in 0:* | "$daemons":*) owner= ;; esac
        [ -e "/proc/$pid/cwd/_condor_stdout" ] && out=out || out=
        [ -e "/proc/$pid/cwd/_condor_stderr" ] && err=err || err=
        printf '%s\t%s\t%s\t%s\n' "$pid" "$out$err" "$owner" "$folder"
    done
}

# startd_names LOCAL_NAME...: a line for each, which is empty for a startd that is named after its host alone.
startd_names() {
    for name; do
        printf '%s\n' "$(condor_config_val -subsystem STARTD ${name:+-local-name "$name"} STARTD_NAME 2>/dev/null)"
    done
}

# container_pids NAME...: the first process of each Docker container, or 0.
container_pids() {
    docker=$(condor_config_val DOCKER 2>/dev/null)
    # shellcheck disable=SC2086 # The setting may begin with sudo.
    ${docker:-docker} inspect --type container --format '{{.State.Pid}}' "$@"
}
