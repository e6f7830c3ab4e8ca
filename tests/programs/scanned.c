/* Programs to be scanned. Each says "ready PID", and runs until SIGUSR1 or for SECONDS. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

static atomic_bool is_over, is_nudged;

static void on_signal(int number)
{
    *(number == SIGUSR1 ? &is_over : &is_nudged) = true;
}

/* The output is the same from run to run unless this is called with something false. */
static void expect(bool condition, const char *what)
{
    if (!condition)
        dprintf(STDOUT_FILENO, "wrong: %s (errno %d)\n", what, errno);
}

static void say_ready(void)
{
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
}

#define UNTIL_OVER(step, seconds)                                                                  \
    PACED(step, seconds)                                                                           \
        if (is_over)                                                                               \
            break;                                                                                 \
        else

struct entry {
    struct entry *next;
    char value[LEAK_BYTES - sizeof(void *)];
};

struct entry *registry;

static NOINLINE void register_entry(void)
{
    struct entry *entry = filled(malloc(sizeof *entry), sizeof *entry);
    entry->next = registry;
    registry = entry;
}

static NOINLINE void watch_event(int epoll, int descriptor)
{
    struct epoll_event event = {0, {.ptr = filled(malloc(LEAK_BYTES), LEAK_BYTES)}};
    epoll_ctl(epoll, EPOLL_CTL_ADD, dup(descriptor), &event);
}

static NOINLINE void fill_unforked(void **slot)
{
    *slot = filled(malloc(LEAK_BYTES), LEAK_BYTES);
}

/* One site loses its blocks, and three keep theirs. */
static void keeping(double seconds)
{
    enum { SLOTS = 200 };
    int epoll = epoll_create1(0), ends[2];
    void **unforked = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pipe(ends) == 0 && madvise(unforked, 4096, MADV_DONTFORK) == 0, "set-up");
    UNTIL_OVER(step, seconds)
    {
        planted_leak();
        register_entry();
        if (step < SLOTS) {
            watch_event(epoll, ends[0]);
            fill_unforked(&unforked[step]);
        }
        if (step == 50)
            say_ready();
    }
    expect(waitpid(-1, NULL, WNOHANG | __WALL) < 0, "it has a child");
}

static void steady(double seconds)
{
    void *ring[16] = {0};
    say_ready();
    UNTIL_OVER(step, seconds)
    {
        free(ring[step % 16]);
        ring[step % 16] = filled(malloc(LEAK_BYTES), LEAK_BYTES);
    }
}

static NOINLINE uintptr_t disguised_block(void)
{
    return ~(uintptr_t)filled(malloc(LEAK_BYTES), LEAK_BYTES);
}

/* No scan can see its pointers. SIGUSR2 makes it free the first half of the blocks. */
static void disguising(double seconds)
{
    static volatile uintptr_t blocks[100];
    UNTIL_OVER(step, seconds)
    {
        if (step < 100)
            blocks[step] = disguised_block();
        if (step == 100)
            say_ready();
        for (int i = atomic_exchange(&is_nudged, false) ? 50 : 0; i--;)
            free((void *)~blocks[i]);
    }
}

static void workers(double seconds)
{
    for (int i = 0; i < 8; i++) {
        if (fork() != 0)
            continue;
        PACED(step, seconds)
            planted_leak();
        _exit(0);
    }
    while (wait(NULL) > 0)
        continue;
}

static void subreaper(double seconds)
{
    require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "prctl");
    keeping(seconds);
}

static void naming_a_tracer(double seconds)
{
    require(prctl(PR_SET_PTRACER, getpid()) == 0, "prctl");
    keeping(seconds);
}

static void under_subreaper(double seconds)
{
    require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "prctl");
    pid_t child = fork();
    if (child == 0) {
        keeping(seconds);
        _exit(0);
    }
    for (pid_t ended; (ended = waitpid(-1, NULL, __WALL)) > 0;)
        expect(ended == child, "it was handed an orphan");
}

/* Its next child would be the first process of the namespace. */
static void unshared(double seconds)
{
    require(unshare(CLONE_NEWPID) == 0, "unshare");
    keeping(seconds);
    pid_t child = fork();
    if (child == 0)
        _exit(getpid() != 1);
    int status;
    expect(child > 0 && wait(&status) == child && status == 0, "its namespace has been used");
}

static void sandboxed(double seconds)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
                !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, steps}),
            "seccomp");
    keeping(seconds);
}

static void locking(double seconds)
{
    int file = open("locked", O_RDWR | O_CREAT, 0600);
    require(flock(file, LOCK_EX) == 0 &&
                mmap(NULL, 4096, PROT_NONE, MAP_SHARED, file, 0) != MAP_FAILED,
            "lock");
    keeping(seconds);
}

static char plenty[1 << 20];

static void *write_plenty(void *descriptor)
{
    expect(write((int)(intptr_t)descriptor, plenty, sizeof plenty) == sizeof plenty,
           "a write was cut short");
    close((int)(intptr_t)descriptor);
    return NULL;
}

static void writing(double seconds)
{
    int ends[2];
    pthread_t writer;
    require(pipe(ends) == 0, "pipe");
    pthread_create(&writer, NULL, write_plenty, (void *)(intptr_t)ends[1]);
    keeping(seconds);
    for (char some[4096]; read(ends[0], some, sizeof some) > 0;)
        continue;
    pthread_join(writer, NULL);
}

/* A list of MEGABYTES, in blocks of BLOCK_BYTES, and shuffled if SHUFFLED is set. */
static void large(double seconds)
{
    size_t size = strtoul(getenv("BLOCK_BYTES") ?: "1000", NULL, 10);
    size_t count = strtoul(getenv("MEGABYTES") ?: "100", NULL, 10) * 1000000 / (size + 8);
    struct entry **all = calloc(count, sizeof *all);
    for (size_t i = 0; i < count; i++) {
        size_t other = getenv("SHUFFLED") ? (size_t)random() % (i + 1) : i;
        all[i] = all[other];
        all[other] = filled(malloc(size), size);
    }
    for (size_t i = 0; i < count; i++) {
        all[i]->next = registry;
        registry = all[i];
    }
    free(all);
    keeping(seconds);
}

static atomic_long signals_got;

static void on_child(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    expect(info->si_code == CLD_EXITED && info->si_status == 42, "SIGCHLD for a stranger");
}

static void on_queued(int number)
{
    (void)number;
    signals_got++;
}

static void unblock(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void *fork_and_wait(void *unused)
{
    unblock(SIGCHLD);
    for (; !is_over; nap(0.002)) {
        int status;
        pid_t forked = fork();
        if (forked == 0)
            _exit(42);
        expect(waitpid(-1, &status, __WALL) == forked, "it waited for a stranger");
    }
    return unused;
}

/* They are closed some time after they are opened, so a scan may come between. */
static void *open_and_close(void *unused)
{
    while (!is_over) {
        int ends[2], file = open("busy.lock", O_RDWR | O_CREAT, 0600);
        require(pipe2(ends, O_NONBLOCK) == 0, "pipe");
        expect(flock(file, LOCK_EX | LOCK_NB) == 0, "a lock outlived its descriptor");
        nap(0.002);
        close(file);
        close(ends[1]);
        expect(read(ends[0], &(char){0}, 1) == 0, "a pipe was kept open");
        close(ends[0]);
    }
    return unused;
}

static void *wait_for_events(void *unused)
{
    for (int epoll = epoll_create1(0); !is_over;) {
        expect(epoll_wait(epoll, &(struct epoll_event){0}, 1, 20) == 0, "epoll_wait failed");
        double began = seconds_now();
        expect(nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL) == 0 &&
                   seconds_now() - began >= 0.005,
               "a sleep was cut short");
    }
    return unused;
}

static void *signal_itself(void *unused)
{
    unblock(SIGRTMIN);
    for (long sent = 1; !is_over; sent++, nap(0.0005)) {
        pthread_kill(pthread_self(), SIGRTMIN);
        expect(signals_got == sent, "a signal was lost or doubled");
    }
    return unused;
}

static void *be_brief(void *unused)
{
    free(filled(malloc(100), 100));
    return unused;
}

static void *start_threads(void *unused)
{
    for (pthread_t thread; !is_over; nap(0.001))
        expect(!pthread_create(&thread, NULL, be_brief, NULL) && !pthread_join(thread, NULL),
               "a thread failed");
    return unused;
}

static NOINLINE double compute(void)
{
    static volatile double seed = 0.5;
    double sum = seed;
    for (int i = 1; i < 200000; i++)
        sum = sum * 0.999 + 1.0 / i;
    return sum;
}

static NOINLINE void *grow_table(void *table, size_t bytes)
{
    return filled(realloc(table, bytes), bytes);
}

/* Its main thread, which is the one that is borrowed, computes, allocates and sleeps. */
static void run_busily(double seconds, void *(*own_job)(void *))
{
    void *(*jobs[])(void *) = {own_job, wait_for_events, signal_itself, start_threads};
    pthread_t threads[sizeof jobs / sizeof *jobs];
    sigset_t all, mask, now;
    sigaction(SIGCHLD,
              &(struct sigaction){.sa_sigaction = on_child, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    signal(SIGRTMIN, on_queued);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        pthread_create(&threads[i], NULL, jobs[i], NULL);
    sigaddset(&mask, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    double right = compute();
    void *tables[32] = {0};
    say_ready();
    for (double end = seconds_now() + seconds; !is_over && seconds_now() < end; nap(0.001)) {
        errno = EDOM;
        expect(compute() == right && errno == EDOM, "its registers or errno changed");
        for (int i = 0; i < 32; i++)
            tables[i] = grow_table(tables[i], 16 + (size_t)random() % 4000);
        pthread_sigmask(SIG_BLOCK, NULL, &now);
        expect(sigismember(&now, SIGCHLD) && !sigismember(&now, SIGTERM), "its mask changed");
    }
    is_over = true;
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        pthread_join(threads[i], NULL);
    expect(waitpid(-1, NULL, WNOHANG | __WALL) < 0, "it has a child");
    dprintf(STDOUT_FILENO, "done\n");
}

static void forking(double seconds)
{
    run_busily(seconds, fork_and_wait);
}

/* Apart from the other, whose own children would keep its descriptors open. */
static void closing(double seconds)
{
    run_busily(seconds, open_and_close);
}

MODES(MODE(keeping), MODE(steady), MODE(disguising), MODE(workers), MODE(subreaper),
      MODE(under_subreaper), MODE(unshared), MODE(sandboxed), MODE(locking), MODE(writing),
      MODE(large), MODE(forking), MODE(closing), MODE(naming_a_tracer))
