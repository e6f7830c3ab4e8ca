#include "supervisor/attach/inject.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "heaptrend/segment.h"
#include "supervisor/attach/borrow.h"
#include "supervisor/attach/refusals.h"
#include "supervisor/attach/rewrite.h"
#include "supervisor/linked/plans.h"
#include "supervisor/procfs.h"
#include "supervisor/remote.h"
#include "supervisor/segments.h"

enum { PATIENCE_SECONDS = 5, FIRST_REST_NS = 100000, LONGEST_REST_NS = 5000000 };

#define MAX_LIBRARY_BYTES ((size_t)64 << 20)

struct injection {
    pid_t pid;
    const char *library;
    const struct listener *listener;
    struct target target;
    struct borrower borrower;
    uint64_t buffer; /* where the process holds a copy of the library, or 0 */
    size_t buffer_size;
    enum attach_result need; /* the tracker's last answer */
    struct plans plans;
};

static void injection_release(struct injection *injection)
{
    borrower_release(&injection->borrower);
    target_release(&injection->target);
}

static void injection_end(struct injection *injection)
{
    injection_release(injection);
    plans_release(&injection->plans);
}

static struct operand in_libc(const struct injection *injection, const char *name)
{
    const struct target *target = &injection->target;
    return NUMBER(target_symbol(target, target_object(target, OBJECT_LIBC), name).st_value);
}

static bool sees_library(const struct injection *injection)
{
    AUTO_FREE char *inside =
        xasprintf("/proc/%d/root%s", injection->target.pid, injection->library);
    struct stat ours, theirs;
    /* The loader would take a $ for the start of a variable. */
    return strlen(injection->library) < sizeof((struct call_plan *)0)->path &&
           !strchr(injection->library, '$') && stat(injection->library, &ours) == 0 &&
           stat(inside, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

/* Without a plan, no thread is known to be clear of an allocator that the program exports. */
static bool find_plan(struct injection *injection, struct error *error)
{
    struct target *target = &injection->target;
    const struct object *program = target_program(target);
    AUTO_CLOSE int file = procfs_open(target->pid, "exe");
    const struct linked_outcome *planned = plans_find(&injection->plans, file);
    target->plan = program && !planned->plan.blind ? &planned->plan : NULL;
    bool is_needed = injection->need == ATTACH_NEEDS_PLAN ||
                     injection->need == ATTACH_NEEDS_PATCHES ||
                     (program && program->role == OBJECT_ALLOCATOR);
    return target->plan || !is_needed ||
           refusal_for_blindness(
               injection->pid, segment_blindness(planned->plan.blind) ?: BLIND_OWN_ALLOCATOR,
               *planned->trouble.message ? planned->trouble.message : NULL, error);
}

/* The process may only just have started, or may go on to another program. */
static enum borrowing survey(struct injection *injection, struct error *error)
{
    if (injection->borrower.safety && target_is_current(&injection->target))
        return BORROWING_DONE;
    /* What the tracker needed was for the program that has gone. */
    if (injection->borrower.safety)
        injection->need = ATTACH_NOT_CALLED;
    injection_release(injection);
    pid_t pid = injection->pid, tid = procfs_living_thread(pid);
    if (!target_open(&injection->target, tid)) {
        refusal_for_access(pid, tid, errno, error);
        return BORROWING_FAILED;
    }
    if (!refusal_check_program(pid, &injection->target, error))
        return BORROWING_FAILED;
    if (!in_libc(injection, "dlopen").word)
        return BORROWING_NOT_YET;
    if (!find_plan(injection, error) ||
        !borrower_init(&injection->borrower, pid, &injection->target, error))
        return BORROWING_FAILED;
    injection->borrower.copying = !sees_library(injection);
    injection->buffer = 0;
    return BORROWING_DONE;
}

/* If heaptrend is killed now, the process is left with a few unused pages, and no descriptor. */
static enum borrowing place_copy(struct injection *injection, struct error *error)
{
    AUTO_FREE char *proc = xasprintf("/proc/%d/root/proc/self", injection->target.pid);
    struct stat status;
    if (lstat(proc, &status) != 0) {
        error_set(error,
                  "process %d cannot read %s, and has no /proc for a copy; mount either one "
                  "in its root",
                  injection->pid, injection->library);
        return BORROWING_FAILED;
    }
    AUTO_FREE char *bytes =
        read_file(injection->library, MAX_LIBRARY_BYTES, &injection->buffer_size);
    if (!bytes) {
        error_set(error, "cannot read %s: %s", injection->library, strerror(errno));
        return BORROWING_FAILED;
    }
    struct call_plan plan = {0};
    PLAN_CALL(&plan, VALUE_RESULT, in_libc(injection, "mmap"), NUMBER(0),
              NUMBER(injection->buffer_size), NUMBER(PROT_READ | PROT_WRITE),
              NUMBER(MAP_PRIVATE | MAP_ANONYMOUS), NUMBER(-1));
    enum borrowing result = borrower_try(&injection->borrower, &plan, error);
    injection->buffer = plan.outcome.values[VALUE_RESULT];
    if (result != BORROWING_DONE ||
        target_write(&injection->target, injection->buffer, bytes, injection->buffer_size))
        return result;
    error_set(error, "process %d has no memory left for the tracker", injection->pid);
    return BORROWING_FAILED;
}

/* These go through syscall, since libc's write and close are where a thread may be cancelled. */
static void plan_copy(const struct injection *injection, struct call_plan *plan)
{
    struct operand call = in_libc(injection, "syscall"), buffer = NUMBER(injection->buffer);
    struct operand size = NUMBER(injection->buffer_size);
    PLAN_CALL(plan, VALUE_FILE, call, NUMBER(SYS_memfd_create),
              plan_add_text(plan, "libheaptrend.so"), NUMBER(MFD_CLOEXEC));
    PLAN_CALL(plan, VALUE_UNUSED, call, NUMBER(SYS_write), VALUE(VALUE_FILE), buffer, size);
    PLAN_CALL(plan, VALUE_UNUSED, call, NUMBER(SYS_munmap), buffer, size);
    /* The loader remembers the name, so it is spelled as the program would never spell its own. */
    PLAN_CALL(plan, VALUE_UNUSED, in_libc(injection, "snprintf"), ADDRESS(path),
              NUMBER(sizeof plan->path), plan_add_text(plan, "/proc/thread-self/fd/./%d"),
              VALUE(VALUE_FILE));
    if (strlen(injection->library) < sizeof plan->request.library)
        snprintf(plan->request.library, sizeof plan->request.library, "%s", injection->library);
}

/* Registering the handlers waits for a fork that is under way, and later ones wait for dlopen. */
static void plan_open(const struct injection *injection, struct call_plan *plan)
{
    struct fork_handlers handlers = machine_fork_handlers(injection->borrower.runner.address);
    struct operand print = in_libc(injection, "snprintf");
    struct operand sign = NUMBER(injection->borrower.outcome.address);
    struct operand loading = plan_add_text(plan, MACHINE_LOADING);
    PLAN_CALL(plan, VALUE_UNUSED, print, sign, NUMBER(sizeof MACHINE_LOADING), loading);
    PLAN_CALL(plan, VALUE_UNUSED, in_libc(injection, "__register_atfork"), NUMBER(handlers.before),
              NUMBER(0), NUMBER(handlers.in_child));
    PLAN_CALL(plan, VALUE_HANDLE, in_libc(injection, "dlopen"), ADDRESS(path), NUMBER(RTLD_NOW));
    PLAN_CALL(plan, VALUE_UNUSED, print, sign, NUMBER(1), loading);
}

static void plan_load(const struct injection *injection, struct call_plan *plan)
{
    if (injection->borrower.copying)
        plan_copy(injection, plan);
    else
        snprintf(plan->path, sizeof plan->path, "%s", injection->library);
    plan_open(injection, plan);
    PLAN_CALL(plan, VALUE_MESSAGE, in_libc(injection, "dlerror"));
    PLAN_CALL(plan, VALUE_UNUSED, in_libc(injection, "snprintf"), ADDRESS(outcome.message),
              NUMBER(sizeof plan->outcome.message), plan_add_text(plan, "%s"),
              VALUE(VALUE_MESSAGE));
    if (injection->borrower.copying)
        PLAN_CALL(plan, VALUE_UNUSED, in_libc(injection, "syscall"), NUMBER(SYS_close),
                  VALUE(VALUE_FILE));
    PLAN_CALL(plan, VALUE_FUNCTION, in_libc(injection, "dlsym"), VALUE(VALUE_HANDLE),
              plan_add_text(plan, ATTACH_FUNCTION));
}

/*
 * The loader's lock is taken first, and only if it is free. So dlopen cannot wait for a thread that
 * waits for this one, and no library is being relocated while the tracker changes its references.
 */
static void plan_start(const struct injection *injection, uint64_t function, struct call_plan *plan)
{
    struct operand lock = NUMBER(injection->borrower.loader_lock);
    plan->request.segment_bytes = sizeof(struct segment);
    memcpy(plan->request.channel, injection->listener->name, sizeof plan->request.channel);
    memcpy(plan->request.token, injection->listener->token, sizeof plan->request.token);
    PLAN_CALL(plan, VALUE_LOCK_BUSY, in_libc(injection, "pthread_mutex_trylock"), lock)->is_gate =
        true;
    plan->outcome.values[VALUE_FUNCTION] = function;
    if (!function)
        plan_load(injection, plan);
    PLAN_CALL(plan, VALUE_RESULT, VALUE(VALUE_FUNCTION), ADDRESS(request));
    PLAN_CALL(plan, VALUE_UNUSED, in_libc(injection, "pthread_mutex_unlock"), lock);
}

static enum borrowing conclude(struct injection *injection, struct plan_outcome *outcome,
                               struct error *error)
{
    static const char *const causes[] = {
        [ATTACH_NOT_CALLED] = "has no memory left for the tracker",
        [ATTACH_OTHER_RELEASE] = "holds the tracker of another heaptrend release; restart it",
        [ATTACH_TRACKED_ALREADY] = "is tracked already; see it with heaptrend top",
        [ATTACH_UNWRITABLE] = "does not let its calls to malloc be redirected; start it under "
                              "heaptrend run",
        [ATTACH_NO_CHECK_IN] =
            "could not share its samples; it needs two free descriptors, 15 MB of "
            "address space and file size, and heaptrend in reach of its network "
            "namespace",
    };
    uint64_t result = outcome->values[VALUE_RESULT];
    if ((int)outcome->values[VALUE_LOCK_BUSY])
        return BORROWING_NOT_YET;
    injection->buffer = 0;
    if (result == ATTACH_DONE)
        return BORROWING_DONE;
    if (result == ATTACH_TRY_AGAIN || result == ATTACH_NEEDS_PLAN ||
        result == ATTACH_NEEDS_PATCHES) {
        injection->need = (enum attach_result)result;
        /* The tracker may be one more object to keep clear of by now. */
        injection_release(injection);
        return BORROWING_NOT_YET;
    }
    /* Its user may not be allowed into the library's folder. */
    if (outcome->values[VALUE_MESSAGE] && !injection->borrower.copying) {
        injection->borrower.copying = true;
        return BORROWING_NOT_YET;
    }
    outcome->message[sizeof outcome->message - 1] = '\0';
    if (outcome->values[VALUE_MESSAGE])
        error_set(error, "process %d cannot load the tracker: %s", injection->pid,
                  outcome->message);
    else
        error_set(error, "process %d %s", injection->pid,
                  causes[result < COUNT_OF(causes) ? result : ATTACH_OTHER_RELEASE]);
    return BORROWING_FAILED;
}

static enum borrowing attempt(struct injection *injection, struct error *error)
{
    enum borrowing result = survey(injection, error);
    if (result != BORROWING_DONE)
        return result;
    const struct target *target = &injection->target;
    if (injection->need == ATTACH_NEEDS_PLAN && !rewrite_hand_over(target, injection->pid, error))
        return BORROWING_FAILED;
    if (injection->need == ATTACH_NEEDS_PATCHES &&
        (result = rewrite_code(&injection->borrower, error)) != BORROWING_DONE)
        return result;
    injection->need = ATTACH_NOT_CALLED;
    uint64_t function =
        target_symbol(target, target_object(target, OBJECT_TRACKER), ATTACH_FUNCTION).st_value;
    if (!function && injection->borrower.copying && !injection->buffer &&
        (result = place_copy(injection, error)) != BORROWING_DONE)
        return result;
    struct call_plan plan = {0};
    plan_start(injection, function, &plan);
    result = borrower_try(&injection->borrower, &plan, error);
    return result == BORROWING_DONE ? conclude(injection, &plan.outcome, error) : result;
}

static bool is_interrupted(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

bool inject_tracker(pid_t pid, const char *library, struct listener *listener, struct error *error)
{
    if (!machine_is_supported(error) || !refusal_check_state(pid, error))
        return false;
    pid_t supervisor = remote_supervisor(pid);
    if (supervisor)
        return fail(error,
                    "process %d is tracked already, by process %d; see it with heaptrend top %d",
                    pid, supervisor, pid);
    listener_reach(listener, pid);
    __attribute__((cleanup(injection_end))) struct injection injection = {pid, library, listener};
    uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_SECONDS * UINT64_C(1000000000);
    for (long rest_ns = FIRST_REST_NS; clock_ns(CLOCK_MONOTONIC) < until_ns;
         rest_ns += rest_ns < LONGEST_REST_NS ? rest_ns / 16 : 0) {
        enum borrowing result = attempt(&injection, error);
        if (result == BORROWING_DONE)
            return true;
        /* A process that is exiting fails in many ways, none of which is the cause. */
        if (!procfs_status(procfs_living_thread(pid)).anonymous_bytes &&
            (result == BORROWING_FAILED || !procfs_status(pid).alive))
            return fail(error, "process %d has ended", pid);
        if (result == BORROWING_FAILED)
            return false;
        if (is_interrupted())
            return fail(error, "interrupted before the attach; process %d runs on as before", pid);
        nanosleep(&(struct timespec){.tv_nsec = rest_ns}, NULL);
    }
    return refusal_check_state(pid, error) &&
           fail(error,
                "no thread of process %d came to a safe point in %d s, clear of the allocator, the "
                "loader and signal handlers; it runs on as before, so try again",
                pid, PATIENCE_SECONDS);
}
