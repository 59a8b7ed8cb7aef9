# shellcheck shell=bash
# Slurm's faults. All but `drained` break something real and let Slurm find out by itself.

stage_drained() {
    local job
    job=$(submit "$1" cms001)
    on head scontrol update NodeName="$(node_name "$1")" State=DRAIN Reason='fan 3 alarm on the BMC, check before the next jobs'
    wait_for_flag "$1" DRAIN
    echo "$job"
}
mend_drained() { slurm_resume "$1"; }

restart_with_memory() {
    on "$1" lab-stop slurmd
    on "$1" lab-set-memory "$2"
    on "$1" lab-start slurmd
}

stage_low_memory() {
    restart_with_memory "$1" 12000
    wait_for_reason "$1" 'Low RealMemory'
}
mend_low_memory() {
    restart_with_memory "$1" 16000
    slurm_resume "$1"
}

stage_prolog_error() {
    local job
    on "$1" touch /etc/lab/prolog-fails
    job=$(queue_job "$1" atlas002 idle)
    wait_for_reason "$1" 'Prolog error'
    echo "$job"
}
mend_prolog_error() {
    on "$1" rm -f /etc/lab/prolog-fails
    slurm_resume "$1"
}

stage_kill_task_failed() {
    local job script
    job=$(submit "$1" bio003)
    # The batch script, because Slurm loses sight of a process whose parent has ended.
    script=$(on "$1" pgrep --oldest -f "^/bin/bash /var/spool/slurmd.*/job0*$job/slurm_script")
    # shellcheck disable=SC2016 # Expanded on the host.
    on "$1" sh -c 'setsid hold-exit "$1" </dev/null >/dev/null 2>&1 & echo $! >/run/hold-exit.pid' sh "$script"
    wait_until 30 "process $script is held" on "$1" grep -q '^TracerPid:.[1-9]' "/proc/$script/status"
    on head scancel "$job"
    wait_for_reason "$1" 'Kill task failed'
    echo "$job"
}
mend_kill_task_failed() {
    on "$1" lab-stop hold-exit
    slurm_resume "$1"
}

stage_not_responding() {
    on "$1" lab-stop slurmd
    wait_for_flag "$1" DOWN
}
mend_not_responding() {
    on "$1" lab-stop slurmd
    on "$1" lab-start slurmd
    slurm_resume "$1"
}

stage_controller_down() {
    on head lab-stop slurmctld
}
any_unknown() { [[ $(on head scontrol show nodes) == *State=UNKNOWN* ]]; }
mend_controller_down() {
    controller_answers 2>/dev/null || on head lab-start slurmctld
    wait_until 60 "the controller answers" controller_answers
    wait_until 60 "the nodes have registered" not any_unknown
}

# Moves /etc/slurm onto a tiny file system, and fills that.
stage_full_conf_disk() {
    in_host "$1" sh -ec '
        cp -a /etc/slurm /run/slurm-conf
        mount -t tmpfs -o size=128k,mode=755 tmpfs /etc/slurm
        cp -a /run/slurm-conf/. /etc/slurm
        ! cat /dev/zero >/etc/slurm/filler 2>/dev/null'
}
mend_full_conf_disk() { on "$1" rm /etc/slurm/filler; }

stage_failed_health_check() {
    on "$1" sh -c "echo $((96 + ${1: -1})) >/etc/lab/scratch-used; ! nhc" >/dev/null
    wait_for_reason "$1" 'NHC:'
}
mend_failed_health_check() { on "$1" sh -c 'rm /etc/lab/scratch-used; nhc'; }

stage_epilog_error() {
    on "$1" touch /etc/lab/epilog-fails
    as_user head atlas002 sbatch --parsable --nodelist="$1" --wrap true
    wait_for_reason "$1" 'Epilog error'
}
mend_epilog_error() {
    on "$1" rm /etc/lab/epilog-fails
    slurm_resume "$1"
}

stage_low_cpus() {
    on "$1" sh -c 'lab-stop slurmd; echo 2 >/etc/lab/cores; lab-start slurmd'
    wait_for_reason "$1" 'Low '
}
mend_low_cpus() {
    on "$1" sh -c 'lab-stop slurmd; rm /etc/lab/cores; lab-start slurmd'
    slurm_resume "$1"
}
