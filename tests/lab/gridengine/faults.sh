# shellcheck shell=bash
# Grid Engine's faults.

stage_leftover() {
    local job pid
    job=$(submit_script "$1" cms001 -N cms-skim /usr/local/bin/leftover-job)
    wait_until 60 "job $job has run" on "$1" test -s "/home/cms001/cms-skim.o$job"
    wait_until 60 "job $job has ended" not job_listed "$job" prs
    pid=$(on "$1" cat "/home/cms001/cms-skim.o$job")
    on "$1" tee "/run/leftover-$job.pid" <<<"$pid"
}
mend_leftover() {
    local file
    for file in $(on "$1" find /run -maxdepth 1 -name 'leftover-*.pid' -printf '%f\n'); do
        on "$1" lab-stop "${file%.pid}"
    done
}

# A leftover, and a load that lasts as long as it does.
stage_overload() {
    local pid
    pid=$(stage_leftover "$1")
    stage_high_load "$1"
    # shellcheck disable=SC2016 # Expanded on the host.
    on "$1" setsid --fork sh -c 'tail --pid="$1" -f /dev/null; echo "0.08 0.05 0.01 1/120 1" >/etc/lab/loadavg' sh "$pid" \
        </dev/null >/dev/null 2>&1
    echo "$pid"
}
mend_overload() { mend_leftover "$1"; }

stage_queue_error() {
    local job
    on "$1" touch /etc/lab/prolog-fails
    job=$(queue_job "$1" atlas002 idle)
    wait_for_state "$1" E
    echo "$job"
}
mend_queue_error() {
    on "$1" rm -f /etc/lab/prolog-fails
    on head qmod -cq "all.q@$1" >/dev/null
    wait_until 60 "the queue on $1 has left state E" queue_matches "$1" '^[^E]*$'
}

stage_not_responding() {
    on "$1" lab-stop-gridengine sge_execd
    scheduler_wait_lost "$1"
}
mend_not_responding() {
    on "$1" lab-stop-gridengine sge_execd
    on "$1" lab-start sge_execd
    scheduler_wait_back "$1"
}

qmaster_answers() { on head qconf -sh; }

stage_controller_down() {
    on head lab-stop-gridengine sge_qmaster
    wait_until 60 "the qmaster has stopped" not qmaster_answers
}
mend_controller_down() {
    local node
    qmaster_answers >/dev/null 2>&1 || on head lab-start sge_qmaster
    wait_until 60 "the qmaster answers" qmaster_answers
    for node in node01 node02 node03; do
        if host_runs "$node" && on "$node" pgrep -x sge_execd >/dev/null; then scheduler_wait_back "$node"; fi
    done
}
