/*
 * Notices a seccomp filter being installed, so that no child checks in from behind it; and a
 * process becoming a subreaper, so that it is not handed a scan's copy.
 */
#include <linux/seccomp.h>
#include <sys/syscall.h>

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
static COLD long install_filter(long number, long a, long b, long c, long d, long e)
{
    bool strict =
        number == SYS_seccomp ? (int)a == SECCOMP_SET_MODE_STRICT : (int)b == SECCOMP_MODE_STRICT;
    session_expect_filter();
    long result = NEXT(syscall)(number, a, b, c, d, e);
    if (result < 0)
        add_relaxed(&session_filters, -1);
    else if (strict)
        forsake();
    return result;
}

static COLD void note_subreaper(void)
{
    struct segment *segment = tracker_segment();
    if (segment)
        store_relaxed(&segment->adopts_orphans, 1);
}

EXPORT int wrap_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
int wrap_prctl(int option, long a, long b, long c, long d)
{
    if (option == PR_SET_SECCOMP)
        return (int)install_filter(SYS_prctl, option, a, b, c, d);
    if (option == PR_SET_CHILD_SUBREAPER && a)
        note_subreaper();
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
        return install_filter(number, a, b, c, d, e);
    return NEXT(syscall)(number, a, b, c, d, e, f);
}
