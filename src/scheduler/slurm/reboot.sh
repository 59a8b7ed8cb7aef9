# shellcheck shell=sh

# An account or group in the reservation lets others in, and one that is not active keeps nobody out.
fences() {
    all=$(scontrol -o show reservation) || return
    printf '%s\n' "$all" | awk -v name="$1" '$1 == "ReservationName=" name {
        for (i = NF; i > 0; i--) { split($i, pair, "="); field[pair[1]] = pair[2] }
        others = ""
        if (field["Groups"] !~ /^(\(null\))?$/) others = others ",group " field["Groups"]
        if (field["Accounts"] != "(null)") others = others ",account " field["Accounts"]
        if (field["State"] != "ACTIVE") others = others ",anyone"
        print name "|" field["Nodes"] "|" field["Users"] others
    }'
}

job_marks() {
    pgrep -u 0 -f '^slurmstepd: \[' || [ $? = 1 ]
}

head_marks() {
    for node; do
        lines=$(node_lines "$node") && squeue_on "$node" -a -h -o '%A@%S' || return
        state=$(printf '%s\n' "$lines" | sed -n 's/^   State=\([^ ]*\).*/\1/p')
        case $state in *NOT_RESPONDING* | *'*'*) ;; *) echo "$node:answers" ;; esac
        case $state in DOWN* | *DRAIN* | *FAIL*) ;; *) echo "$node:open" ;; esac
    done
}
