# shellcheck shell=sh

# Reads only /proc, so that a hung file system cannot hold it up.
vitals() {
    echo "Uptime: $(cat /proc/uptime)"
    echo "Load: $(cat /proc/loadavg)"
    grep -E '^(MemTotal|MemAvailable|SwapTotal|SwapFree):' /proc/meminfo
    grep -E '^procs_(running|blocked)' /proc/stat | sed 's/ /: /'
}
