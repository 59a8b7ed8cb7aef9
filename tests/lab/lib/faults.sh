# shellcheck shell=bash
# Faults that need no scheduler. A fault is a pair of functions, stage_NAME and mend_NAME.

fault_names() { compgen -A function stage_ | sed 's/^stage_//; s/_/-/g' | paste -sd' '; }

# apply_fault stage|mend FAULT NODE
apply_fault() {
    local action=$1_${2//-/_}
    declare -F "$action" >/dev/null || die "no fault '$2'; the faults are $(fault_names)"
    check_host "$3"
    case $2 in
    host-down | hung-mount) ;;
    *) need_slurm_node "$3" ;;
    esac
    "$action" "$3"
}

runs_jobs() { has_scheduler && [[ $1 != head ]]; }

stage_host_down() {
    touch "$LAB_DIR/$1.off"
    cut_power "$1"
    if runs_jobs "$1"; then wait_for_flag "$1" DOWN; fi
}

mend_host_down() {
    rm -f "$LAB_DIR/$1.off"
    wait_for_host "$1"
    if runs_jobs "$1"; then slurm_resume "$1"; fi
}

# Nothing reads the FUSE device, so whoever touches the mount waits in state D. When the holder
# ends, as it does with its host, the kernel aborts the connection and wakes them.
stage_hung_mount() {
    ! on "$1" grep -q ' /mnt/hung ' /proc/mounts || die "$1 already has a hung mount"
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
