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

# failed_launches SINCE OPTION...: the jobs that were requeued and held since then. Only the log has their nodes.
failed_launches() {
    after=$1
    shift
    waiting=$(squeue -a -h -t PD "$@" -O 'JobID:0|,JobArrayID:0|,UserName:0|,SubmitTime:0|,Reason:0') || return
    held=$(printf '%s\n' "$waiting" | awk -F'|' -v after="$after" '$5 ~ /^launch failed/ && $4 >= after')
    [ -n "$held" ] || return 0
    file=$(scontrol show config | sed -n 's/^SlurmctldLogFile *= *//p')
    {
        if [ -f "$file" ]; then tail -n 200000 -- "$file"; else journalctl -q --no-pager -u slurmctld -n 200000; fi |
            sed -nE 's/.*(Allocate|Started) JobId=([0-9_]+\()?([0-9]+)\)? (NodeList=|in [^ ]+ on )([^ ]+).*/\3|\5/p'
        printf '%s\n' "$held"
    } | awk -F'|' 'NF == 2 { on[$1] = $2; next } { print $2 "|" $3 "|REQUEUED|0:0|" $4 "|" $4 "|" on[$1] }'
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
    1) echo "$since $((now - 1))" && remembered -t CD,F,BF,CG && failed_launches "$since" ;;
    *) return 1 ;;
    esac
}

# attempts JOB: exits 3 without accounting, after what the log tells. Each attempt is followed by its steps.
attempts() {
    has_accounting
    case $? in
    1) failed_launches 0 -j "$1,$1"; return 3 ;;
    2) return 1 ;;
    esac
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
