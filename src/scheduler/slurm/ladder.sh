# shellcheck shell=sh

# Each prints "rung value" lines.

# from_head ADDRESS PORT. A rung whose tool is missing prints nothing.
from_head() {
    getent ahosts "$1" >/dev/null && echo "name yes" || echo "name no"
    if command -v ping >/dev/null; then ping -c 1 -W 2 "$1" >/dev/null 2>&1 && echo "ping yes" || echo "ping no"; fi
    # shellcheck disable=SC2016 # bash expands these.
    if command -v bash >/dev/null; then
        timeout 3 bash -c ': </dev/tcp/$0/$1' "$1" "$2" 2>/dev/null && echo "port yes" || echo "port no"
    fi
}

# from_host SLURM_CONF USES_MUNGE
from_host() {
    echo "time $(date +%s)"
    pgrep -x slurmd >/dev/null && echo "slurmd yes" || echo "slurmd no"
    if [ "$2" = true ] && command -v munge >/dev/null; then
        timeout 5 munge -n 2>/dev/null | timeout 5 unmunge >/dev/null 2>&1 && echo "munge yes" || echo "munge no"
    fi
    [ ! -e "$1" ] || echo "conf $(sha256sum <"$1")"
    # Only those that root has started: a pilot job runs a condor_startd as its owner.
    echo "others $(pgrep -U 0 -lx 'sge_execd|condor_startd|pbs_mom' | cut -d' ' -f2 | sort -u | paste -sd' ')"
}
