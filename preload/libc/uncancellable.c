/*
 * The tracker's own calls bind to these, since libc's are where a thread may be cancelled. Turning
 * cancellation off for a while would not do: in a thread that an attach took out of a sleep,
 * turning it on again acts at once on a request that came in between.
 */
#include <fcntl.h>
#include <sys/socket.h>

#include "../base.h"

static long with_errno(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

HIDDEN int own_close(int file) __asm__("close");
int own_close(int file)
{
    return (int)with_errno(raw_syscall(SYS_close, file, 0, 0, 0, 0, 0));
}

HIDDEN int own_connect(int file, const struct sockaddr *address, socklen_t size) __asm__("connect");
int own_connect(int file, const struct sockaddr *address, socklen_t size)
{
    return (int)with_errno(raw_syscall(SYS_connect, file, (long)address, size, 0, 0, 0));
}

HIDDEN ssize_t own_sendmsg(int file, const struct msghdr *message, int flags) __asm__("sendmsg");
ssize_t own_sendmsg(int file, const struct msghdr *message, int flags)
{
    return with_errno(raw_syscall(SYS_sendmsg, file, (long)message, flags, 0, 0, 0));
}

/* The tracker creates no file, so there is no mode. */
HIDDEN int own_open(const char *path, int flags) __asm__("open");
int own_open(const char *path, int flags)
{
    return (int)with_errno(raw_syscall(SYS_openat, AT_FDCWD, (long)path, flags, 0, 0, 0));
}

HIDDEN ssize_t own_pread(int file, void *into, size_t size, off_t offset) __asm__("pread");
ssize_t own_pread(int file, void *into, size_t size, off_t offset)
{
    return with_errno(raw_syscall(SYS_pread64, file, (long)into, (long)size, offset, 0, 0));
}
