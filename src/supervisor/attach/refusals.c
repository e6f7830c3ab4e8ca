#include "supervisor/attach/refusals.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heaptrend/attach.h"
#include "supervisor/inspect.h"
#include "supervisor/procfs.h"
#include "supervisor/runtimes.h"
#include "views/names.h"

#define SCOPE_FILE "/proc/sys/kernel/yama/ptrace_scope"

static bool check_tracer(pid_t pid, const char *status, struct error *error)
{
    pid_t tracer = (pid_t)procfs_field(status, "TracerPid:");
    return !tracer ||
           fail(error, "process %d is being traced by process %d; detach that first", pid, tracer);
}

bool refusal_check_state(pid_t pid, struct error *error)
{
    AUTO_FREE char *status = procfs_read(pid, "status");
    if (!status)
        return fail(error, "there is no process %d", pid);
    pid_t group = (pid_t)procfs_field(status, "Tgid:");
    if (group != pid)
        return fail(error, "%d is a thread; attach to its process, %d", pid, group);
    if (pid == getpid())
        return fail(error, "process %d is this heaptrend", pid);
    if (!procfs_status(pid).alive)
        return fail(error, "process %d has ended", pid);
    /* Older kernels lack the field, and then only kthreadd is recognised here. */
    if (procfs_field(status, "Kthread:") || (pid == 2 && !procfs_field(status, "PPid:")))
        return fail(error, "process %d is a thread of the kernel", pid);
    if (contains(status, "\nState:\tT"))
        return fail(error, "process %d is stopped; continue it first, with kill -CONT %d", pid,
                    pid);
    if (contains(status, "\nx86_Thread_features:\tshstk"))
        return fail(error, "process %d has a shadow stack; start it under heaptrend run", pid);
    return check_tracer(pid, status, error);
}

static enum blind blindness_of(const struct target *target)
{
    AUTO_FREE char *program = xasprintf("/proc/%d/exe", target->pid);
    enum blind blind = inspect_program(program);
    /* A loader that is run as a program looks static. Setuid only matters to LD_PRELOAD. */
    bool is_harmless = blind == BLIND_STATIC ? target_object(target, OBJECT_LOADER) != NULL
                                             : blind == BLIND_SETUID || runtimes_may_lift(blind);
    return is_harmless ? BLIND_NOT : blind;
}

bool refusal_for_blindness(pid_t pid, enum blind blind, const char *detail, struct error *error)
{
    AUTO_FREE char *aside = detail ? xasprintf(" (%s)", detail) : NULL;
    AUTO_FREE char *safe = safe_text(aside ?: "", false);
    return fail(error, "process %d %s%s; to track it, %s", pid, name_blindness(blind)->cause, safe,
                name_blindness(blind)->cure);
}

bool refusal_check_program(pid_t pid, const struct target *target, struct error *error)
{
    enum blind blind = blindness_of(target);
    if (blind)
        return refusal_for_blindness(pid, blind, NULL, error);
    const struct object *libc = target_object(target, OBJECT_LIBC);
    const struct object *loader = target_object(target, OBJECT_LOADER);
    const struct object *tracker = target_object(target, OBJECT_TRACKER);
    if (loader && !target_symbol(target, loader, "_dl_find_object").st_value && libc &&
        !target_symbol(target, libc, "_dl_find_object").st_value &&
        target_symbol(target, libc, "malloc").st_value)
        return fail(
            error, "process %d runs on a glibc older than 2.35; start it under heaptrend run", pid);
    FOR_EACH(object, target->objects)
        if (target_symbol(target, object, "_dl_debug_addr").st_value)
            return fail(error, "process %d runs on musl; start it under heaptrend run", pid);
    if (tracker && !target_symbol(target, tracker, ATTACH_FUNCTION).st_value)
        return fail(error, "process %d holds the tracker of another heaptrend release; restart it",
                    pid);
    FOR_EACH(object, target->objects)
        if (object->role == OBJECT_LIBC && object != libc)
            return fail(error, "process %d has loaded libc twice; start it under heaptrend run",
                        pid);
    return true;
}

static bool may_trace_anybody(void)
{
    AUTO_FREE char *status = procfs_read(getpid(), "status");
    const char *line = strstr(status ?: "", "\nCapEff:");
    return line && strtoull(line + strlen("\nCapEff:"), NULL, 16) >> CAP_SYS_PTRACE & 1;
}

void refusal_for_access(pid_t pid, pid_t tid, int cause, struct error *error)
{
    AUTO_FREE char *status = procfs_read(tid, "status");
    AUTO_FREE char *scope_text = read_file(SCOPE_FILE, 64, NULL);
    AUTO_FREE char *memory = xasprintf("/proc/%d/mem", tid);
    uint64_t scope = procfs_field(scope_text, "");
    uid_t owner = (uid_t)procfs_field(status, "Uid:");
    const char *cure = geteuid() ? "attach as root" : "give heaptrend CAP_SYS_PTRACE";
    bool is_denied = cause == EPERM || cause == EACCES, lacks_right = !may_trace_anybody();
    struct stat file;
    if (!status)
        error_set(error, "process %d has ended", pid);
    else if (!check_tracer(pid, status, error))
        return;
    else if (is_denied && scope >= 3)
        error_set(error, "kernel.yama.ptrace_scope is 3, which forbids any attach until the next "
                         "boot; start the program under heaptrend run");
    else if (is_denied && lacks_right && owner != geteuid())
        error_set(error, "process %d belongs to user %u; %s", pid, owner, cure);
    else if (is_denied && lacks_right && stat(memory, &file) == 0 && file.st_uid != owner)
        error_set(error, "process %d has changed its user, or made itself undumpable; %s", pid,
                  cure);
    else if (is_denied && lacks_right && scope)
        error_set(error,
                  "kernel.yama.ptrace_scope is %u, which forbids attaching to process %d; %s, or "
                  "set it to 0 with sysctl",
                  (unsigned)scope, pid, cure);
    else if (is_denied && lacks_right)
        error_set(error, "process %d has rights that heaptrend lacks; %s", pid, cure);
    else
        error_set(error, "cannot trace process %d: %s%s", pid, strerror(cause),
                  is_denied ? "; look for a seccomp, AppArmor or SELinux rule against ptrace" : "");
}
