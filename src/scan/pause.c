#include "scan/pause.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "supervisor/attach/filters.h"
#include "supervisor/procfs.h"

enum { NAP_NS = 1000000 };

static void await_child_signal(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = NAP_NS});
}

/* A stop is not consumed, so the signal that caused it is still delivered if this process dies. */
int pause_look(pid_t tid)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        return PAUSE_GONE;
    if (!info.si_pid || info.si_code == CLD_TRAPPED)
        return info.si_status;
    waitpid(tid, NULL, WNOHANG | __WALL);
    return PAUSE_GONE;
}

int pause_await(pid_t tid)
{
    int status;
    while ((status = pause_look(tid)) == PAUSE_RUNNING)
        await_child_signal();
    return status;
}

bool pause_is_plain(int status)
{
    return status == (SIGTRAP | PTRACE_EVENT_STOP << 8);
}

void pause_note(const struct pause *pause, struct paused_thread *thread, int status)
{
    bool is_stopped = status > 0 && machine_read_stop(thread->tid, &thread->stop);
    thread->status = is_stopped || status == PAUSE_RUNNING ? status : PAUSE_GONE;
    if (!is_stopped)
        return;
    thread->waits = thread->stop.call == CALL_WAIT || thread->stop.call == CALL_READ;
    calls_mend(pause->target, pause->runner, &thread->seen, &thread->stop);
    thread->seen = (struct seen_call){0};
}

/*
 * A signal that the program ignores is queued if it is aimed at a traced thread, and then wakes any
 * thread. So those that wait are stopped first and let go last. Most are aimed at the main thread.
 */
static int by_order_of_stopping(const void *one, const void *other, void *pid)
{
    const struct paused_thread *a = one, *b = other;
    return ORDER(b->waits, a->waits) ?: ORDER(a->tid == *(pid_t *)pid, b->tid == *(pid_t *)pid);
}

static void sort_from(struct pause *pause, uint32_t first)
{
    if (pause->threads.count > first)
        qsort_r(pause->threads.items + first, pause->threads.count - first,
                sizeof(struct paused_thread), by_order_of_stopping, &pause->pid);
}

static bool is_listed(const struct pause *pause, pid_t tid)
{
    FOR_EACH(thread, pause->threads)
        if (thread->tid == tid)
            return true;
    return false;
}

static enum pausing add_thread(struct pause *pause, pid_t tid, struct error *error)
{
    struct status status = procfs_status(tid);
    /* Even a stop makes a thread call restart_syscall, which a filter may punish. */
    if (status.seccomp_filters && !filters_are_ours(tid, status.seccomp_filters)) {
        error_set(error, "it has a seccomp filter of its own");
        return PAUSING_REFUSED;
    }
    if (status.tracer) {
        error_set(error, "it is being traced");
        return PAUSING_REFUSED;
    }
    AUTO_FREE char *state = procfs_read(tid, "syscall");
    struct seen_call seen = calls_look(pause->pid, tid, status.has_memory ? state : NULL);
    if (seen.would_suffer) {
        error_set(error, "a thread is in a system call that a pause could cut short or prolong");
        return PAUSING_NOT_NOW;
    }
    /* It counts as gone until it has been seized. */
    if (status.has_memory)
        PUSH(pause->threads,
             (struct paused_thread){tid, seen.sort == CALL_WAIT || seen.sort == CALL_READ,
                                    PAUSE_GONE, seen});
    return PAUSING_DONE;
}

static enum pausing interrupt_new_threads(struct pause *pause, struct error *error)
{
    AUTO_FREE pid_list tids = {0};
    procfs_threads(pause->pid, &tids, UINT32_MAX);
    uint32_t first = pause->threads.count;
    FOR_EACH(tid, tids) {
        enum pausing result =
            is_listed(pause, *tid) ? PAUSING_DONE : add_thread(pause, *tid, error);
        if (result != PAUSING_DONE)
            return result;
    }
    sort_from(pause, first);
    pause->began_ns = pause->began_ns ?: clock_ns(CLOCK_MONOTONIC);
    for (uint32_t i = first; i < pause->threads.count; i++) {
        struct paused_thread *thread = &pause->threads.items[i];
        if (ptrace(PTRACE_SEIZE, thread->tid, NULL, NULL) == 0) {
            calls_interrupt(thread->tid, &thread->seen);
            thread->status = PAUSE_RUNNING;
        } else if (errno != ESRCH && procfs_status(thread->tid).has_memory) {
            error_set(error, "heaptrend may not trace it");
            return PAUSING_REFUSED;
        }
    }
    return PAUSING_DONE;
}

static bool have_all_stopped(struct pause *pause)
{
    bool all = true;
    FOR_EACH(thread, pause->threads) {
        if (thread->status == PAUSE_RUNNING)
            pause_note(pause, thread, pause_look(thread->tid));
        all &= thread->status != PAUSE_RUNNING;
    }
    return all;
}

/* A list of threads that is read while one ends may skip another. The kernel's count is exact. */
static bool has_all(const struct pause *pause)
{
    AUTO_FREE char *status = procfs_read(pause->pid, "status");
    uint64_t count = contains(status ?: "", "\nState:\tZ");
    FOR_EACH(thread, pause->threads)
        count += thread->status != PAUSE_GONE;
    return count == procfs_field(status, "Threads:");
}

enum pausing pause_begin(struct pause *pause, uint64_t patience_ns, struct error *error)
{
    enum pausing result = interrupt_new_threads(pause, error);
    while (result == PAUSING_DONE) {
        bool are_stopped = have_all_stopped(pause);
        if (clock_ns(CLOCK_MONOTONIC) - pause->began_ns > patience_ns) {
            error_set(error, "its threads did not stop in time");
            return PAUSING_NOT_NOW;
        }
        if (are_stopped && has_all(pause))
            break;
        if (are_stopped)
            result = interrupt_new_threads(pause, error);
        else
            await_child_signal();
    }
    return result;
}

static void let_go_of_stopped(struct pause *pause)
{
    sort_from(pause, 0);
    for (uint32_t i = pause->threads.count; i--;) {
        struct paused_thread *thread = &pause->threads.items[i];
        if (thread->status <= 0)
            continue;
        /* It may have stopped for a signal, which it must still get. */
        uintptr_t signal = thread->status >> 8 ? 0 : (uintptr_t)thread->status;
        if (ptrace(PTRACE_DETACH, thread->tid, NULL, signal) != 0)
            pause_look(thread->tid);
        thread->status = PAUSE_GONE;
    }
}

uint64_t pause_end(struct pause *pause)
{
    let_go_of_stopped(pause);
    uint64_t paused_ns = pause->began_ns ? clock_ns(CLOCK_MONOTONIC) - pause->began_ns : 0;
    /* Only a thread that has stopped can be let go, and have its call mended. */
    for (bool all = false; !all;) {
        /* A main thread that has called pthread_exit neither stops nor is reported. */
        FOR_EACH(thread, pause->threads)
            if (thread->status == PAUSE_RUNNING && thread->tid == pause->pid &&
                !procfs_status(thread->tid).has_memory)
                thread->status = PAUSE_GONE;
        all = have_all_stopped(pause);
        let_go_of_stopped(pause);
        if (!all)
            await_child_signal();
    }
    free(pause->threads.items);
    *pause = (struct pause){0};
    return paused_ns;
}
