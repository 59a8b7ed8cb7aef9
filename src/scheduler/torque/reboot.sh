# shellcheck shell=sh

# Maui adds .0 to the name, and .1 if the reservation is made twice.
fences() {
    rows=$(showres -n) && details=$(diagnose -r) || return
    printf '%s\n%s\n' "$rows" "$details" | awk -v name="$1" '
        function ours(id) { return id ~ ("^" name "[.][0-9]+$") }
        function joined(list, item) { return list == "" ? item : list "," item }
        $2 == "User" && ours($3) { nodes[$3] = joined(nodes[$3], $1) }
        /^[^ ]/ { id = $2 == "User" && ours($1) ? $1 : ""; if (id != "") ids[++count] = id }
        id != "" && $1 == "ACL:" {
            for (i = 2; i <= NF; i++) if ($i !~ /^RES==/) { sub(/^USER==/, "", $i); sub(/[+=-]$/, "", $i); who[id] = joined(who[id], $i) }
        }
        END { for (i = 1; i <= count; i++) print ids[i] "|" nodes[ids[i]] "|" who[ids[i]] }'
}

# A folder that cannot be read is not an empty one.
job_marks() {
    files=$(ls "${PBS_HOME:-/var/spool/torque}/mom_priv/jobs") || return
    printf '%s\n' "$files" | sed -n '/[.]JB$/p'
}

# With pbs_server down, showq lists nothing and exits 0.
deferred_jobs() (
    set -f
    qstat -B >/dev/null && blocked=$(showq -b) || exit
    for job in $(printf '%s\n' "$blocked" | awk '/Deferred/ && $1 ~ /^[0-9]+(\[[0-9]+\])?$/ { print $1 }' | head -n 200); do
        checkjob "$job" || :
    done
)

is_deferred() {
    checkjob "$1" | grep -q '^job is deferred'
}

head_marks() {
    for node; do
        record=$(pbsnodes -x "$node") || return
        printf '%s\n' "$record" | sed -n 's|.*<jobs>\([^<]*\)<.*|\1|p' | tr , '\n' | sed -n 's|.*/||p'
        printf '%s\n' "$record" | grep -qE '<state>[^<]*(down|unknown)' || echo "$node:answers"
        printf '%s\n' "$record" | grep -q '<state>[^<]*offline' || echo "$node:open"
    done
}
