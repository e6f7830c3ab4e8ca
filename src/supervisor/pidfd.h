/* Descriptors that stand for processes. glibc wraps these calls only from 2.36. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int pidfd_for(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static inline bool pidfd_kill(int pidfd)
{
    return syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) == 0;
}

/* How a process ended that somebody else has reaped. Linux tells from 6.15, by PIDFD_GET_INFO. */
static inline bool pidfd_wait_status(int pidfd, int *wait_status)
{
    enum { INFO_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t wait_status;
    } info = {INFO_EXIT};
    bool known = ioctl(pidfd, _IOWR(0xff, 11, info), &info) == 0 && (info.mask & INFO_EXIT);
    *wait_status = info.wait_status;
    return known;
}
