# shellcheck shell=sh
# A section exits 3 if the node has no such hardware, and 4 with the reason if it cannot be checked.

# health SECONDS SECTION...: prints "# SECTION STATUS" and its lines, each after a space, so that none can pass for a
# heading. All are read at once and in the background: one that hangs costs only itself.
health() {
    seconds=$1
    shift
    (umask 077 && mkdir -p /run/nodetriage) && folder=$(mktemp -d /run/nodetriage/health.XXXXXX) || return
    end=$(($(date +%s) + seconds))
    readers=
    for section; do
        lock_wait=$seconds unless_stuck "health $section" "read_$section" </dev/null >"$folder/$section" 2>&1 &
        readers="$readers $!"
    done
    for reader in $readers; do
        while kill -0 "$reader" 2>/dev/null && [ "$(date +%s)" -lt "$end" ]; do sleep 0.2; done
        if kill -0 "$reader" 2>/dev/null; then status=124; else wait "$reader"; status=$?; fi
        echo "# $1 $status"
        tail -c 4000000 "$folder/$1" | sed 's/^/ /'
        echo
        shift
    done
    rm -rf "$folder"
}

limit() { timeout -k 1 "$seconds" "$@"; }

needs() {
    command -v "$1" >/dev/null || { echo "$1 is not installed" && return 4; }
}

read_host() {
    boot_facts
    echo "Now: $(date +%s)"
    echo "CPUs: $(grep -c '^processor' /proc/cpuinfo)"
    echo "Disks: $(for disk in /sys/block/*/device; do grep -sx 0 "${disk%/*}/removable"; done | wc -l)"
    awk '$1 !~ /^#/ && NF > 2 { print "Fstab: " $2 }' /etc/fstab 2>/dev/null
    for name in sys_vendor product_name product_serial bios_version; do
        echo "$name: $(cat "/sys/class/dmi/id/$name" 2>/dev/null)"
    done
}

read_kernel() { needs dmesg && limit dmesg; }

# For what has left the kernel's ring buffer.
read_journal() {
    dmesg | head -n 1 | grep -qv '^\[ *0\.' || return 3
    needs journalctl && limit journalctl -q --no-pager -k -b 0 -o short-monotonic -n 20000
}

read_last_boot() {
    needs journalctl || return
    limit journalctl -q --no-pager -k -b -1 -o short-unix -n 5000 2>/dev/null | grep -a . ||
        { echo "its journal has no earlier boot" && return 4; }
}

# A panic never gets into the journal.
read_crashes() {
    limit find /sys/fs/pstore /var/lib/systemd/pstore /var/crash -maxdepth 3 -type f -mtime -30 \
        \( -name 'dmesg.txt' -o -name 'vmcore-dmesg.txt' -o -path '/sys/fs/pstore/dmesg-*' \) -printf '%Ts %p\n' 2>/dev/null |
        sort -n | tail -n 10 | while read -r time file; do
        grep -ahE 'Kernel panic|Hardware Error|BUG: |LOCKUP' -- "$file" | tail -n 20 | sed "s/^/$time /"
    done
}

read_gpfs() {
    [ -e /var/adm/ras/mmfs.log.latest ] || return 3
    limit tail -n 2000 /var/adm/ras/mmfs.log.latest
}

has_nvidia_gpu() {
    for device in /sys/bus/pci/devices/*; do
        { read -r vendor <"$device/vendor" && read -r class <"$device/class"; } 2>/dev/null || continue
        case $vendor$class in 0x10de0x03*) return 0 ;; esac
    done
    return 1
}

# With one GPU lost, nvidia-smi may refuse to tell of any, unless it is asked for each. Processes are users' business.
read_gpus() {
    if ! command -v nvidia-smi >/dev/null; then
        has_nvidia_gpu || return 3
        needs nvidia-smi
        return
    fi
    report=$(limit nvidia-smi -q 2>&1)
    status=$?
    case $status in
    0 | 124 | 137) ;;
    *)
        listed=$(limit nvidia-smi -L 2>&1 | sed -n 's/^GPU \([0-9]*\):.*/\1/p')
        # An image for all nodes has the tool on those without a GPU too.
        [ -n "$listed" ] || has_nvidia_gpu || [ -d /proc/driver/nvidia ] || return 3
        report=$(echo "$report" && for gpu in $listed; do limit nvidia-smi -q -i "$gpu" 2>&1; done)
        status=0
        ;;
    esac
    printf '%s\n' "$report" | sed '/^    Processes/,/^$/{/^    Processes/!d}'
    return $status
}

read_ports() {
    cd /sys/class/infiniband 2>/dev/null || return 3
    grep -sH '' ./*/hca_type ./*/fw_ver ./*/ports/*/state ./*/ports/*/phys_state ./*/ports/*/rate ./*/ports/*/link_layer \
        ./*/ports/*/counters/link_downed ./*/ports/*/counters/symbol_error ./*/ports/*/counters/port_rcv_errors | grep . ||
        return 3
}

read_memory() {
    cd /sys/devices/system/edac/mc 2>/dev/null && grep -sH '' mc*/[cu]e_count mc*/*/dimm_label mc*/*/dimm_[cu]e_count | grep . && return
    echo "no EDAC driver counts its errors"
    return 4
}

read_disks() {
    needs smartctl || return
    smartctl --json -V >/dev/null 2>&1 || { echo "smartctl is older than 7.0" && return 4; }
    disks=$(limit smartctl --scan | sed -n 's/ *#.*//; /^\/dev/p' | head -n 60)
    [ -n "$disks" ] || return 3
    # Its exit status only repeats what the JSON says. A disk that sleeps is left to.
    printf '%s\n' "$disks" | while read -r disk _ type; do
        limit smartctl --json -n standby -i -H -A -c -d "$type" "$disk"
    done
    return 0
}

read_bmc() {
    [ -e /dev/ipmi0 ] || [ -e /dev/ipmi/0 ] || { echo "it has no IPMI device" && return 4; }
    needs ipmitool && event_log limit ipmitool
}

# event_log IPMITOOL...: the BMC's time first, because its clock is often wrong.
event_log() {
    "$@" sel time get && "$@" sel elist last 200
}
