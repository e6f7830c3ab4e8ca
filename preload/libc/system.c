/*
 * The tracker's own system calls bind to these. Not every libc has them all, and libc's are where a
 * thread may be cancelled. Turning cancellation off for a while would not do: in a thread that an
 * attach took out of a sleep, turning it on again acts at once on a request that came in between.
 */
#include <fcntl.h>

#include "../base.h"

static long with_errno(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

/* The function takes the arguments a to e, and the kernel those that are listed. */
#define DEFINE_CALL(name, call, ...)                                                               \
    HIDDEN long own_##name(long a, long b, long c, long d, long e) __asm__(#name);                 \
    long own_##name(long a, long b, long c, long d, long e)                                        \
    {                                                                                              \
        const long given[] = {a, b, c, d, e}, with[COUNT_OF(given)] = {__VA_ARGS__};               \
        (void)given;                                                                               \
        return with_errno(                                                                         \
            raw_syscall(SYS_##call, with[0], with[1], with[2], with[3], with[4], 0));              \
    }

DEFINE_CALL(access, faccessat, AT_FDCWD, a, b)
DEFINE_CALL(close, close, a)
DEFINE_CALL(connect, connect, a, b, c)
DEFINE_CALL(fcntl, fcntl, a, b, c)
DEFINE_CALL(ftruncate, ftruncate, a, b)
DEFINE_CALL(geteuid, geteuid, 0)
DEFINE_CALL(getgid, getgid, 0)
DEFINE_CALL(getsockopt, getsockopt, a, b, c, d, e)
DEFINE_CALL(getuid, getuid, 0)
DEFINE_CALL(madvise, madvise, a, b, (int)c)
DEFINE_CALL(memfd_create, memfd_create, a, (int)b)
DEFINE_CALL(mlock2, mlock2, a, b, (int)c)
DEFINE_CALL(mprotect, mprotect, a, b, (int)c)
DEFINE_CALL(munlockall, munlockall, 0)
/* The tracker creates no file, so there is no mode. */
DEFINE_CALL(open, openat, AT_FDCWD, a, (int)b)
DEFINE_CALL(pread, pread64, a, b, c, d)
DEFINE_CALL(readlinkat, readlinkat, a, b, c, d)
DEFINE_CALL(sendmsg, sendmsg, a, b, (int)c)
DEFINE_CALL(socket, socket, a, b, c)
/* On both machines libc's struct is the kernel's. The headers of glibc before 2.33 call __xstat. */
DEFINE_CALL(stat, newfstatat, AT_FDCWD, a, b)
DEFINE_CALL(__xstat, newfstatat, AT_FDCWD, b, c)
