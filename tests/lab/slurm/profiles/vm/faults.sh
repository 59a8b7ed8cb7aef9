# shellcheck shell=bash
# Faults of a real kernel and of emulated hardware. Those that are events have nothing to mend.

# These rest on the stand-ins of the other hosts.
unset -f {stage,mend}_{high_load,low_memory,hung_mount,gpus,gpu_fault,low_cpus,failed_health_check,epilog_error}

# On any other host, these commands would reach the machine's own kernel.
in_guest() {
    is_vm "$1" || die "$1 is no virtual machine"
    on "$@"
}

kernel_lines() { in_guest "$1" dmesg | grep -c "$2" || true; }
has_more_lines() { (($(kernel_lines "$1" "$2") > $3)); }

# until_logged NODE PATTERN COMMAND...: runs the command, and waits for a new kernel message.
until_logged() {
    local before
    before=$(kernel_lines "$1" "$2")
    "${@:3}"
    wait_until 180 "the kernel of $1 logs '$2'" has_more_lines "$1" "$2" "$before"
}

# in_background NODE USER COMMAND...
in_background() { in_guest "$1" systemd-run --quiet --collect --uid="$2" "${@:3}"; }

stage_not_responding() {
    in_guest "$1" systemctl stop slurmd
    wait_for_flag "$1" DOWN
}
mend_not_responding() {
    in_guest "$1" systemctl restart slurmd
    slurm_resume "$1"
}

# No signal ends a process that waits to write to a frozen file system.
stage_kill_task_failed() {
    local job
    in_guest "$1" fsfreeze --freeze /scratch
    job=$(as_user head bio003 sbatch --parsable --job-name=align-reads --wrap 'echo writing the index; touch /scratch/index')
    wait_until 90 "job $job is blocked" in_guest "$1" pgrep --runstates D -x touch
    on head scancel "$job"
    wait_for_reason "$1" 'Kill task failed'
    echo "$job"
}
mend_kill_task_failed() {
    in_guest "$1" fsfreeze --unfreeze /scratch
    slurm_resume "$1"
}

# tail keeps its endless line in memory.
stage_host_oom() { until_logged "$1" 'Out of memory: Killed process' in_background "$1" bio003 tail /dev/zero; }

job_ran_out_of_memory() { [[ $(on head squeue -h -t all -j "$1" -o %T) == OUT_OF_MEMORY ]]; }
stage_job_oom() {
    local job
    job=$(as_user head atlas002 sbatch --parsable --job-name=atlas-sim --mem=50 --wrap 'exec tail /dev/zero')
    wait_until 120 "job $job has run out of memory" job_ran_out_of_memory "$job"
    echo "$job"
}

# The node mounts its own export, whose server then stops. A `blocked` job reads from there.
stage_nfs_stall() {
    in_guest "$1" sh -ec '
        mkdir -p /srv/export/run-0421 /mnt/hung
        touch /srv/export/run-0421/part-08.dat
        echo "/srv/export 127.0.0.1(ro,fsid=0,no_subtree_check)" >/etc/exports
        systemctl restart nfs-server
        mount -t nfs4 -o hard,timeo=10,retrans=1,noac 127.0.0.1:/ /mnt/hung
        rpc.nfsd 0'
    until_logged "$1" 'nfs: server .* not responding' in_background "$1" cms001 ls /mnt/hung/run-0421
}
mend_nfs_stall() {
    until_logged "$1" 'nfs: server .* OK' in_guest "$1" systemctl restart nfs-server
    in_guest "$1" umount --lazy /mnt/hung
}

# The arguments of mce are the CPU, the bank, its status, the global status, the address and the miscellany.
stage_corrected_machine_check() {
    # The kernel would otherwise look every five minutes, and log no details.
    in_guest "$1" sh -ec 'cd /sys/devices/system/machinecheck/machinecheck0; echo 1 >print_all; echo 1 >check_interval'
    until_logged "$1" 'Bank 7' monitor mce 0 7 0x9c00004000010090 0 0x12345000 0x8c
}
stage_uncorrected_machine_check() {
    until_logged "$1" 'Memory failure' monitor mce 0 8 0xbd000000000000c0 0x5 0x22345000 0x8c
}

nvme_passes() { [[ $(in_guest "$1" smartctl -H /dev/nvme0) == *PASSED* ]]; }
stage_nvme_warning() {
    monitor qom-set /machine/peripheral/nvme0 smart_critical_warning 4
    wait_until 30 "the drive of $1 warns" not nvme_passes "$1"
}
mend_nvme_warning() {
    monitor qom-set /machine/peripheral/nvme0 smart_critical_warning 0
    wait_until 30 "the drive of $1 passes" nvme_passes "$1"
}

# The machine hangs until its power is cut. The next boot finds the panic in /var/lib/systemd/pstore, but only if the
# machine has booted since it was restored: until then, nothing reaches its store.
stage_panic() {
    in_instance truncate --size=0 /run/vm/console
    in_background "$1" root --on-active=1 --timer-property=AccuracySec=100ms sh -c 'sync; echo c >/proc/sysrq-trigger'
    wait_until 60 "$1 has panicked" console_shows 'end Kernel panic'
}
mend_panic() {
    reboot_host "$1"
    slurm_resume "$1"
}

# An uncorrectable ECC error. The BMC's clock is set first, or the entry has no date.
stage_bmc_event() {
    local now=$EPOCHSECONDS
    bmc raw 0x0a 0x49 $((now & 255)) $((now >> 8 & 255)) $((now >> 16 & 255)) $((now >> 24)) >/dev/null
    bmc raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 0x0c 0x53 0x6f 1 0xff 0xff >/dev/null
}
mend_bmc_event() { bmc sel clear >/dev/null; }
