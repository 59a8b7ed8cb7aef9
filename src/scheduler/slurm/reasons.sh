# shellcheck shell=sh

slurmd_errors() {
    log=$(slurmd_log 20000) || return
    printf '%s\n' "$log" | grep -aE 'error|[Dd]uplicate' | tail -n 60
}

# controller_errors NODE
controller_errors() {
    file=$(scontrol show config | sed -n 's/^SlurmctldLogFile *= //p')
    if [ -f "$file" ]; then tail -n 50000 -- "$file"; else journalctl -q --no-pager -u slurmctld -n 50000; fi |
        grep -aFw -- "$1" | grep -aiE 'error|drain|duplicate' | tail -n 30
}

# A configless node has its files in /run.
show_gres() {
    timeout 15 slurmd -G 2>&1 | tail -n 60
    for folder in "${SLURM_CONF%/*}" /run/slurm/conf /etc/slurm /etc/slurm-llnl; do
        [ ! -f "$folder/gres.conf" ] || { echo "== $folder/gres.conf" && grep -v '^ *#' "$folder/gres.conf" | head -n 200 && break; }
    done
    return 0
}

# show_folder PATH: its first line completes a sentence about the folder.
show_folder() {
    figures=$(df --output=target,size,pcent,ipcent -h -- "$1") || return
    printf '%s\n' "$figures" | awk 'NR == 2 { print "is on " $1 ", of " $2 ", with " $3 " of its space and " $4 " of its inodes used" }'
    timeout 10 du -xsh -- "$1"/* 2>/dev/null | sort -rh | head -n 20
}
