# shellcheck shell=sh

# A configless node on which slurmd has not run since the boot has no slurm.conf, so scontrol cannot even ask.
slurmd_status() {
    scontrol show slurmd && return
    pgrep -x slurmd >/dev/null
    [ $? = 1 ] && return 3
    return 1
}

# slurmd_log LINES: the end of this node's slurmd log. Slurm logs to the journal where no file is set.
slurmd_log() {
    file=$(scontrol show slurmd 2>/dev/null | sed -n 's/^Slurmd Logfile *= //p')
    [ -f "$file" ] || file=$(scontrol show config 2>/dev/null |
        sed -n "s/%n/${SLURMD_NODENAME:-%h}/g; s/%h/$(hostname -s)/g; s/^SlurmdLogFile *= //p")
    if [ -f "$file" ]; then
        tail -n "$1" -- "$file"
    else
        journalctl --no-pager -o short-iso -n "$1" -u slurmd
    fi
}

# same_daemon NAME PID BOOT_ID: PID is empty for a daemon that was not running.
same_daemon() {
    [ "$(cat /proc/sys/kernel/random/boot_id)" = "$3" ] || return
    if [ -n "$2" ]; then pgrep -x "$1" | grep -qx "$2"; else ! pgrep -x "$1" >/dev/null; fi
}
