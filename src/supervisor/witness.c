#include "supervisor/witness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"

enum {
    /* A service manager signals a cgroup's processes one after another. */
    SIGNAL_WAIT_MS = 10,
    ANSWER_WAIT_MS = 1000,
};

/*
 * `pidof heaptrend` and `pkill heaptrend` must not find the witness, or their signal would look
 * like one to the group. So it runs under another name, with the loader as its executable.
 */
static _Noreturn void become_witness(int line)
{
    Dl_info loader;
    dup2(line, STDIN_FILENO);
    dup2(open("/proc/self/exe", O_RDONLY), STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    if (dladdr((void *)getauxval(AT_BASE), &loader))
        execle(loader.dli_fname, "signal-witness", "/proc/self/fd/1", WITNESS_OPTION, NULL,
               (char *[]){NULL});
    witness_main();
}

void witness_main(void)
{
    prctl(PR_SET_NAME, "signal-witness");
    struct sockaddr_un socket_file = {0};
    if (read(STDIN_FILENO, &socket_file, sizeof socket_file) != sizeof socket_file)
        _exit(0);
    for (uint8_t number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        struct timespec patience = {.tv_nsec = SIGNAL_WAIT_MS * 1000000L};
        uint8_t answer = sigtimedwait(&only, NULL, &patience) > 0 ? number : 0;
        if (write(STDIN_FILENO, &answer, 1) != 1)
            break;
    }
    unlink(socket_file.sun_path);
    _exit(0);
}

struct witness witness_start(const struct sockaddr_un *socket_file)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return (struct witness){0, -1};
    /* Not as an argument, which `pkill -f heaptrend` would match. */
    pid_t pid = write(pair[0], socket_file, sizeof *socket_file) > 0 ? fork() : -1;
    if (pid == 0)
        become_witness(pair[1]);
    close(pair[1]);
    return (struct witness){pid > 0 ? pid : 0, pair[0]};
}

void witness_end(struct witness *witness)
{
    close_at(&witness->line);
    if (witness->pid && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
}

bool witness_saw(const struct witness *witness, const siginfo_t *info)
{
    uint8_t number = (uint8_t)info->si_signo, answer;
    struct pollfd ready = {witness->line, POLLIN, 0};
    /* An answer that came too late for an earlier question. */
    while (recv(witness->line, &answer, 1, MSG_DONTWAIT) == 1)
        continue;
    if (write(witness->line, &number, 1) == 1 && poll(&ready, 1, ANSWER_WAIT_MS) == 1 &&
        read(witness->line, &answer, 1) == 1)
        return answer == number;
    return info->si_code == SI_KERNEL;
}
