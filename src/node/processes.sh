# shellcheck shell=sh

# None of these files needs a process's memory map, so a stuck process cannot block the read.
# grep starts every line with its file's name, so a process's name cannot forge a record.
process_table() {
    echo "host $(cat /proc/sys/kernel/random/boot_id) $(getconf CLK_TCK) $(getconf PAGESIZE) $(cat /proc/uptime) $$"
    cd /proc || return
    grep -asH '' [0-9]*/stat [0-9]*/wchan [0-9]*/cgroup
    grep -asHE '^(Uid|Groups):' [0-9]*/status
    return 0
}

# job_variables NAME. Apart, because the environment of a stuck process can hang its reader.
job_variables() {
    cd /proc && grep -zsH "^$1=[][0-9A-Za-z._/-]*\$" [0-9]*/environ | tr '\0' '\n'
}
