# shellcheck shell=bash
# shellcheck disable=SC2154 # The lab script sources this after the files that set its variables.
# Faults that need no scheduler. A fault is a pair of functions, stage_NAME and mend_NAME.

fault_names() { compgen -A function stage_ | sed 's/^stage_//; s/_/-/g' | paste -sd' '; }

# apply_fault stage|mend FAULT NODE
apply_fault() {
    local action=$1_${2//-/_}
    declare -F "$action" >/dev/null || die "no fault '$2'; the faults are $(fault_names)"
    check_host "$3"
    case $2 in
    high-load | host-down | hung-mount | full-run-disk | access-node-hog | full-conf-disk) ;;
    *) need_node "$3" ;;
    esac
    "$action" "$3"
}

runs_jobs() { has_scheduler && [[ $1 != head ]]; }

# set_load HOST ONE FIVE FIFTEEN
set_load() {
    on "$1" lab-set-load "${@:2}"
    if runs_jobs "$1"; then wait_until 120 "the scheduler shows load $2 on $1" scheduler_shows_load "$1" "$2"; fi
}
stage_high_load() { set_load "$1" 21.00 21.00 21.00; }
mend_high_load() { set_load "$1" 0.08 0.05 0.01; }

stage_host_down() {
    touch "$LAB_DIR/$1.off"
    cut_power "$1"
    if runs_jobs "$1"; then scheduler_wait_lost "$1"; fi
}

mend_host_down() {
    rm -f "$LAB_DIR/$1.off"
    wait_for_host "$1"
    if runs_jobs "$1"; then scheduler_wait_back "$1"; fi
}

has_hung_mount() { on "$1" grep -q ' /mnt/hung ' /proc/mounts; }

# Nothing reads the FUSE device, so whoever touches the mount waits in state D. When the holder
# ends, as it does with its host, the kernel aborts the connection and wakes them.
stage_hung_mount() {
    ! has_hung_mount "$1" || die "$1 already has a hung mount"
    # shellcheck disable=SC2016 # Expanded on the host.
    in_host "$1" sh -ec '
        mkdir -p /mnt/hung
        [ -e /dev/fuse ] || mknod -m 600 /dev/fuse c 10 229
        exec 3<>/dev/fuse
        LIBMOUNT_FORCE_MOUNT2=always mount --internal-only --no-canonicalize --no-mtab -t fuse \
            -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other storage:/export /mnt/hung
        setsid setpriv --bounding-set "$1" sleep infinity </dev/null >/dev/null 2>&1 &
        echo $! >/run/hung-mount.pid' sh "$dropped_capabilities"
}

mend_hung_mount() {
    on "$1" lab-stop hung-mount
    in_host "$1" umount --lazy --no-canonicalize /mnt/hung
}

# Puts the service's folder for attempts on a tiny file system, and fills that.
stage_full_run_disk() {
    in_host "$1" sh -ec '
        mkdir -p /run/nodetriage
        mount -t tmpfs -o size=128k,mode=700 tmpfs /run/nodetriage
        ! cat /dev/zero >/run/nodetriage/filler 2>/dev/null'
}
mend_full_run_disk() { on "$1" rm /run/nodetriage/filler; }

mark_first_job() {
    on "$1" sh -c 'mkdir -p -m 777 /var/tmp/first-job && cat /proc/sys/kernel/random/boot_id >/var/tmp/first-job/staged-in-boot'
}
stage_first_job_failure() { mark_first_job "$1"; }
mend_first_job_failure() { on "$1" rm -f /var/tmp/first-job/staged-in-boot; }

# Every program that `needs-node` starts fails on this node, as it would without a mount.
stage_black_hole() { on "$1" touch /etc/lab/black-hole; }
mend_black_hole() { on "$1" rm /etc/lab/black-hole; }

stage_gpus() { on "$1" sh -c 'printf "07\n3b\n" >/etc/lab/gpus; ln -sf ../lib/lab/nvidia-smi /usr/local/bin/'; }
mend_gpus() { on "$1" rm /usr/local/bin/nvidia-smi; }

stage_gpu_fault() {
    on "$1" test -e /usr/local/bin/nvidia-smi || stage_gpus "$1"
    on "$1" lab-log 'NVRM: Xid (PCI:0000:3b:00): 119, pid=4711, name=private-model, Timeout after 6s of waiting for RPC response from GPU1 GSP!'
    on "$1" sh -c 'echo Reset >/run/gpu-3b'
}
mend_gpu_fault() { on "$1" nvidia-smi --gpu-reset -i 0000:3b:00.0; }
