# shellcheck shell=sh

# boot_facts: reads only /proc, so that a hung file system cannot hold it up.
boot_facts() {
    echo "Host: $(uname -n)"
    echo "Kernel: $(uname -r)"
    echo "Boot: $(cat /proc/sys/kernel/random/boot_id)"
    echo "Uptime: $(cat /proc/uptime)"
    grep '^MemTotal:' /proc/meminfo
    sed 's/^/Mount: /' /proc/mounts
}

# In a pipeline, a refusal of dmesg would pass for its messages.
end_of_dmesg() {
    messages=$(dmesg) && printf '%s\n' "$messages" | tail -n 500
}
