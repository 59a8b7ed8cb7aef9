# shellcheck shell=bash
# Names and small tools that every part of the lab uses.

hosts=(head node01 node02 node03)
# The profile that has a virtual machine names it here. It is then the only node.
[[ -z ${LAB_VM:-} ]] || hosts=(head "$LAB_VM")
is_vm() { [[ $1 == "${LAB_VM:-}" ]]; }

# Without sys_admin, root on a host cannot make the read-only mounts writable again.
# shellcheck disable=SC2034 # Used by the files that source this one.
dropped_capabilities=-sys_boot,-sys_time,-sys_module,-sys_rawio,-sys_admin,-mknod,-syslog
# shellcheck disable=SC2034
host_environment=(PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8)

say() { printf 'lab: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }

profile_folder() { echo "$LAB_SOURCE/$LAB_FLAVOUR/profiles/$LAB_PROFILE"; }

address_of() {
    case $1 in
    head) echo 10.77.0.1 ;;
    *) echo "10.77.0.1${1#node0}" ;;
    esac
}

check_host() {
    [[ $1 != *' '* && " ${hosts[*]} " == *" $1 "* ]] || die "no host '$1'; the hosts are ${hosts[*]}"
}

# wait_until SECONDS WHAT COMMAND...
wait_until() {
    local limit=$1 what=$2 start=$SECONDS tenths=1
    shift 2
    until ("$@") </dev/null >/dev/null 2>&1; do
        ((SECONDS - start < limit)) || die "waited $limit s in vain until $what"
        # Quick at first, then sparing: many labs may be waiting at once.
        sleep "0.$tenths"
        ((tenths == 5)) || ((++tenths))
    done
}

not() { ! "$@"; }

# read_identity PID|self: sets REPLY to "pid start-time", which a reused pid does not share. Fails for a zombie.
read_identity() {
    local stat
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    # shellcheck disable=SC2086 # Splits the fields, which are a letter and numbers.
    set -- ${stat##*) }
    [[ $1 != Z ]] && REPLY="${stat%% *} ${20}"
}

identity() { read_identity "$1" && echo "$REPLY"; }

# live_pid FILE: prints the pid whose identity FILE holds, if that very process still runs.
live_pid() {
    local pid start
    { read -r pid start <"$1"; } 2>/dev/null || return 1
    read_identity "$pid" && [[ $REPLY == "$pid $start" ]] && echo "$pid"
}
