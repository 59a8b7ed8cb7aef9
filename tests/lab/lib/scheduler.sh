# shellcheck shell=bash
# Loads one scheduler's folder. Its faults.sh adds faults, and its scheduler.sh defines:
#
#   scheduler_wait_ready               waits until every node can take a job
#   scheduler_status                   prints the nodes and the jobs
#   scheduler_wait_lost NODE           waits until the scheduler has given the node up
#   scheduler_wait_back NODE           returns the node to service
#   scheduler_shows_load NODE LOAD     succeeds once the scheduler has taken in this load
#   queue_job NODE USER KIND [ARG...]  prints the id without waiting
#   job_runs ID
#   job_tag ID                         prints what analysis-job calls itself in process names
#
# A profile is a folder in the scheduler's profiles/. Its profile.sh is loaded last, so it can add faults and replace
# these functions. It may have files/, which are laid over the scheduler's, and packages of its own.

schedulers=(slurm htcondor gridengine torque)

check_scheduler() {
    [[ $1 != *' '* && " ${schedulers[*]} " == *" $1 "* ]] ||
        die "no scheduler '$1'; the schedulers are ${schedulers[*]}"
}

# load_scheduler [SCHEDULER [PROFILE]]
# A lab without a scheduler has Slurm's root and files, and starts none of its daemons.
load_scheduler() {
    export LAB_FLAVOUR=${1:-slurm} LAB_PROFILE=${2:-}
    # shellcheck source=/dev/null
    . "$LAB_SOURCE/$LAB_FLAVOUR/scheduler.sh"
    # shellcheck source=/dev/null
    . "$LAB_SOURCE/$LAB_FLAVOUR/faults.sh"
    [[ -z $LAB_PROFILE ]] && return
    [[ $LAB_PROFILE =~ ^[a-z]+$ && -f $(profile_folder)/profile.sh ]] || die "$LAB_FLAVOUR has no profile '$LAB_PROFILE'"
    # shellcheck source=/dev/null
    . "$(profile_folder)/profile.sh"
}

need_node() {
    has_scheduler || die "this lab was started with --no-scheduler"
    [[ $1 != head ]] || die "head runs no jobs; name a node"
}
