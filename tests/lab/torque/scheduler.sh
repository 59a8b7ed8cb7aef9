# shellcheck shell=bash
# Asks and drives the lab's simulator of Torque and Maui. `packages` links to HTCondor's, whose root has Python.

node_matches() { [[ $(on head pbsnodes -x "$1") =~ $2 ]]; }
wait_for_state() { wait_until 60 "the simulator shows $1 as $2" node_matches "$1" "<state>[^<]*$2"; }

scheduler_wait_lost() { wait_for_state "$1" down; }
scheduler_wait_back() { wait_until 60 "$1 reports to the simulator" node_matches "$1" '<state>(free|offline|job-)'; }

maui_has_nodes() { [[ $(on head showq) == *' of    3 Nodes'* ]]; }
scheduler_wait_ready() { wait_until 60 "the simulator has its three nodes" maui_has_nodes; }

scheduler_shows_load() { node_matches "$1" "loadave=$2,"; }

scheduler_status() {
    echo 'Torque and Maui are simulated.'
    on head pbsnodes -l all -n
    on head qstat -n -1
}

queue_job() {
    as_user head "$2" qsub -N "$(job_title "$2")" -l "nodes=$1,walltime=48:00:00" -F "$3" "${@:4}" \
        /usr/local/bin/analysis-job </dev/null
}

job_runs() { [[ $(on head qstat -f -x "$1") == *'<job_state>R<'* ]]; }
job_tag() { echo "${1%%.*}"; }
