# shellcheck shell=bash
# Asks and drives the lab's Slurm, with commands that work from 20.11 on.

# What Slurm calls a host, and where its jobs go. A profile may differ.
node_name() { echo "$1"; }
partition_of() { echo batch; }

node_state() { on head scontrol show node "$(node_name "$1")" | sed -n 's/^ *State=\([^ ]*\).*/\1/p'; }
node_matches() { [[ $(node_state "$1") =~ $2 ]]; }
wait_for_flag() { wait_until 120 "Slurm shows $1 as $2" node_matches "$1" "$2"; }
in_service() { node_matches "$1" '^(IDLE|MIXED|ALLOCATED)$'; }
has_reason() { [[ $(on head sinfo -h -N -n "$(node_name "$1")" -o %E) == *"$2"* ]]; }
wait_for_reason() { wait_until 120 "Slurm gives $1 the reason '$2'" has_reason "$1" "$2"; }
controller_answers() { [[ $(on head scontrol ping) == *UP* ]]; }

all_idle() { [[ $(on head sinfo -h -N -o %T | paste -sd' ') == 'idle idle idle' ]]; }
scheduler_wait_ready() { wait_until 90 "all nodes are idle in Slurm" all_idle; }

scheduler_status() {
    on head sinfo -N -o '%8N %12T %E' && on head squeue
}

# Slurm refuses RESUME for a node that needs none, and until a mended node has registered.
try_resume() {
    if node_matches "$1" 'DOWN|DRAIN'; then on head scontrol update NodeName="$(node_name "$1")" State=RESUME; fi
    in_service "$1"
}
slurm_resume() { wait_until 90 "$1 is back in service" try_resume "$1"; }

scheduler_wait_lost() { wait_for_flag "$1" DOWN; }
scheduler_wait_back() { slurm_resume "$1"; }
# Without the last digit, which Slurm rounds down.
scheduler_shows_load() { [[ $(on head sinfo -h -N -n "$(node_name "$1")" -o %O) == "${2%?}"? ]]; }

queue_job() {
    local node=$1 user=$2 kind=$3
    shift 3
    as_user head "$user" sbatch --parsable --nodelist="$(node_name "$node")" --partition="$(partition_of "$node")" \
        --job-name="$(job_title "$user")" "$@" /usr/local/bin/analysis-job "$kind" </dev/null
}

job_runs() { [[ $(on head squeue -h -j "$1" -o %T) == *RUNNING* ]]; }
job_tag() { echo "$1"; }
