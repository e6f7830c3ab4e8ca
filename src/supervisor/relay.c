#include "supervisor/relay.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* A service manager signals a cgroup's processes one after another. */
    WITNESS_WAIT_MS = 10,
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
    close_range(STDERR_FILENO, ~0U, 0);
    if (dladdr((void *)getauxval(AT_BASE), &loader))
        execle(loader.dli_fname, "signal-witness", "/proc/self/fd/1", RELAY_WITNESS_OPTION, NULL,
               (char *[]){NULL});
    relay_bear_witness();
}

void relay_bear_witness(void)
{
    prctl(PR_SET_NAME, "signal-witness");
    for (uint8_t number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        struct timespec patience = {.tv_nsec = WITNESS_WAIT_MS * 1000000L};
        uint8_t answer = sigtimedwait(&only, NULL, &patience) > 0 ? number : 0;
        if (write(STDIN_FILENO, &answer, 1) != 1)
            break;
    }
    _exit(0);
}

void relay_open(struct relay *relay, pid_t program, bool detached, const pid_list *inherited)
{
    *relay = (struct relay){.line = -1, .program = program, .detached = detached};
    FOR_EACH(child, *inherited)
        PUSH(relay->strangers, *child);
    int pair[2];
    if (!detached && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0) {
        relay->witness = fork();
        if (relay->witness == 0)
            become_witness(pair[1]);
        PUSH(relay->strangers, relay->witness);
        close(pair[1]);
        relay->line = pair[0];
    }

    /* Job control stops the whole group together, and faults are the supervisor's own. */
    static const int own[] = {SIGTSTP, SIGTTIN, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP};
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTTOU};
    sigset_t taken;
    sigfillset(&taken);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        sigdelset(&taken, own[i]);
    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        signal(ignored[i], SIG_IGN);
        sigdelset(&taken, ignored[i]);
    }
    sigprocmask(SIG_SETMASK, &taken, NULL);
    relay->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

void relay_close(struct relay *relay)
{
    close_at(&relay->signals);
    close_at(&relay->line);
    if (relay->witness > 0 && kill(relay->witness, SIGKILL) == 0)
        waitpid(relay->witness, NULL, 0);
    free(relay->strangers.items);
}

void relay_children(const struct relay *relay, pid_list *children)
{
    AUTO_FREE pid_list all = {0};
    procfs_children(getpid(), &all);
    FOR_EACH(child, all) {
        bool is_stranger = false;
        FOR_EACH(stranger, relay->strangers)
            is_stranger |= *stranger == *child;
        if (!is_stranger)
            PUSH(*children, *child);
    }
}

static void reap(struct relay *relay)
{
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (child == relay->program && !relay->program_ended) {
            relay->program_ended = true;
            relay->wait_status = status;
        }
        /* Its pid may now be given to anybody. */
        relay->witness = relay->witness == child ? 0 : relay->witness;
        FOR_EACH(stranger, relay->strangers)
            *stranger = *stranger == child ? 0 : *stranger;
    }
    AUTO_FREE pid_list children = {0};
    if (relay->program_ended)
        relay_children(relay, &children);
    relay->childless = relay->program_ended && !children.count;
}

static bool went_to_group(const struct relay *relay, const struct signalfd_siginfo *info)
{
    uint8_t number = (uint8_t)info->ssi_signo, answer;
    struct pollfd ready = {relay->line, POLLIN, 0};
    /* An answer that came too late for an earlier question. */
    while (recv(relay->line, &answer, 1, MSG_DONTWAIT) == 1)
        continue;
    if (write(relay->line, &number, 1) == 1 && poll(&ready, 1, ANSWER_WAIT_MS) == 1 &&
        read(relay->line, &answer, 1) == 1)
        return answer == number;
    return info->ssi_code == SI_KERNEL;
}

static void pass_on(const struct relay *relay, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    bool to_group = went_to_group(relay, info);
    /* A program that signals its parent, as X servers do when ready, means the one above. */
    if (!to_group && info->ssi_code <= 0 && (pid_t)info->ssi_pid == relay->program) {
        if (getppid() > 1)
            kill(getppid(), number);
        return;
    }
    /* Once the program has forked away and ended, the daemons that it left stand for it. */
    AUTO_FREE pid_list targets = {0};
    if (relay->program_ended)
        relay_children(relay, &targets);
    else
        PUSH(targets, relay->program);
    /* One that has left the group did so to escape the terminal's hangup, but Ctrl-C must work. */
    bool ends_run = number == SIGINT || number == SIGTERM || number == SIGQUIT;
    FOR_EACH(target, targets) {
        if (to_group && (!ends_run || getpgid(*target) == getpgrp()))
            continue;
        if (info->ssi_code == SI_QUEUE)
            sigqueue(*target, number, (union sigval){.sival_ptr = (void *)info->ssi_ptr});
        else
            kill(*target, number);
    }
}

static bool is_stop(const struct relay *relay, int number)
{
    /* A blocked signal comes even if nohup has it ignored. */
    struct sigaction action;
    return number == SIGTERM || number == SIGINT ||
           (relay->stops_at_hangup && (number == SIGHUP || number == SIGQUIT) &&
            sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN);
}

void relay_serve(struct relay *relay)
{
    for (struct signalfd_siginfo info; read(relay->signals, &info, sizeof info) == sizeof info;) {
        if (relay->detached) {
            relay->told_to_stop |= is_stop(relay, (int)info.ssi_signo);
            continue;
        }
        reap(relay);
        if (info.ssi_signo != SIGCHLD)
            pass_on(relay, &info);
    }
}
