# shellcheck shell=sh

# The end of this node's slurmd log. Slurm logs to the journal where no file is set.
slurmd_log() {
    file=$(scontrol show slurmd 2>/dev/null | sed -n 's/^Slurmd Logfile *= //p')
    [ -f "$file" ] || file=$(scontrol show config 2>/dev/null |
        sed -n "s/%[nh]/$(hostname -s)/g; s/^SlurmdLogFile *= //p")
    if [ -f "$file" ]; then
        tail -n 200 -- "$file"
    else
        journalctl --no-pager -n 200 -u slurmd
    fi
}
