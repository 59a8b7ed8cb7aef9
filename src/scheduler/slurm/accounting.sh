# shellcheck shell=sh

# Exits 1 without accounting, and 2 if the controller cannot say.
has_accounting() {
    config=$(scontrol show config) || return 2
    printf '%s\n' "$config" | grep -qE '^AccountingStorageType *= *accounting_storage/slurmdbd'
}

utc() { date -u -d "@$1" +%FT%T; }

# remembered OPTION...: what the controller still has of ended jobs, as sacct would print it.
remembered() {
    squeue -a -h -r "$@" -O 'JobArrayID:0|,UserName:0|,State:0|,exit_code:0|,StartTime:0|,EndTime:0|,NodeList:0|,MinMemory:0|,TimeLimit:0'
}

# ended_jobs [SINCE]: prints the span that it covers, then the jobs.
ended_jobs() {
    now=$(date +%s)
    since=${1:-$((now - 3600))}
    [ "$since" -ge $((now - 86400)) ] || since=$((now - 86400))
    has_accounting
    case $? in
    0)
        # The controller tells slurmdbd a moment later.
        until=$((now - 10))
        [ "$until" -le $((since + 3600)) ] || until=$((since + 3600))
        [ "$until" -gt "$since" ] || { echo "$since $since" && return; }
        echo "$since $until"
        TZ=UTC sacct -a -X -D -n -P -S "$(utc "$since")" -E "$(utc "$until")" -s CD,F,BF,RQ \
            -o JobID,User,State,ExitCode,Start,End,NodeList
        ;;
    1) echo "$since $((now - 1))" && remembered -t CD,F,BF,CG ;;
    *) return 1 ;;
    esac
}

# attempts JOB: exits 3 without accounting. Each attempt is followed by its steps.
attempts() {
    has_accounting || return $((5 - 2 * $?))
    sacct -D -n -P --noconvert -j "$1" -o JobID,User,State,ExitCode,Start,End,NodeList,ReqMem,Timelimit,MaxRSS,UID,AllocCPUS
}

# named_files JOB: its number, name, folder, stdout and stderr, a line each. Before 24.05, sacct lacks the last two.
named_files() {
    squeue -a -h -r -t all -j "$1,$1" -O "JobID:0
,Name:0
,WorkDir:0
,StdOut:0
,StdErr:0" | grep '' && return
    for field in JobIDRaw JobName WorkDir StdOut StdErr; do
        printf '%s\n' "$(sacct -X -n -P -j "$1" -o "$field" 2>/dev/null | tail -n 1)"
    done
}
