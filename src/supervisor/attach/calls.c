#include "supervisor/attach/calls.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

#include "supervisor/pidfd.h"
#include "supervisor/procfs.h"

enum {
    NS_PER_MS = 1000000,
    NS_PER_SECOND = 1000000000,
    /* A timeout that starts over this soon is no later than a pause would make it. */
    JUST_BEGUN_NS = 5 * NS_PER_MS,
    /* NTP may slow CLOCK_MONOTONIC against the scheduler's clock by one part in this many. */
    CLOCK_DRIFT_PARTS = 2000,
    /* No call moves more, so one that has moved this much was not interrupted. */
    MOST_TRANSFER_BYTES = 0x7ffff000,
    NO_ARGUMENT = -1,
};

/* The waits whose timeout counts from their start, and of which the kernel keeps no note. */
static const struct timed_wait {
    long number;
    int timeout_at;
    bool in_ms; /* or else it points to a timespec */
} timed_waits[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, 3, true},
#endif
    {SYS_epoll_pwait, 3, true}, {SYS_epoll_pwait2, 3}, {SYS_rt_sigtimedwait, 2},
    {SYS_semtimedop, 3},        {SYS_io_getevents, 4},
};

/* NULL if it is no such call, or waits without a timeout. */
static const struct timed_wait *timed_wait_of(const struct system_call *call)
{
    for (const struct timed_wait *wait = timed_waits; wait < timed_waits + COUNT_OF(timed_waits);
         wait++) {
        uint64_t timeout = call->arguments[wait->timeout_at];
        if (wait->number == call->number && (wait->in_ms ? (int)timeout >= 0 : timeout != 0))
            return wait;
    }
    return NULL;
}

static const char *scheduler_field(const char *text, const char *label)
{
    const char *line = strstr(text ?: "", label), *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 : "";
}

static uint64_t sleeps_in(const char *scheduling)
{
    return strtoull(scheduler_field(scheduling, "\nnr_voluntary_switches "), NULL, 10);
}

/* By the clock of the processor that it ran on. The file has milliseconds, to six places. */
static uint64_t last_run_ns(const char *scheduling)
{
    char *rest;
    uint64_t ms = strtoull(scheduler_field(scheduling, "\nse.exec_start "), &rest, 10);
    return *rest == '.' ? ms * NS_PER_MS + strtoull(rest + 1, NULL, 10) : 0;
}

static long processor_of(pid_t tid)
{
    enum { NAME_FIELD = 2, PROCESSOR_FIELD = 39 };
    AUTO_FREE char *stat = procfs_read(tid, "stat");
    const char *at = strrchr(stat ?: "", ')');
    for (int field = NAME_FIELD; at && field < PROCESSOR_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : -1;
}

/* Each processor's clock leaves out the time that interrupts and a hypervisor took from it. */
static uint64_t scheduler_clock_ns(long processor)
{
    cpu_set_t allowed, only = {0};
    if (processor < 0 || processor >= CPU_SETSIZE ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 0;
    CPU_SET(processor, &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0)
        return 0;
    /* Reading this clock brings the caller's own entry up to date. */
    clock_ns(CLOCK_THREAD_CPUTIME_ID);
    AUTO_FREE char *scheduling = procfs_read(gettid(), "sched");
    sched_setaffinity(0, sizeof allowed, &allowed);
    return last_run_ns(scheduling);
}

/* A sleeping thread's wait began no later than it last ran. `began_ns` stays 0 if that is unknown.
 */
static void find_beginning(pid_t tid, struct seen_call *seen)
{
    AUTO_FREE char *scheduling = procfs_read(tid, "sched");
    uint64_t then_ns = last_run_ns(scheduling);
    uint64_t now_ns = then_ns ? scheduler_clock_ns(processor_of(tid)) : 0;
    if (!now_ns)
        return;
    uint64_t slept_ns = now_ns > then_ns ? now_ns - then_ns : 0;
    seen->began_ns = clock_ns(CLOCK_MONOTONIC) - (slept_ns - slept_ns / CLOCK_DRIFT_PARTS);
    seen->sleeps = sleeps_in(scheduling);
}

static char *descriptor_link(pid_t tid, uint64_t descriptor)
{
    AUTO_FREE char *name = xasprintf("fd/%d", (int)descriptor);
    return procfs_link(tid, name) ?: xstrdup("");
}

static bool is_terminal(const char *link)
{
    return starts_with(link, "/dev/pts/") || starts_with(link, "/dev/tty");
}

/* /proc does not show a socket's options or a terminal's settings. -1 if it is not allowed. */
static int duplicate_descriptor(pid_t pid, uint64_t descriptor)
{
    AUTO_CLOSE int process = pidfd_for(pid);
    return (int)syscall(SYS_pidfd_getfd, process, (int)descriptor, 0);
}

/* Whether a wait on it has a timeout, or is for several bytes; or may, for all that can be seen. */
static bool descriptor_limits_wait(pid_t pid, pid_t tid, uint64_t descriptor, int timeout_option)
{
    AUTO_FREE char *link = descriptor_link(tid, descriptor);
    if (!starts_with(link, "socket:") && !is_terminal(link))
        return false;
    AUTO_CLOSE int own = duplicate_descriptor(pid, descriptor);
    struct termios terminal;
    if (is_terminal(link))
        return tcgetattr(own, &terminal) != 0 ||
               (!(terminal.c_lflag & ICANON) && (terminal.c_cc[VTIME] || terminal.c_cc[VMIN] > 1));
    struct timeval timeout;
    int least_bytes;
    return getsockopt(own, SOL_SOCKET, timeout_option, &timeout, &(socklen_t){sizeof timeout}) !=
               0 ||
           getsockopt(own, SOL_SOCKET, SO_RCVLOWAT, &least_bytes,
                      &(socklen_t){sizeof least_bytes}) != 0 ||
           timeout.tv_sec || timeout.tv_usec || least_bytes > 1;
}

/* Whether it may have a timeout that heaptrend cannot shorten. */
static bool has_hidden_timeout(pid_t pid, pid_t tid, const struct system_call *call)
{
    switch (call->number) {
    case SYS_io_uring_enter:
        return call->arguments[3] & IORING_ENTER_EXT_ARG;
    case SYS_connect:
        return descriptor_limits_wait(pid, tid, call->arguments[0], SO_SNDTIMEO);
    case SYS_accept:
    case SYS_accept4:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        return descriptor_limits_wait(pid, tid, call->arguments[0], SO_RCVTIMEO);
    default:
        return false;
    }
}

/* The text says "running", or gives a call's number and arguments; -1 for a fault or a stop. */
struct seen_call calls_look(pid_t pid, pid_t tid, const char *state)
{
    if (!state || starts_with(state, "running"))
        return (struct seen_call){0};
    char *rest;
    struct system_call call = {strtol(state, &rest, 10)};
    for (size_t i = 0; i < COUNT_OF(call.arguments); i++)
        call.arguments[i] = strtoull(rest, &rest, 16);
    struct seen_call seen = {machine_call_sort(call.number, call.arguments)};
    if (seen.sort == CALL_WRITE || seen.sort == CALL_OTHER) {
        seen.would_suffer = true;
    } else if (timed_wait_of(&call)) {
        find_beginning(tid, &seen);
        seen.would_suffer = !seen.began_ns;
    } else if (has_hidden_timeout(pid, tid, &call)) {
        find_beginning(tid, &seen);
        seen.would_suffer = clock_ns(CLOCK_MONOTONIC) - seen.began_ns > JUST_BEGUN_NS;
    }
    return seen;
}

void calls_interrupt(pid_t tid, struct seen_call *seen)
{
    /* One that has woken may be entering its next wait, which must keep all of its timeout. */
    if (seen->began_ns && procfs_status(tid).is_working)
        seen->began_ns = 0;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
}

static void shorten_wait(const struct target *target, uint64_t runner, const struct seen_call *seen,
                         const struct stop *stop, const struct timed_wait *wait)
{
    /* The stop is one more sleep. After any other, the wait is a newer one than was seen. */
    AUTO_FREE char *scheduling = procfs_read(stop->tid, "sched");
    if (sleeps_in(scheduling) != seen->sleeps + 1)
        return;
    uint64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - seen->began_ns;
    struct system_call call = stop->made;
    uint64_t *timeout = &call.arguments[wait->timeout_at];
    struct timespec left = {0};
    if (wait->in_ms) {
        *timeout = (uint32_t)*timeout > waited_ns / NS_PER_MS
                       ? (uint32_t)*timeout - waited_ns / NS_PER_MS
                       : 0;
    } else if (target_read(target, *timeout, &left, sizeof left)) {
        left.tv_sec -= (time_t)(waited_ns / NS_PER_SECOND);
        left.tv_nsec -= (long)(waited_ns % NS_PER_SECOND);
        left = left.tv_nsec < 0 ? (struct timespec){left.tv_sec - 1, left.tv_nsec + NS_PER_SECOND}
                                : left;
        left = left.tv_sec < 0 ? (struct timespec){0} : left;
    } else {
        return;
    }
    /*
     * libc's wrappers have no more use for their arguments, and keep nothing deep in the red zone.
     * Left in one of those, a thread can still be unwound when it is cancelled.
     */
    uint64_t pc = stop->registers[MACHINE_DWARF_PC];
    const struct object *caller = target_object_at(target, pc);
    bool in_place = (caller && caller->role == OBJECT_LIBC) || machine_is_continuing(runner, pc);
    uint64_t left_address = machine_red_zone_end(in_place ? stop->registers[MACHINE_DWARF_SP]
                                                          : machine_rest_address(stop));
    if (!wait->in_ms) {
        *timeout = left_address;
        if (!target_write(target, left_address, &left, sizeof left))
            return;
    }
    if (in_place)
        machine_set_arguments(stop->tid, call.arguments);
    else
        machine_continue(target, runner, stop->tid, call.arguments, &(struct call_rest){0});
}

/* The calls that move all their bytes unless a signal comes, on some kinds of descriptor. */
static const struct transfer {
    long number;
    enum { TO_STREAM, FROM_STREAM, FROM_GENERATOR, FROM_FILE, ALWAYS_WHOLE } kind;
    int buffer_at, length_at, flags_at;
} transfers[] = {
    {SYS_write, TO_STREAM, 1, 2, NO_ARGUMENT},
    {SYS_sendto, TO_STREAM, 1, 2, 3},
    {SYS_writev, TO_STREAM, NO_ARGUMENT, NO_ARGUMENT, NO_ARGUMENT},
    {SYS_sendmsg, TO_STREAM, NO_ARGUMENT, NO_ARGUMENT, 2},
    {SYS_recvfrom, FROM_STREAM, 1, 2, 3},
    {SYS_read, FROM_GENERATOR, 1, 2, NO_ARGUMENT},
    {SYS_sendfile, FROM_FILE, NO_ARGUMENT, 3, NO_ARGUMENT},
    {SYS_copy_file_range, ALWAYS_WHOLE, NO_ARGUMENT, 4, NO_ARGUMENT},
    {SYS_getrandom, ALWAYS_WHOLE, 0, 1, NO_ARGUMENT},
};

static bool is_blocking(pid_t tid, uint64_t descriptor)
{
    AUTO_FREE char *name = xasprintf("fdinfo/%d", (int)descriptor), *info = procfs_read(tid, name);
    const char *flags = strstr(info ?: "", "flags:");
    return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

static bool is_stream_socket(pid_t pid, uint64_t descriptor)
{
    AUTO_CLOSE int own = duplicate_descriptor(pid, descriptor);
    int type;
    return getsockopt(own, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_STREAM;
}

static mode_t descriptor_mode(pid_t tid, uint64_t descriptor)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", tid, (int)descriptor);
    struct statx file;
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 ? file.stx_mode : 0;
}

static bool would_have_gone_on(pid_t pid, const struct stop *stop, const struct transfer *transfer)
{
    uint64_t descriptor = stop->made.arguments[0];
    unsigned flags =
        transfer->flags_at == NO_ARGUMENT ? 0 : (unsigned)stop->made.arguments[transfer->flags_at];
    if (transfer->kind == ALWAYS_WHOLE)
        return true;
    if ((flags & ~(unsigned)(MSG_NOSIGNAL | MSG_MORE | MSG_WAITALL)) ||
        !is_blocking(stop->tid, descriptor))
        return false;
    AUTO_FREE char *link = descriptor_link(stop->tid, descriptor);
    mode_t mode = descriptor_mode(stop->tid, descriptor);
    switch (transfer->kind) {
    case TO_STREAM:
        return S_ISFIFO(mode) || S_ISSOCK(mode) || is_terminal(link);
    case FROM_STREAM:
        return (flags & MSG_WAITALL) && is_stream_socket(pid, descriptor);
    case FROM_GENERATOR:
        return matches_any(equals, link,
                           (const char *[]){"/dev/zero", "/dev/urandom", "/dev/random", NULL});
    default:
        return S_ISSOCK(mode) || S_ISREG(mode);
    }
}

/*
 * The program's own array is never written. So the first part is what is left of one of its pieces,
 * and the second is the pieces after that. False if nothing is left.
 */
static bool plan_pieces(const struct target *target, const struct stop *stop, uint64_t *arguments,
                        struct call_rest *rest)
{
    bool has_header = stop->made.number == SYS_sendmsg;
    struct msghdr header = {.msg_iov = (struct iovec *)arguments[1], .msg_iovlen = arguments[2]};
    struct iovec pieces[IOV_MAX];
    if ((has_header && !target_read(target, arguments[1], &header, sizeof header)) ||
        header.msg_iovlen > IOV_MAX ||
        !target_read(target, (uintptr_t)header.msg_iov, pieces, header.msg_iovlen * sizeof *pieces))
        return false;
    size_t at = 0, done = rest->done_bytes;
    while (at < header.msg_iovlen && done >= pieces[at].iov_len)
        done -= pieces[at++].iov_len;
    if (at == header.msg_iovlen)
        return false;
    uint64_t address = machine_rest_address(stop);
    rest->piece = (struct iovec){(char *)pieces[at].iov_base + done, pieces[at].iov_len - done};
    rest->first_bytes = at + 1 < header.msg_iovlen ? rest->piece.iov_len : 0;
    /* A message's address and its control data have gone with its first bytes. */
    rest->headers[0] = (struct msghdr){
        .msg_iov = (struct iovec *)(address + offsetof(struct call_rest, piece)), .msg_iovlen = 1};
    rest->headers[1] = (struct msghdr){.msg_iov = header.msg_iov + at + 1,
                                       .msg_iovlen = header.msg_iovlen - at - 1};
    uint64_t *parts[] = {arguments + 1, rest->second_arguments};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i][0] = has_header ? address + offsetof(struct call_rest, headers) + i * sizeof header
                                 : (uintptr_t)rest->headers[i].msg_iov;
        parts[i][1] = has_header ? stop->made.arguments[2] : rest->headers[i].msg_iovlen;
    }
    return true;
}

static void finish_transfer(const struct target *target, uint64_t runner, const struct stop *stop,
                            const struct transfer *transfer)
{
    struct system_call call = stop->made;
    struct call_rest rest = {.done_bytes = (uint64_t)stop->result};
    if (transfer->length_at == NO_ARGUMENT) {
        if (!plan_pieces(target, stop, call.arguments, &rest))
            return;
    } else if (rest.done_bytes < call.arguments[transfer->length_at]) {
        call.arguments[transfer->length_at] -= rest.done_bytes;
    } else {
        return;
    }
    if (transfer->buffer_at != NO_ARGUMENT)
        call.arguments[transfer->buffer_at] += rest.done_bytes;
    if (would_have_gone_on(target->pid, stop, transfer))
        machine_continue(target, runner, stop->tid, call.arguments, &rest);
}

void calls_mend(const struct target *target, uint64_t runner, const struct seen_call *seen,
                const struct stop *stop)
{
    const struct timed_wait *wait = timed_wait_of(&stop->made);
    if (wait && stop->interrupted && seen->began_ns)
        shorten_wait(target, runner, seen, stop, wait);
    for (size_t i = 0; i < COUNT_OF(transfers); i++)
        if (transfers[i].number == stop->made.number && stop->result > 0 &&
            stop->result < MOST_TRANSFER_BYTES)
            finish_transfer(target, runner, stop, &transfers[i]);
}
