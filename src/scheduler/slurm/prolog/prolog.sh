# shellcheck shell=sh

# It looks far back, because each job that has started since has added lines. Only the node knows
# the time zone of its log, so the last line gives the time of the last failure in seconds.
prolog_errors() {
    log=$(slurmd_log 20000) || return
    errors=$(printf '%s\n' "$log" | grep -aiE 'error.*prolog|prolog failed' | tail -n 400)
    [ -n "$errors" ] || return 0
    printf '%s\n' "$errors"
    stamp=$(printf '%s\n' "$errors" | sed -n '/prolog failed/{ s/^\[\([^]]*\)\].*/\1/p; t
        s/^\([0-9][^ ]*\) .*/\1/p; }' | tail -n 1)
    if [ -n "$stamp" ]; then date -d "$stamp" '+last failure at %s' 2>/dev/null || true; fi
}

# show_prolog PATH...: Slurm takes patterns here, and so does this.
show_prolog() {
    for pattern; do
        for path in $pattern; do ls -lL -- "$path" && head -c 8000 -- "$path"; done
    done
}

# Only root's, because a user can give a process any title.
job_steps() {
    pgrep -u 0 -af '^slurmstepd: \[' || [ $? = 1 ]
}
