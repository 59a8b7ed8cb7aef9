/* hold-exit PID: keeps PID from dying, even by SIGKILL, for as long as this program runs.
 * A traced process stops on its way out until its tracer lets it go. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: hold-exit PID\n", stderr);
        return 2;
    }
    if (ptrace(PTRACE_SEIZE, atoi(argv[1]), NULL, (void *)PTRACE_O_TRACEEXIT) < 0) {
        perror("hold-exit: ptrace");
        return 1;
    }
    for (;;) pause();
}
