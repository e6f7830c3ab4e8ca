/*
 * Programs that would notice if a stop changed one of their system calls. CALL names the call. Each
 * says "ready PID", says "wrong" if it has cause to, and runs until SIGUSR1 or for SECONDS.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pace.h"

static volatile sig_atomic_t is_over;
static int epoll, ends[2];

static void on_signal(int number)
{
    (void)number;
    is_over = true;
}

static void say_ready(double seconds)
{
    alarm((unsigned)seconds);
    signal(SIGUSR1, on_signal);
    planted_leak();
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
}

static bool call_is(const char *name)
{
    return strcmp(getenv("CALL") ?: "", name) == 0;
}

/* As Go and some of Rust's libraries make it. The compiler may count on the arguments afterwards.
 */
static long wait_without_libc(struct timespec *span)
{
    long result = -1;
#ifdef __x86_64__
    sigset_t none = {0};
    register long size __asm__("r10") = 8;
    struct timespec *kept = span;
    __asm__ volatile("syscall"
                     : "=a"(result), "+d"(kept), "+r"(size)
                     : "a"(SYS_rt_sigtimedwait), "D"(&none), "S"(NULL)
                     : "rcx", "r11", "memory");
    if (kept != span || size != 8)
        return -1;
#endif
    return result;
}

static bool times_out(int ms)
{
    struct timespec span = {ms / 1000, ms % 1000 * 1000000L};
    struct epoll_event event;
    if (call_is("epoll_wait"))
        return epoll_wait(epoll, &event, 1, ms) == 0;
    if (call_is("epoll_pwait2"))
        return epoll_pwait2(epoll, &event, 1, &span, NULL) == 0;
    if (call_is("sigtimedwait"))
        return sigtimedwait(&(sigset_t){0}, NULL, &span) < 0 && errno == EAGAIN;
    if (call_is("without_libc"))
        return wait_without_libc(&span) == -EAGAIN;
    struct timeval timeout = {span.tv_sec, span.tv_nsec / 1000};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return read(ends[0], &(char){0}, 1) < 0 && errno == EAGAIN;
}

/* Waits for WAIT_MS again and again, and says so after each time. */
static void waiting(double seconds)
{
    int ms = (int)strtol(getenv("WAIT_MS") ?: "1000", NULL, 10);
    epoll = epoll_create1(0);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
    say_ready(seconds);
    while (!is_over) {
        double began = seconds_now();
        /* A socket's timeout is counted in the kernel's ticks. */
        bool is_right =
            times_out(ms) && seconds_now() - began >= ms / 1e3 - (call_is("socket") ? 0.01 : 0);
        if (!is_over)
            dprintf(STDOUT_FILENO,
                    is_right ? "timed out\n" : "wrong: a wait failed, or ended early\n");
    }
}

enum { ROUND_BYTES = 4 << 20, PIECES = 5 };
static unsigned char pattern[ROUND_BYTES], received[ROUND_BYTES];

static ssize_t send_round(int file)
{
    static const size_t cuts[PIECES + 1] = {0, 1000, 1000, 1500001, 3000000, ROUND_BYTES};
    struct iovec pieces[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = (struct iovec){pattern + cuts[i], cuts[i + 1] - cuts[i]};
    if (call_is("writev"))
        return writev(ends[1], pieces, PIECES);
    if (call_is("sendmsg"))
        return sendmsg(ends[1], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = PIECES},
                       MSG_NOSIGNAL);
    if (call_is("sendfile"))
        return sendfile(ends[1], file, &(off_t){0}, ROUND_BYTES);
    if (call_is("send"))
        return send(ends[1], pattern, ROUND_BYTES, 0);
    return write(ends[1], pattern, ROUND_BYTES);
}

static bool receives_round(void)
{
    ssize_t got = 0, more = 1;
    if (call_is("recv"))
        got = recv(ends[0], received, ROUND_BYTES, MSG_WAITALL);
    for (; !call_is("recv") && got < ROUND_BYTES && more > 0; got += more)
        more = read(ends[0], received + got, (size_t)(ROUND_BYTES - got));
    return got == ROUND_BYTES && !memcmp(received, pattern, ROUND_BYTES);
}

static bool moves_round(int file)
{
    if (call_is("getrandom"))
        return getrandom(received, ROUND_BYTES, 0) == ROUND_BYTES;
    if (call_is("zeros"))
        return read(file, received, ROUND_BYTES) == ROUND_BYTES;
    return call_is("recv") ? receives_round() : send_round(file) == ROUND_BYTES;
}

/* The other end is a process of its own, which no stop holds up. */
static void start_peer(void)
{
    bool receives = !call_is("recv");
    require(call_is("write") || call_is("writev") ? !pipe(ends)
                                                  : !socketpair(AF_UNIX, SOCK_STREAM, 0, ends),
            "ends");
    pid_t peer = fork();
    close(ends[peer ? !receives : receives]);
    if (peer)
        return;
    while (receives ? receives_round() : send_round(-1) == ROUND_BYTES)
        continue;
    if (receives && read(ends[0], received, 1) != 0)
        dprintf(STDOUT_FILENO, "wrong: bytes were lost, or sent twice\n");
    _exit(0);
}

/* It is nearly always inside one call that moves megabytes. */
static void moving(double seconds)
{
    for (size_t i = 0; i < ROUND_BYTES; i++)
        pattern[i] = (unsigned char)random();
    int file = call_is("zeros") ? open("/dev/zero", O_RDONLY) : memfd_create("pattern", 0);
    require(call_is("zeros") || write(file, pattern, ROUND_BYTES) == ROUND_BYTES, "file");
    start_peer();
    say_ready(seconds);
    while (!is_over)
        if (!moves_round(file) && !is_over)
            dprintf(STDOUT_FILENO, "wrong: a call returned short\n");
}

MODES(MODE(waiting), MODE(moving))
