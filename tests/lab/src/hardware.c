/* Preloaded into every process of a lab host, so that it reports the host's made-up
 * hardware and not the machine's. The figures come from the files that the lab mounts
 * over /proc/meminfo and /proc/loadavg, so `free`, `uptime` and the schedulers all agree.
 *
 * It avoids dlsym and scanf: their symbol versions would not load in an older root. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

extern long __sysconf(int name);

/* The first number after `label` in the file, or 0. */
static double figure(const char *path, const char *label) {
    char text[512] = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    const char *found = length > 0 ? strstr(text, label) : NULL;
    return found ? strtod(found + strlen(label), NULL) : 0;
}

static int program_is(const char *prefix) {
    return strncmp(program_invocation_short_name, prefix, strlen(prefix)) == 0;
}

long sysconf(int name) {
    /* Grid Engine divides the load by this count, so its alarms would depend on the machine. */
    if ((name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF) && program_is("sge_execd"))
        return 4;
    double kb = name == _SC_PHYS_PAGES ? figure("/proc/meminfo", "MemTotal:") : 0;
    return kb > 0 ? (long)(kb * 1024) / __sysconf(_SC_PAGESIZE) : __sysconf(name);
}

int sysinfo(struct sysinfo *info) {
    if (syscall(SYS_sysinfo, info) < 0) return -1;
    info->totalram = figure("/proc/meminfo", "MemTotal:") * 1024 / info->mem_unit;
    info->freeram = figure("/proc/meminfo", "MemFree:") * 1024 / info->mem_unit;
    info->loads[0] = info->loads[1] = info->loads[2] =
        figure("/proc/loadavg", "") * (1 << SI_LOAD_SHIFT);
    return 0;
}

/* The C library's own asks the kernel directly. */
int getloadavg(double loads[], int count) {
    if (count > 3) count = 3;
    for (int i = 0; i < count; i++) loads[i] = figure("/proc/loadavg", "");
    return count;
}

/* slurmd counts cores through hwloc, and drains a node that has fewer than configured. */
__attribute__((constructor)) static void four_cores(void) {
    if (program_is("slurm") || program_is("sge_execd"))
        setenv("HWLOC_SYNTHETIC", figure("/etc/lab/cores", "") == 2 ? "package:1 core:2 pu:1" : "package:1 core:4 pu:1", 0);
}
