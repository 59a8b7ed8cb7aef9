# shellcheck shell=sh

# Prints "JOB DESCRIPTOR PID PATH" for the output of each batch script on this host. Only root's slurmstepds count,
# because a user can give a process any title.
batch_streams() {
    for step in $(pgrep -u 0 -x slurmstepd); do
        job=$(tr '\0' ' ' <"/proc/$step/cmdline" | sed -n 's/^slurmstepd: \[\([0-9]*\)\.batch[] ].*/\1/p')
        [ -n "$job" ] || continue
        script=$(pgrep -o -P "$step") || continue
        for descriptor in 1 2; do
            printf '%s %s %s %s\n' "$job" $descriptor "$script" "$(readlink -n "/proc/$script/fd/$descriptor" | tr '\n' '?')"
        done
    done 2>/dev/null
}
