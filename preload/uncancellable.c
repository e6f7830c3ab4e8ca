/*
 * The tracker's own calls bind to these, since libc's are where a thread may be cancelled. Turning
 * cancellation off for a while would not do: in a thread that an attach took out of a sleep,
 * turning it on again acts at once on a request that came in between.
 */
#include <sys/socket.h>

#include "base.h"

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
