# shellcheck shell=sh

# add_quota NAME RULE: qconf reads a rule set only from a regular file.
add_quota() {
    file=$(mktemp) || return
    printf '{\nname %s\ndescription "nodetriage: a safe reboot"\nenabled TRUE\nlimit %s\n}\n' "$1" "$2" >"$file"
    qconf -Arqs "$file"
    status=$?
    rm -f "$file"
    return "$status"
}

# qconf exits 1 both for a missing set and for a dead qmaster, so it is asked something else too.
fences() {
    if ! set=$(SGE_SINGLE_LINE=1 qconf -srqs "$1" 2>&1); then
        case $set in "No resource quota set found"*) qconf -sm >/dev/null && return ;; esac
        echo "$set" >&2
        return 1
    fi
    printf '%s\n' "$set" | awk -v name="$1" '
        $1 == "enabled" { enabled = $2 == "TRUE" }
        $1 == "limit" { rules++; if (NF == 7 && $2 $4 $6 $7 == "usershoststoslots=0" && sub(/^\*,!/, "", $3)) { account = $3; node = $5 } }
        END { print name "|" node "|" (enabled && rules == 1 && account != "" ? account : "anyone") }'
}

job_marks() {
    pgrep -x sge_shepherd || [ $? = 1 ]
}

head_marks() {
    for node; do
        queues=$(qstat -f -xml -u '*' -s rs -g d -q "*@$node") || return
        printf '%s\n' "$queues" | tr -d '\n' | sed 's/<job_list/\n/g' |
            sed -n 's|.*<JB_job_number>\([0-9]*\)<.*<JAT_start_time>\([^<]*\)<.*|\1@\2|p'
        echo
        has_state "*@$node" u || echo "$node:answers"
        has_state "*@$node" d || echo "$node:open"
    done
}
