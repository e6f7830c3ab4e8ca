#include "supervisor/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "supervisor/thread.h"

enum { HELD_NAP_MS = 10 };

void relay_init(struct relay *relay, enum relay_mode mode)
{
    *relay = (struct relay){.mode = mode, .witness.line = -1, .news = {-1, -1}};
    AUTO_FREE pid_list children = {0};
    procfs_children(getpid(), &children);
    for (uint32_t i = 0; i < children.count && i + 1 < RELAY_MAX_STRANGERS; i++)
        relay->strangers[i + 1] = children.items[i];
}

void relay_children(const struct relay *relay, pid_list *children)
{
    AUTO_FREE pid_list all = {0};
    procfs_children(getpid(), &all);
    FOR_EACH(child, all) {
        bool is_stranger = false;
        for (size_t i = 0; i < RELAY_MAX_STRANGERS; i++)
            is_stranger |= relay->strangers[i] == *child;
        if (!is_stranger)
            PUSH(*children, *child);
    }
}

/* A child is reaped only once its status is stored, since a crash may end this thread at any point.
 */
static void reap(struct relay *relay)
{
    for (siginfo_t child;
         waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;) {
        struct relay_news news = {child.si_pid, child.si_code == CLD_EXITED
                                                    ? W_EXITCODE(child.si_status, 0)
                                                    : W_EXITCODE(0, child.si_status)};
        if (news.pid == relay->program && !relay->program_ended) {
            relay->wait_status = news.wait_status;
            relay->program_ended = true;
        }
        send(relay->news[1], &news, sizeof news, MSG_DONTWAIT | MSG_NOSIGNAL);
        /* Its pid may next be given to anybody. */
        relay->witness.pid = relay->witness.pid == news.pid ? 0 : relay->witness.pid;
        for (size_t i = 0; i < RELAY_MAX_STRANGERS; i++)
            if (relay->strangers[i] == news.pid)
                relay->strangers[i] = 0;
        while (relay->held)
            poll(NULL, 0, HELD_NAP_MS);
        if (waitpid(news.pid, NULL, 0) < 0)
            break;
    }
}

/* Once the program has forked away and ended, the daemons that it left stand for it. */
static pid_list living_targets(const struct relay *relay)
{
    pid_list targets = {0};
    if (!relay->program_ended)
        PUSH(targets, relay->program);
    else if (relay->mode == RELAY_DESCENDANTS)
        relay_children(relay, &targets);
    return targets;
}

static void pass_on(const struct relay *relay, const siginfo_t *info, const pid_list *targets)
{
    int number = info->si_signo;
    bool to_group = witness_saw(&relay->witness, info);
    /* A program that signals its parent, as X servers do when ready, means the one above. */
    if (!to_group && info->si_code <= 0 && info->si_pid == relay->program) {
        if (getppid() > 1)
            kill(getppid(), number);
        return;
    }
    /* One that has left the group did so to escape the terminal's hangup, but Ctrl-C must work. */
    bool ends_run = number == SIGINT || number == SIGTERM || number == SIGQUIT;
    FOR_EACH(target, *targets) {
        if (to_group && (!ends_run || getpgid(*target) == getpgrp()))
            continue;
        if (info->si_code == SI_QUEUE)
            sigqueue(*target, number, info->si_value);
        else
            kill(*target, number);
    }
}

static bool is_stop(const struct relay *relay, int number)
{
    /* A blocked signal comes even if nohup has it ignored. */
    struct sigaction action;
    return number == SIGTERM || number == SIGINT ||
           (relay->mode == RELAY_ATTACHED && (number == SIGHUP || number == SIGQUIT) &&
            sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN);
}

/* Blocks the signals that the relay waits for, in this thread and in those that it starts. */
static sigset_t take_signals(void)
{
    /* Job control stops the whole group together. */
    static const int own[] = {SIGTSTP, SIGTTIN, RELAY_FAULTS};
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTTOU};
    sigset_t taken;
    sigfillset(&taken);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        sigdelset(&taken, own[i]);
    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        signal(ignored[i], SIG_IGN);
        sigdelset(&taken, ignored[i]);
    }
    pthread_sigmask(SIG_SETMASK, &taken, NULL);
    return taken;
}

static bool goes_on_after(struct relay *relay, const siginfo_t *info)
{
    if (!relay_is_parent(relay))
        return !is_stop(relay, info->si_signo);
    reap(relay);
    AUTO_FREE pid_list targets = living_targets(relay);
    if (info->si_signo != SIGCHLD)
        pass_on(relay, info, &targets);
    return targets.count;
}

static void *serve(void *context)
{
    struct relay *relay = context;
    sigset_t taken = take_signals();
    for (siginfo_t info = {.si_signo = SIGCHLD}; goes_on_after(relay, &info);)
        if (sigwaitinfo(&taken, &info) < 0)
            info.si_signo = SIGCHLD;
    relay->is_over = true;
    shutdown(relay->news[1], SHUT_WR);
    return NULL;
}

bool relay_start(struct relay *relay, pid_t program, const struct sockaddr_un *socket_file)
{
    relay->program = program;
    relay->socket_file = *socket_file;
    relay->witness = witness_start(socket_file);
    relay->strangers[0] = relay->witness.pid;
    take_signals();
    relay->has_thread =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, relay->news) == 0 &&
        thread_start(&relay->thread, serve, relay);
    return relay->has_thread;
}

int relay_finish(struct relay *relay)
{
    if (relay_is_parent(relay) && relay->has_thread)
        pthread_join(relay->thread, NULL);
    else if (relay_is_parent(relay))
        serve(relay);
    unlink(relay->socket_file.sun_path);
    witness_end(&relay->witness);
    return relay->wait_status;
}
