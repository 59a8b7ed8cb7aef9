# shellcheck shell=bash
# Asks and drives the lab's HTCondor.

schedd=head.lab
use_second_schedd() { schedd=grid@head.lab; }

# slot_attribute NODE ATTRIBUTE: from the partitionable slot. Empty if the collector has no ad.
slot_attribute() { on head condor_status -constraint "Machine == \"$1.lab\" && PartitionableSlot" -af "$2"; }
forgotten() {
    local slots
    slots=$(on head condor_status -constraint "Machine == \"$1.lab\"" -af Name) && [[ -z $slots ]]
}
schedd_answers() { on head condor_q -name "$1" -allusers -totals; }

wait_for_pool() {
    local each
    for each in head.lab grid@head.lab; do wait_until 90 "the schedd $each answers" schedd_answers "$each"; done
    for each; do scheduler_wait_back "$each"; done
}

scheduler_wait_ready() { wait_for_pool node01 node02 node03; }
scheduler_wait_lost() { wait_until 120 "the collector has dropped $1" forgotten "$1"; }

# An ad from before a reboot or a fault does not count.
heard_since() { (($(slot_attribute "$1" MyCurrentTime) + 0 >= $2)); }
scheduler_wait_back() { wait_until 90 "$1 reports to the collector" heard_since "$1" "$EPOCHSECONDS"; }

scheduler_shows_load() {
    [[ $(slot_attribute "$1" "TotalLoadAvg > $2 - 0.01 && TotalLoadAvg < $2 + 0.01") == true ]]
}

scheduler_status() {
    on head condor_status -af:h Name State Activity Cpus TotalLoadAvg &&
        on head condor_q -global -allusers -nobatch
}

# submit_lines NODE USER LINE...: queues jobs with file transfer, and prints their ids.
submit_lines() {
    local node=$1 user=$2 range first last process
    shift 2
    # shellcheck disable=SC2016 # condor_submit expands these.
    local stem=${schedd%%[@.]*}'-$(Cluster).$(Process)'
    range=$(printf '%s\n' "requirements = Machine == \"$node.lab\"" \
        'should_transfer_files = YES' 'when_to_transfer_output = ON_EXIT' \
        'request_memory = 1000' 'request_disk = 1M' \
        "output = $stem.out" "error = $stem.err" "log = $stem.log" "$@" |
        as_user head "$user" condor_submit -terse -name "$schedd" -)
    read -r first _ last <<<"$range"
    for ((process = ${first#*.}; process <= ${last#*.}; process++)); do echo "${first%.*}.$process"; done
}

queue_job() {
    local node=$1 user=$2 kind=$3
    shift 3
    submit_lines "$node" "$user" 'executable = /usr/local/bin/analysis-job' "arguments = $kind" \
        "batch_name = $(job_title "$user")" "$@" queue
}

job_attribute() { on head condor_q -name "$schedd" "$1" -af "$2"; }
job_runs() { [[ $(job_attribute "$1" JobStatus) == 2 ]]; }
job_tag() { job_attribute "$1" GlobalJobId; }
