# shellcheck shell=bash
# HTCondor as a production site sets it up. files/etc/condor/hosts has what differs on each host.

use_foreign_schedd() { schedd=submit@far.example; }

# As the jobs' owner, because the foreign schedd refuses root.
job_attribute() { as_user head cms001 condor_q -name "$schedd" -allusers "$1" -af "$2"; }
schedd_answers() { as_user head cms001 condor_q -name "$1" -allusers -totals; }

# From the worker's first startd.
slot_attribute() { on head condor_status -constraint "Name == \"slot1@$1.lab\"" -af "$2"; }

extra_startd_reports() { [[ -n $(on head condor_status -constraint 'Name == "slot1@extra@node03.lab"' -af Name) ]]; }

scheduler_wait_ready() {
    wait_for_pool node01 node02 node03
    wait_until 90 "the foreign schedd answers" schedd_answers submit@far.example
    wait_until 90 "the second startd of node03 reports" extra_startd_reports
}

worker_runs() { on "$1" pgrep --pidfile /run/condor/master.pid; }
stop_worker() {
    on "$1" pkill -QUIT --pidfile /run/condor/master.pid
    wait_until 60 "HTCondor has stopped on $1" not worker_runs "$1"
}

# Stands in for LVM_HIDE_MOUNT: the sandboxes are on a mount that only HTCondor's own processes have.
stage_hidden_sandboxes() {
    stop_worker "$1"
    # shellcheck disable=SC2016,SC2154 # Expanded on the host, and set in lib/common.sh.
    in_host "$1" unshare --mount sh -ec '
        mount -t tmpfs -o "mode=755,size=64m,uid=$(id -u condor)" tmpfs /var/lib/condor/execute
        exec setpriv --bounding-set "$1" lab-boot-htcondor' sh "$dropped_capabilities"
    scheduler_wait_back "$1"
}
mend_hidden_sandboxes() {
    stop_worker "$1"
    on "$1" lab-boot-htcondor
    scheduler_wait_back "$1"
}
