#include "scan/copy.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <unistd.h>

enum {
    CLONED = SIGTRAP | PTRACE_EVENT_CLONE << 8,
    /* What the runner puts below a thread's stack pointer, and more. */
    STACK_ROOM = 4096,
    LOOK_NS = 20000,
    /* From Linux 5.13. */
    GET_RSEQ_CONFIGURATION = 0x420f,
};

bool copier_init(struct copier *copier, const struct target *target, uint64_t make_copy,
                 struct error *error)
{
    *copier = (struct copier){target, make_copy, target_padding(target, PF_X),
                              target_padding(target, PF_W)};
    size_t size, skipped = sizeof(struct mending);
    const char *runner = machine_runner(&size);
    if (copier->runner.size < size || copier->outcome.size < PLAN_LEAST_OUTCOME)
        return fail(error, "it has no spare bytes in its libc or its program");
    /* An attach has put the same code there, behind addresses that its fork handlers still use. */
    return target_write(target, copier->runner.address + skipped, runner + skipped,
                        size - skipped) ||
           fail(error, "heaptrend may not write to its code");
}

/* The kernel would not restart such a sequence if the thread were put back in the middle of it. */
static bool may_be_in_restartable_sequence(const struct target *target, pid_t tid)
{
    enum { SEQUENCE_OFFSET = 8 };
    struct {
        uint64_t area, rest[2];
    } setup = {0};
    uint64_t sequence = 0;
    return ptrace((int)GET_RSEQ_CONFIGURATION, tid, sizeof setup, &setup) < 0 ||
           (setup.area &&
            (!target_read(target, setup.area + SEQUENCE_OFFSET, &sequence, sizeof sequence) ||
             sequence));
}

/* Below the stack of a fiber or of a signal handler lies somebody's data. */
static bool has_room_on_own_stack(const struct mappings *mappings, const struct stop *stop)
{
    uint64_t at = stop->registers[MACHINE_DWARF_SP];
    FOR_EACH(mapping, mappings->all)
        if (at >= mapping->start + STACK_ROOM && at < mapping->end)
            return equals(mapping->path, "[stack]") ||
                   (stop->thread_pointer > at && stop->thread_pointer < mapping->end &&
                    mapping > mappings->all.items && !mapping[-1].accessible);
    return false;
}

/* The first child in a new pid namespace is its init, and an orphan there goes to that. */
static bool forks_into_our_namespace(pid_t tid)
{
    AUTO_FREE char *theirs = procfs_link(tid, "ns/pid_for_children");
    AUTO_FREE char *ours = procfs_link(getpid(), "ns/pid");
    return ours ? theirs && equals(ours, theirs) : !theirs;
}

static struct paused_thread *choose_thread(const struct copier *copier, const struct pause *pause,
                                           const struct mappings *mappings)
{
    FOR_EACH(thread, pause->threads)
        if (pause_is_plain(thread->status) && has_room_on_own_stack(mappings, &thread->stop) &&
            (thread->stop.interrupted ||
             !may_be_in_restartable_sequence(copier->target, thread->tid)))
            return thread;
    return NULL;
}

static pid_t cloned_pid(pid_t tid)
{
    unsigned long pid = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &pid);
    return (pid_t)pid;
}

/* Sees the go-between through to its end, and returns the copy or 0. */
static pid_t follow_go_between(pid_t pid)
{
    pid_t copy = 0;
    for (int status; (status = pause_await(pid)) != PAUSE_GONE;) {
        copy = status == CLONED ? cloned_pid(pid) : copy;
        ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
        ptrace(PTRACE_CONT, pid, NULL, NULL);
    }
    return copy;
}

/* If anything else stops the thread it is left there, and finishes by itself once it is let go. */
static pid_t follow_plan(const struct copier *copier, const struct pause *pause,
                         struct paused_thread *thread, const struct origin *origin)
{
    pid_t tid = thread->tid, copy = 0;
    ptrace(PTRACE_CONT, tid, NULL, NULL);
    for (uint64_t serial = 0;
         target_read(copier->target, copier->outcome.address, &serial, sizeof serial) &&
         serial != origin->serial;) {
        int status = pause_look(tid);
        if (status == CLONED) {
            pid_t go_between = cloned_pid(tid);
            ptrace(PTRACE_CONT, tid, NULL, NULL);
            copy = follow_go_between(go_between);
        } else if (status == PAUSE_RUNNING) {
            nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
        } else {
            thread->status = status;
            return copy;
        }
    }
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    bool waits = thread->waits;
    pause_note(pause, thread, pause_await(tid));
    if (thread->status > 0 && machine_fetch(copier->target, tid, copier->runner.address, origin))
        thread->waits = waits;
    return copy;
}

enum pausing copier_copy(const struct copier *copier, struct pause *pause,
                         const struct mappings *mappings, pid_t *copy, struct error *error)
{
    const struct target *target = copier->target;
    struct paused_thread *thread = choose_thread(copier, pause, mappings);
    if (!thread) {
        error_set(error, "none of its threads could be borrowed");
        return PAUSING_NOT_NOW;
    }
    struct call_plan plan = {
        .errno_function =
            target_symbol(target, target_object(target, OBJECT_LIBC), "__errno_location").st_value,
        .outcome_address = copier->outcome.address,
        .outcome_size = PLAN_LEAST_OUTCOME,
        .outcome.serial = clock_ns(CLOCK_MONOTONIC)};
    PLAN_CALL(&plan, VALUE_RESULT, NUMBER(copier->make_copy));
    struct origin origin;
    *copy = 0;
    if (plan.errno_function && target_is_current(target) && forks_into_our_namespace(thread->tid) &&
        ptrace(PTRACE_SETOPTIONS, thread->tid, NULL, PTRACE_O_TRACECLONE) == 0 &&
        machine_send(target, thread->tid, copier->runner.address, &plan, &origin))
        *copy = follow_plan(copier, pause, thread, &origin);
    if (*copy)
        return PAUSING_DONE;
    error_set(error, "it could not fork a copy that it would not see");
    return PAUSING_REFUSED;
}
