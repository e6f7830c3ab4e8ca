/*
 * A signal handler may never return, and a thread may be cancelled at any instruction. So whatever
 * must not be left half done is done with signals blocked, cancellation's own among them.
 */
#pragma once

#include <signal.h>

#include "base.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* No mask has SIGKILL in it. */
#define SIGNALS_UNCHANGED SIGNAL_BIT(SIGKILL)

/* Returns the mask as it was. A fault that is blocked kills, so those stay open. */
static inline uint64_t signals_block(void)
{
    static const uint64_t blocked =
        ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
          SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS));
    uint64_t before = SIGNALS_UNCHANGED;
    raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, (long)&blocked, (long)&before, sizeof before, 0, 0);
    return before;
}

static inline void signals_restore(const uint64_t *before)
{
    if (*before != SIGNALS_UNCHANGED)
        raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)before, 0, sizeof *before, 0, 0);
}

/* To the end of the scope. It costs two system calls. */
#define UNINTERRUPTED                                                                              \
    __attribute__((cleanup(signals_restore), unused)) uint64_t signals_before = signals_block()

static inline void errno_restore(const int *saved)
{
    errno = *saved;
}

/* The same around calls that may fail, of which the program must notice nothing. */
#define UNNOTICED                                                                                  \
    UNINTERRUPTED;                                                                                 \
    __attribute__((cleanup(errno_restore), unused)) int saved_errno = errno
