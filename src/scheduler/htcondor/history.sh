# shellcheck shell=sh

attributes=ClusterId,ProcId,Owner,JobStatus,ExitCode,ExitBySignal,ExitSignal,LastRemoteHost,JobCurrentStartDate,EnteredCurrentStatus

# ended_jobs SCHEDD [TIME [JOB]]: prints the time, the history since JOB, a line "held", and the jobs that have been held
# since TIME because they could not be started. A job can enter the history long after its last change, so no time tells
# where to stop.
ended_jobs() {
    now=$(date +%s) schedd=$1
    since=${2:-$((now - 3600))}
    stop=${3:-"EnteredCurrentStatus < $since"}
    if [ "$schedd" = local ]; then set --; else set -- -name "$schedd"; fi
    echo "$now"
    condor_history "$@" -json -attributes "$attributes" -match 20000 -since "$stop" || return
    printf '\nheld\n'
    condor_q "$@" -allusers -json -attributes "$attributes" -constraint \
        "JobStatus == 5 && HoldReasonCode == 6 && EnteredCurrentStatus >= $since && EnteredCurrentStatus < $now"
}

# history_of SCHEDD COUNT CONSTRAINT
history_of() {
    schedd=$1 count=$2 constraint=$3
    if [ "$schedd" = local ]; then set --; else set -- -name "$schedd"; fi
    more=RemoveReason,LastHoldReasonCode,NumJobStarts,ResidentSetSize,RequestMemory,MemoryProvisioned,AllowedExecuteDuration,Err,Iwd
    condor_history "$@" -json -attributes "$attributes,$more" -match "$count" -constraint "$constraint"
}
