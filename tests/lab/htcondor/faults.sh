# shellcheck shell=bash
# HTCondor's faults.

held_for_output() { [[ $(job_attribute "$1" 'JobStatus == 5 && HoldReasonCode == 12') == true ]]; }

merge_slots_gone() { not on "$1" grep -rqs --include=.job.ad '"atlas-merge"' /var/lib/condor/execute; }

stage_held_jobs() {
    local jobs job
    jobs=$(submit_lines "$1" atlas002 'executable = /bin/echo' 'arguments = wrote histograms to results.root' \
        'transfer_output_files = result.root' 'batch_name = atlas-merge' 'job_max_vacate_time = 1' 'queue 3')
    for job in $jobs; do wait_until 90 "job $job is held" held_for_output "$job"; done
    # A slot whose output could not be sent lingers for the job's vacate time.
    wait_until 60 "the held jobs' slots are free" merge_slots_gone "$1"
    echo "$jobs"
}

merge_jobs_gone() {
    local staged='JobBatchName == "atlas-merge"' left
    left=$(on head condor_q -allusers -constraint "$staged" -af ClusterId) || return
    [[ -n $left ]] || return 0
    on head condor_rm -constraint "$staged"
    return 1
}
mend_held_jobs() { wait_until 60 "the held jobs have left the queue" merge_jobs_gone; }

has_used_cpu() { (($(on head cut -d' ' -f14 "/proc/$1/stat") > 0)); }

stage_access_node_hog() {
    local pid
    on head lab-stop access-node-hog
    # Niced, so that it only takes CPU that the machine has to spare.
    # shellcheck disable=SC2016 # Expanded on the host.
    pid=$(as_user head bio003 sh -c 'setsid nice -n 19 sha256sum /dev/zero </dev/null >/dev/null 2>&1 & echo $!')
    on head tee /run/access-node-hog.pid <<<"$pid" >/dev/null
    wait_until 60 "process $pid has used CPU" has_used_cpu "$pid"
    echo "$pid"
}
mend_access_node_hog() { on head lab-stop access-node-hog; }

# signal_startd NODE SIGNAL
signal_startd() { on "$1" pkill "-$2" --parent "$(on "$1" cat /run/condor/master.pid)" -x condor_startd; }

# Frozen, because a startd that ends takes its jobs along, and the master starts it again.
stage_not_responding() {
    signal_startd "$1" STOP
    scheduler_wait_lost "$1"
}
mend_not_responding() {
    signal_startd "$1" CONT
    scheduler_wait_back "$1"
}

master_runs() { on head pgrep --pidfile /run/condor/master.pid; }

# A fast shutdown leaves the jobs running, and the schedds reconnect to them.
stage_controller_down() {
    ! master_runs >/dev/null 2>&1 || on head pkill -QUIT --pidfile /run/condor/master.pid
    wait_until 60 "HTCondor has stopped on head" not master_runs
}
mend_controller_down() {
    local node expected=()
    master_runs >/dev/null 2>&1 || on head lab-boot-htcondor
    for node in node01 node02 node03; do
        if host_runs "$node" && on "$node" pgrep --runstates R,S,D -x condor_startd >/dev/null 2>&1; then expected+=("$node"); fi
    done
    wait_for_pool "${expected[@]}"
}

# HTCondor has no prolog. The startd reads this at its next start.
stage_first_job_failure() {
    mark_first_job "$1"
    on "$1" tee /etc/condor/config.d/70-first-job.conf <<<'USER_JOB_WRAPPER = /usr/local/bin/lab-first-job' >/dev/null
}
