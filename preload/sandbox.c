/*
 * Notices a seccomp filter being installed, so that no child checks in from behind it; a process
 * becoming a subreaper, so that it is not handed a scan's copy; and one that names who may trace
 * it, so that a scan does not undo that.
 */
#include "sandbox.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "environment.h"
#include "libc/standalone.h"
#include "next.h"
#include "session.h"
#include "tracker.h"

/* In strict mode even the clock is forbidden. */
static void forsake(void)
{
    forks_ignore();
    struct segment *segment = tracker_segment();
    if (segment)
        atomic_fetch_or(&segment->blind, SEGMENT_BLIND_KERNEL);
    tracker_stop();
}

/* The filter counts from before the call, because another thread may fork at any moment. */
static COLD long install_filter(bool by_prctl, long number, long a, long b, long c, long d, long e)
{
    bool strict =
        number == SYS_seccomp ? (int)a == SECCOMP_SET_MODE_STRICT : (int)b == SECCOMP_MODE_STRICT;
    session_expect_filter();
    /* Its calls of exec are not wrapped, and the filter may kill a child that checks in. */
    if (standalone_is_in_use())
        environment_disarm();
    /* A static program may have only the one that it calls. */
    long result = by_prctl ? NEXT(prctl)((int)a, b, c, d, e) : NEXT(syscall)(number, a, b, c, d, e);
    if (result < 0)
        add_relaxed(&session_filters, -1);
    else if (strict)
        forsake();
    return result;
}

static _Atomic bool names_own_tracer;

static COLD void note_option(int option, long value)
{
    struct segment *segment = option == PR_SET_CHILD_SUBREAPER && value ? tracker_segment() : NULL;
    if (segment)
        store_relaxed(&segment->adopts_orphans, 1);
    if (option == PR_SET_PTRACER)
        store_relaxed(&names_own_tracer, value != 0);
}

/* The kernel keeps one such name for a process, and forgets it when the scanner ends. */
void sandbox_admit_scanner(struct segment *segment)
{
    int32_t scanner = load_relaxed(&segment->scanner);
    if (!scanner)
        return;
    if (scanner > 0 && !load_relaxed(&names_own_tracer))
        raw_syscall(SYS_prctl, PR_SET_PTRACER, scanner, 0, 0, 0, 0);
    atomic_compare_exchange_strong(&segment->scanner, &scanner, 0);
}

EXPORT int wrap_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
int wrap_prctl(int option, long a, long b, long c, long d)
{
    if (option == PR_SET_SECCOMP)
        return (int)install_filter(true, SYS_prctl, option, a, b, c, d);
    note_option(option, a);
    return NEXT(prctl)(option, a, b, c, d);
}

/*
 * On both machines a variadic call passes integers as any other does. Naming them all makes the
 * last line a jump, which it must be: a clone may return on another stack.
 */
EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e,
                         long f) __asm__("syscall");
long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (unlikely((number == SYS_seccomp && (unsigned)a <= SECCOMP_SET_MODE_FILTER) ||
                 (number == SYS_prctl && (int)a == PR_SET_SECCOMP)))
        return install_filter(false, number, a, b, c, d, e);
    if (unlikely(number == SYS_prctl))
        note_option((int)a, b);
    return NEXT(syscall)(number, a, b, c, d, e, f);
}
