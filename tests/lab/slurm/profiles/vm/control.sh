# shellcheck shell=bash
# shellcheck disable=SC2154 # The lab script sources this after the files that set its variables.
# Reaches the virtual machine from inside its instance: by SSH, through QEMU's monitor, and through its BMC.

# in_vm COMMAND...: over one shared connection, because a login costs the emulated processor a second.
in_vm() {
    in_instance ssh -F "$LAB_DIR/ssh/ssh_config" -o ProxyCommand=none -o HostKeyAlias="$LAB_VM" -o BatchMode=yes \
        -o ControlMaster=auto -o ControlPath=/run/vm/ssh -o ControlPersist=yes -o LogLevel=error \
        -o ConnectTimeout=30 -o ServerAliveInterval=5 -o ServerAliveCountMax=24 \
        -- "root@$(address_of "$LAB_VM")" "${*@Q}"
}

monitor() { in_instance socat -t 0.2 - UNIX-CONNECT:/run/vm/monitor <<<"$*" >/dev/null; }
is_restored() { [[ $(in_instance socat -t 0.2 - UNIX-CONNECT:/run/vm/monitor <<<'info migrate') == *completed* ]]; }
console_shows() { in_instance grep -q "$1" /run/vm/console; }

# Cipher suite 3, because ipmitool's search for a better one takes seconds.
bmc() { on head ipmitool -I lanplus -C 3 -H "$LAB_VM-bmc" -U admin -P lab "$@"; }

vm_booted() { [[ $(in_vm systemctl is-system-running --wait) =~ running|degraded ]]; }

start_vm() {
    if [[ ! -e $LAB_DIR/vm-joined ]]; then
        on head sh -c "echo 10.77.0.254 $LAB_VM-bmc >>/etc/hosts"
        wait_until 60 "the BMC answers" bmc chassis power status
    fi
    host_runs "$LAB_VM" || bmc chassis power on >/dev/null
    [[ -e $LAB_DIR/vm-joined ]] || join_vm
    wait_until 300 "$LAB_VM has booted" vm_booted
}

# Gives the restored machine the time, and the instance's accounts, keys and settings, but none of the stand-ins.
join_vm() {
    local address files=(
        etc/{passwd,group,shadow,hosts,lab,slurm,ssh,sudoers.d,pam.d,security} usr/local/{bin,sbin/lab-join}
    )
    address=$(address_of "$LAB_VM")
    wait_until 60 "$LAB_VM is restored" is_restored
    monitor cont
    monitor device_add nvme,id=nvme0,serial=LAB0001,drive=nvme,bus=slot1
    in_instance tar -c -C "$LAB_DIR/live/layer" "${files[@]}" -C "$LAB_DIR" --transform="s,^$LAB_VM.key,etc/ssh/lab_host_key," \
        "$LAB_VM.key" |
        in_instance ssh -F none -i "$LAB_IMAGE/key" -o UserKnownHostsFile="$LAB_IMAGE/known_hosts" -o BatchMode=yes \
            -o KexAlgorithms=curve25519-sha256 -o ConnectTimeout=60 "root@$address" 'tar -xm -C / && lab-join'
    touch "$LAB_DIR/vm-joined"
}
