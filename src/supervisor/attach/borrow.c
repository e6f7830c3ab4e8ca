#include "supervisor/attach/borrow.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "supervisor/attach/calls.h"
#include "supervisor/attach/filters.h"
#include "supervisor/attach/refusals.h"
#include "supervisor/procfs.h"

enum {
    /* _dl_load_lock, _dl_load_write_lock and _dl_load_tls_lock. */
    LOADER_LOCKS = 3,
    /* A thread that is running may be in the middle of a write, so those that wait come first. */
    WAITERS_ONLY_NS = 20000000,
    STOP_SECONDS = 5,
    PLAN_SECONDS = 10,
    LOOK_NS = 200000,
};

static bool is_recursive(const pthread_mutex_t *lock)
{
    return lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE && !lock->__data.__list.__prev &&
           !lock->__data.__list.__next;
}

/* Their place in the loader's private state differs between releases, but they stand together. */
static uint64_t find_loader_lock(const struct target *target)
{
    Elf64_Sym state = target_symbol(target, target_object(target, OBJECT_LOADER), "_rtld_global");
    pthread_mutex_t locks[LOADER_LOCKS];
    uint64_t found = 0, matches = 0;
    for (uint64_t at = 0; at + sizeof locks <= state.st_size && at < 1 << 16; at += 8) {
        if (target_read(target, state.st_value + at, locks, sizeof locks) && is_recursive(locks) &&
            is_recursive(locks + 1) && is_recursive(locks + 2)) {
            found = state.st_value + at;
            matches++;
        }
    }
    return matches == 1 ? found : 0;
}

/* The tracker will run in every thread, so it is the strictest that has to be checked. */
static unsigned most_filters(pid_t pid)
{
    AUTO_FREE pid_list threads = {0};
    procfs_threads(pid, &threads, UINT32_MAX);
    unsigned most = 0;
    FOR_EACH(tid, threads) {
        unsigned filters = procfs_status(*tid).seccomp_filters;
        most = filters > most ? filters : most;
    }
    return most;
}

bool borrower_init(struct borrower *borrower, pid_t pid, const struct target *target,
                   struct error *error)
{
    size_t runner_size;
    machine_runner(&runner_size);
    *borrower = (struct borrower){.pid = pid,
                                  .target = target,
                                  .loader_lock = find_loader_lock(target),
                                  .runner = target_padding(target, PF_X),
                                  .outcome = target_padding(target, PF_W)};
    if (borrower->outcome.size > sizeof(struct plan_outcome))
        borrower->outcome.size = sizeof(struct plan_outcome);
    if (!borrower->loader_lock || borrower->runner.size < runner_size ||
        borrower->outcome.size < PLAN_LEAST_OUTCOME)
        return fail(error, "process %d has %s; start it under heaptrend run", pid,
                    borrower->loader_lock ? "no spare bytes in its libc or its program"
                                          : "a loader whose locks heaptrend cannot find");
    borrower->filters = most_filters(pid);
    borrower->safety = safety_new(target);
    borrower->began_ns = clock_ns(CLOCK_MONOTONIC);
    return true;
}

void borrower_release(struct borrower *borrower)
{
    safety_free(borrower->safety);
    intern_free(&borrower->states);
    free(borrower->is_unsafe.items);
    *borrower = (struct borrower){0};
}

static bool loader_is_idle(const struct borrower *borrower)
{
    pthread_mutex_t locks[LOADER_LOCKS];
    return target_read(borrower->target, borrower->loader_lock, locks, sizeof locks) &&
           !locks[0].__data.__lock && !locks[1].__data.__lock && !locks[2].__data.__lock;
}

/* SIGCHLD is blocked. Returns 0 if the thread has ended, and -1 if it does not stop. */
static int await_stop(pid_t tid)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        int status;
        pid_t stopped = waitpid(tid, &status, __WALL | WNOHANG);
        if (stopped)
            return stopped == tid && WIFSTOPPED(status) ? status : 0;
        if (sigtimedwait(&child, NULL, &(struct timespec){STOP_SECONDS, 0}) < 0 && errno == EAGAIN)
            return -1;
    }
}

/* The thread may have stopped for a signal first, which it must still get. */
static uintptr_t signal_of(int status)
{
    return status <= 0 || status >> 16 == PTRACE_EVENT_STOP ? 0 : (uintptr_t)WSTOPSIG(status);
}

static bool write_runner(const struct borrower *borrower)
{
    const struct target *target = borrower->target;
    Elf64_Sym debug = target_symbol(target, target_object(target, OBJECT_LOADER), "_r_debug");
    struct mending mending = {borrower->loader_lock + sizeof(pthread_mutex_t),
                              debug.st_value + offsetof(struct r_debug, r_state),
                              borrower->outcome.address};
    size_t size;
    const char *runner = machine_runner(&size);
    uint64_t address = borrower->runner.address;
    return debug.st_value && target_write(target, address, &mending, sizeof mending) &&
           target_write(target, address + sizeof mending, runner + sizeof mending,
                        size - sizeof mending);
}

static enum borrowing dispatch(struct borrower *borrower, const struct stop *stop,
                               const struct call_plan *plan, struct error *error)
{
    const struct target *target = borrower->target;
    if (!safety_allows(borrower->safety, stop) || !target_is_current(target))
        return BORROWING_NOT_YET;
    if (!filters_allow(borrower->pid, stop->tid, borrower->copying, error))
        return BORROWING_FAILED;
    if (!write_runner(borrower)) {
        error_set(error, "cannot write to the code of process %d: %s", borrower->pid,
                  strerror(errno));
        return BORROWING_FAILED;
    }
    return machine_send(target, stop->tid, borrower->runner.address, plan, &borrower->origin)
               ? BORROWING_DONE
               : BORROWING_NOT_YET;
}

/* False if it has not stopped after all. */
static bool read_stop(const struct borrower *borrower, pid_t tid, int status,
                      const struct seen_call *seen, struct stop *stop)
{
    if (status <= 0 || !machine_read_stop(tid, stop))
        return false;
    calls_mend(borrower->target, borrower->runner.address, seen, stop);
    return true;
}

/* Sets *is_unsafe if the thread was looked at, and its own state was what stood in the way. */
static enum borrowing try_thread(struct borrower *borrower, pid_t tid, struct seen_call *seen,
                                 const struct call_plan *plan, bool *is_unsafe, struct error *error)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) {
        /* A thread that is exiting cannot be traced either. */
        if (errno == ESRCH || !procfs_status(tid).anonymous_bytes)
            return BORROWING_NOT_YET;
        refusal_for_access(borrower->pid, tid, errno, error);
        return BORROWING_FAILED;
    }
    calls_interrupt(tid, seen);
    int status = await_stop(tid);
    if (status < 0) {
        error_set(error, "thread %d of process %d is stuck in the kernel; try again later", tid,
                  borrower->pid);
        return BORROWING_FAILED;
    }
    bool is_event = status >> 16 == PTRACE_EVENT_STOP;
    struct stop stop;
    enum borrowing result = BORROWING_NOT_YET;
    if (read_stop(borrower, tid, status, seen, &stop) && is_event && WSTOPSIG(status) == SIGTRAP &&
        loader_is_idle(borrower)) {
        result = dispatch(borrower, &stop, plan, error);
        *is_unsafe = result == BORROWING_NOT_YET && stop.interrupted;
    }
    ptrace(PTRACE_DETACH, tid, NULL, signal_of(status));
    return result;
}

static bool await_outcome(const struct borrower *borrower, struct call_plan *plan,
                          struct error *error)
{
    uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + PLAN_SECONDS * UINT64_C(1000000000), serial;
    struct padding place = borrower->outcome;
    while (target_read(borrower->target, place.address, &serial, sizeof serial)) {
        if (serial == plan->outcome.serial &&
            target_read(borrower->target, place.address, &plan->outcome, place.size))
            return true;
        if (clock_ns(CLOCK_MONOTONIC) > until_ns)
            return fail(error, "process %d did not finish loading the tracker in %d s",
                        borrower->pid, PLAN_SECONDS);
        nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
    }
    return fail(error, "process %d ended, or started another program, during the attach",
                borrower->pid);
}

/* False once the thread has left the runner by itself, as it does if heaptrend is slow. */
static bool is_away(const struct borrower *borrower, pid_t tid)
{
    AUTO_FREE char *state = procfs_read(tid, "syscall");
    const char *counter = strrchr(state ?: "", ' ');
    return !counter ||
           strtoull(counter, NULL, 16) - borrower->runner.address < borrower->runner.size;
}

static void fetch_thread(const struct borrower *borrower, pid_t tid)
{
    if (!is_away(borrower, tid) || ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0)
        return;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    int status = await_stop(tid);
    struct stop stop;
    /* Reading the stop keeps it from failing a call that the thread has gone back to. */
    if (read_stop(borrower, tid, status, &(struct seen_call){0}, &stop))
        machine_fetch(borrower->target, tid, borrower->runner.address, &borrower->origin);
    ptrace(PTRACE_DETACH, tid, NULL, signal_of(status));
}

static bool is_worth_stopping(const struct seen_call *seen, bool is_running, bool waiters_only)
{
    bool waits = seen->sort == CALL_WAIT || seen->sort == CALL_READ;
    return !seen->would_suffer &&
           (waits || (!waiters_only && (is_running || seen->sort == CALL_PLAIN)));
}

enum borrowing borrower_try(struct borrower *borrower, struct call_plan *plan, struct error *error)
{
    const struct object *libc = target_object(borrower->target, OBJECT_LIBC);
    plan->errno_function = target_symbol(borrower->target, libc, "__errno_location").st_value;
    Elf64_Sym cause = target_symbol(borrower->target, libc, "errno");
    Elf64_Sym message = target_symbol(borrower->target, libc, "__libc_dlerror_result");
    plan->dlerror_offset = cause.st_size && message.st_size ? message.st_value - cause.st_value : 0;
    plan->outcome_address = borrower->outcome.address;
    plan->outcome_size = borrower->outcome.size;
    plan->outcome.serial = clock_ns(CLOCK_MONOTONIC);
    bool waiters_only = plan->outcome.serial - borrower->began_ns < WAITERS_ONLY_NS;
    AUTO_FREE pid_list threads = {0};
    procfs_threads(borrower->pid, &threads, UINT32_MAX);
    FOR_EACH(tid, threads) {
        /* One that was found unsafe is spared for as long as it is in the same call. */
        AUTO_FREE char *state = procfs_read(*tid, "syscall");
        AUTO_FREE char *key = xasprintf("%d %s", *tid, state ?: "");
        bool is_running = !state || starts_with(state, "running");
        struct seen_call seen = calls_look(borrower->pid, *tid, state);
        if (!is_worth_stopping(&seen, is_running, waiters_only) || !loader_is_idle(borrower))
            continue;
        uint32_t number = intern_number(&borrower->states, key, strlen(key));
        EXTEND(borrower->is_unsafe, number + 1);
        if (borrower->is_unsafe.items[number] ||
            (borrower->filters && procfs_status(*tid).seccomp_filters < borrower->filters))
            continue;
        bool is_unsafe = false;
        enum borrowing result = try_thread(borrower, *tid, &seen, plan, &is_unsafe, error);
        if (result == BORROWING_DONE && !await_outcome(borrower, plan, error))
            return BORROWING_FAILED;
        if (result == BORROWING_DONE)
            fetch_thread(borrower, *tid);
        if (result != BORROWING_NOT_YET)
            return result;
        borrower->is_unsafe.items[number] = is_unsafe && !is_running;
    }
    return BORROWING_NOT_YET;
}
