# shellcheck shell=bash
# shellcheck disable=SC2154 # The lab script sources this after the files that set its variables.
# Starts, enters and stops one instance of the lab.
#
# An instance is one pid namespace (lib/run-instance) with one nested in it for each host
# (lib/boot-host). Its mounts, links and files exist only inside, so ending its first process
# removes everything. Hosts' pids are only ever used inside, where they cannot name a process
# of the machine.

instances=/run/nodetriage-lab

select_instance() {
    # The length keeps the sockets' paths under the kernel's limit.
    [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$ ]] ||
        die "bad name '$1': use up to 64 letters, digits, dots, dashes and underscores"
    name=$1
    export LAB_DIR=$instances/$name
}

is_up() { live_pid "$LAB_DIR/init.pid" >/dev/null; }
has_scheduler() { [[ -s $LAB_DIR/scheduler ]]; }
host_runs() { [[ -s $LAB_DIR/$1.pid ]]; }

in_instance() {
    local init
    init=$(live_pid "$LAB_DIR/init.pid") || die "'$name' is not up"
    nsenter --target "$init" --pid --mount --net "$@"
}

# Keeps every capability: only for the lab's own mounts.
in_host() {
    local host=$1 pid
    shift
    { read -r pid <"$LAB_DIR/$host.pid"; } 2>/dev/null || die "$host is down"
    if is_vm "$host"; then
        in_vm env -i "${host_environment[@]}" "$@"
    else
        in_instance nsenter --target "$pid" --all env -i "${host_environment[@]}" "$@"
    fi
}

# on HOST COMMAND...: root of a virtual machine has a kernel of its own, and keeps every capability.
on() {
    if is_vm "$1"; then in_host "$@"; else in_host "$1" setpriv --bounding-set "$dropped_capabilities" -- "${@:2}"; fi
}

ssh_answers() { ssh -F "$LAB_DIR/ssh/ssh_config" -o BatchMode=yes -o ConnectTimeout=10 "root@$1" true; }

# Looks from outside, since entering a host takes several processes.
host_booted() {
    local init pid
    read -r init _ <"$LAB_DIR/init.pid" && read -r pid <"$LAB_DIR/$1.pid" &&
        [[ -e /proc/$init/root/proc/$pid/root/run/booted ]]
}

wait_for_host() {
    if is_vm "$1"; then start_vm; else wait_until 90 "$1 has booted" host_booted "$1"; fi
    wait_until 60 "$1 answers SSH" ssh_answers "$1"
}

up() {
    local scheduler=slurm profile='' owner='' host
    while (($#)); do
        case $1 in
        --no-scheduler) scheduler= ;;
        --scheduler)
            check_scheduler "${2:-}"
            scheduler=$2
            shift
            ;;
        --profile)
            profile=${2:-}
            [[ $profile ]] || usage
            shift
            ;;
        --owner)
            if [[ ! ${2:-} =~ ^[0-9]+$ ]] || ! owner=$(identity "$2"); then
                die "--owner needs the pid of a running process"
            fi
            shift
            ;;
        *) usage ;;
        esac
        shift
    done
    load_scheduler "$scheduler" "$profile"
    build
    is_up && die "'$name' is already up"
    down
    mkdir -p "$instances"
    mkdir "$LAB_DIR"
    trap abandon_start EXIT
    printf %s "$scheduler" >"$LAB_DIR/scheduler"
    printf %s "$profile" >"$LAB_DIR/profile"
    [[ -z $owner ]] || echo "$owner" >"$LAB_DIR/owner.pid"
    make_access
    (cd / && setsid --fork env --default-signal "$LAB_SOURCE/lib/keep-instance") </dev/null >"$LAB_DIR/log" 2>&1
    for host in "${hosts[@]}"; do wait_for_host "$host"; done
    [[ -z $scheduler ]] || scheduler_wait_ready
    trap - EXIT
}

abandon_start() {
    [[ ! -e $LAB_DIR/log ]] || tail -n 30 "$LAB_DIR/log" >&2
    down
}

down() {
    local init
    if init=$(live_pid "$LAB_DIR/init.pid"); then
        kill -KILL "$init" 2>/dev/null || true
    fi
    wait_until 60 "the processes of '$name' have ended" not is_up
    wait_until 60 "the keeper of '$name' has ended" not live_pid "$LAB_DIR/keeper.pid"
    rm -rf --one-file-system "$LAB_DIR"
}

down_all() {
    local folder
    [[ -n $1 && $1 != */* && $1 != .* ]] || die "down-all needs the start of a name"
    for folder in "$instances/$1"*; do
        [[ -d $folder ]] || continue
        select_instance "${folder##*/}"
        down
    done
}

status() {
    local host
    for host in "${hosts[@]}"; do
        printf '%-7s %-11s %s\n' "$host" "$(address_of "$host")" "$(host_runs "$host" && echo up || echo down)"
    done
    if has_scheduler; then scheduler_status; fi
}

# Ends every process of the host at once. It boots again unless HOST.off exists.
cut_power() {
    local pid
    { read -r pid <"$LAB_DIR/$1.pid"; } 2>/dev/null || die "$1 is down"
    if is_vm "$1"; then bmc chassis power off >/dev/null; else in_instance kill -KILL "$pid"; fi
    wait_until 30 "$1 has stopped" not grep -qx "$pid" "$LAB_DIR/$1.pid"
}

reboot_host() {
    cut_power "$1"
    wait_for_host "$1"
}
