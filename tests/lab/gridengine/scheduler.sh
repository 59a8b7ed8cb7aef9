# shellcheck shell=bash
# Asks and drives the lab's Grid Engine.

# queue_column NODE N: from the queue instance's row, where 4 is the load and 6 the state.
queue_column() {
    local row fields
    row=$(on head qstat -f -q "all.q@$1" | grep "^all.q@$1 ") || return
    read -ra fields <<<"$row"
    echo "${fields[$2 - 1]:-}"
}

queue_matches() {
    local state
    state=$(queue_column "$1" 6) && [[ $state =~ $2 ]]
}
wait_for_state() { wait_until 120 "Grid Engine shows $1 in state $2" queue_matches "$1" "$2"; }
reports_load() { queue_matches "$1" '^[^u]*$' && [[ $(queue_column "$1" 4) == [0-9]* ]]; }

scheduler_wait_lost() { wait_for_state "$1" u; }
scheduler_wait_back() { wait_until 120 "$1 reports its load" reports_load "$1"; }

scheduler_wait_ready() {
    local node
    for node in node01 node02 node03; do scheduler_wait_back "$node"; done
}

# The alarm is at 1.75 for each of four cores.
scheduler_shows_load() {
    local state='^[^a]*$'
    ((${2%.*} < 7)) || state=a
    [[ $(queue_column "$1" 4) == "$2" ]] && queue_matches "$1" "$state"
}

scheduler_status() { on head qstat -f -u '*'; }

# submit_script NODE USER QSUB_ARG...: prints the id, without an array's range of tasks.
submit_script() { as_user head "$2" qsub -terse -q "all.q@$1" "${@:3}" </dev/null | cut -d. -f1; }

queue_job() {
    submit_script "$1" "$2" -N "$(job_title "$2")" "${@:4}" /usr/local/bin/analysis-job "$3"
}

# job_listed ID STATES
job_listed() { [[ $(on head qstat -u '*' -s "$2") =~ $'\n'\ *$1\  ]]; }
job_runs() { job_listed "$1" r; }
job_tag() { echo "$1"; }
