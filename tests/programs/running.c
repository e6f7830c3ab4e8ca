/* Programs that are attached to, paused or forked while they run. Each says "ready" first. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

static atomic_bool stopping;

static void stop(int number)
{
    (void)number;
    stopping = true;
}

/* From here on SIGUSR1 ends the program, as the end of its time does. */
static void ready(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop}, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
}

#define UNTIL_STOPPED(step, seconds) PACED(step, stopping ? 0 : (seconds))

static uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state >> 33;
}

static void *leak_in_thread(void *seconds)
{
    pthread_setname_np(pthread_self(), "leaker");
    UNTIL_STOPPED(step, *(double *)seconds)
    planted_leak();
    return NULL;
}

static void leak(double seconds)
{
    pthread_t thread;
    ready();
    require(!pthread_create(&thread, NULL, leak_in_thread, &seconds), "thread");
    pthread_join(thread, NULL);
}

/* Loads a library, and forks a worker, only after the first SIGUSR1. */
static void late(double seconds)
{
    ready();
    UNTIL_STOPPED(step, seconds)
    continue;
    stopping = false;
    void *plugin = dlopen("$ORIGIN/libfirst.so", RTLD_LAZY);
    require(plugin, "dlopen");
    void *(*plugin_leak)(void) = (void *(*)(void))dlsym(plugin, "enter");
    pid_t worker = fork();
    UNTIL_STOPPED(step, seconds)
    worker ? (void)plugin_leak() : planted_leak();
    if (worker)
        kill(worker, SIGUSR1);
}

static void forbid(int forbidden)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)forbidden, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
                !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}),
            "seccomp");
}

enum { ENTRIES = 200000 };
static void *entries[ENTRIES];

static NOINLINE void put_entry(size_t slot, size_t size)
{
    free(entries[slot]);
    entries[slot] = filled(malloc(size), size);
}

static size_t plain_size(uint64_t *random)
{
    (void)random;
    return 200;
}

static size_t mixed_size(uint64_t *random)
{
    return 16 << random_next(random) % 7;
}

static size_t leak_size(uint64_t *random)
{
    (void)random;
    return LEAK_BYTES;
}

/* A full cache that replaces a few entries in each step. With FORK set, a worker inherits it. */
static void turn_over(double seconds, size_t (*size)(uint64_t *), size_t count, int pace,
                      bool leaks)
{
    uint64_t random = 1;
    for (size_t slot = 0; slot < count; slot++)
        put_entry(slot, size(&random));
    if (getenv("FORK") && fork())
        _exit(0);
    if (getenv("SANDBOX"))
        forbid(SYS_madvise);
    ready();
    UNTIL_STOPPED(step, seconds)
    {
        for (int i = 0; i < pace; i++)
            put_entry(random_next(&random) % count, size(&random));
        if (leaks)
            planted_leak();
    }
}

static void slow_cache(double seconds)
{
    turn_over(seconds, plain_size, ENTRIES, 1, false);
}

static void mixed_cache(double seconds)
{
    turn_over(seconds, mixed_size, ENTRIES, 10, false);
}

/* The cache's site gains ten times as much as the leak's. */
static void leak_beside_cache(double seconds)
{
    turn_over(seconds, plain_size, ENTRIES, 50, true);
}

static void leak_beside_mixed_cache(double seconds)
{
    turn_over(seconds, mixed_size, ENTRIES, 10, true);
}

static void leak_like_cache(double seconds)
{
    turn_over(seconds, leak_size, ENTRIES / 5, 3, true);
}

static void mapped_cache(double seconds)
{
    enum { SLOTS = 3000, BYTES = 16 << 10 };
    for (size_t slot = 0; slot < SLOTS; slot++)
        entries[slot] =
            filled(mmap(NULL, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), BYTES);
    ready();
    UNTIL_STOPPED(step, seconds)
    {
        munmap(entries[step % SLOTS], BYTES);
        entries[step % SLOTS] =
            filled(mmap(NULL, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), BYTES);
    }
}

/* Frees through a pointer that it took before any attach, as a container with a destructor does. */
static void stored_free(double seconds)
{
    void (*volatile release)(void *) = free;
    ready();
    UNTIL_STOPPED(step, seconds)
    for (int i = 0; i < 10; i++)
        release(filled(malloc(LEAK_BYTES), LEAK_BYTES));
}

/* A full cache that evicts through such a pointer. With LEAK set, a smaller leak runs beside it. */
static void stored_cache(double seconds)
{
    void (*volatile release)(void *) = free;
    for (size_t slot = 0; slot < ENTRIES; slot++)
        put_entry(slot, 200);
    ready();
    UNTIL_STOPPED(step, seconds)
    {
        for (long slot = step * 40; slot < (step + 1) * 40; slot++) {
            release(entries[slot % ENTRIES]);
            entries[slot % ENTRIES] = filled(malloc(200), 200);
        }
        if (getenv("LEAK"))
            planted_leak();
    }
}

/* A result that depends on the vector registers, errno, the red zone and the heap. */
static uint64_t batch(void)
{
    uint64_t random = 7, sum = 0;
    volatile double scale = 1.000001;
    double series = 0;
    long double wide = 0;
    void *blocks[32] = {0};
    for (int i = 0; i < 2000; i++) {
        size_t slot = random_next(&random) % 32, size = 8 + random_next(&random) % 2000;
        sum += blocks[slot] ? *(uint64_t *)blocks[slot] : 0;
        if (i % 3)
            free(blocks[slot]);
        blocks[slot] = i % 3 ? malloc(size) : realloc(blocks[slot], size);
        *(uint64_t *)blocks[slot] = random;
        /* An allocator may set it too. */
        volatile int *cause = &errno;
        *cause = EDOM;
        for (int k = 0; k < 20; k++) {
            series = series * scale + k;
            wide = wide * scale + k;
        }
        sum += (uint64_t)*cause;
    }
    for (size_t slot = 0; slot < 32; slot++)
        free(blocks[slot]);
    return sum + (uint64_t)series + (uint64_t)wide;
}

static void *compute(void *expected)
{
    do
        require(batch() == *(uint64_t *)expected, "a changed result");
    while (!stopping);
    return NULL;
}

static void *allocate_once(void *unused)
{
    free(filled(malloc(100), 100));
    return unused;
}

/* Keeps the loader's, the allocator's and the thread list's locks in use. */
static void *churn(void *unused)
{
    while (!stopping) {
        void *plugin = dlopen("$ORIGIN/libfirst.so", RTLD_NOW);
        require(plugin && !dlclose(plugin), "dlopen");
        pthread_t thread;
        require(!pthread_create(&thread, NULL, allocate_once, NULL), "thread");
        pthread_join(thread, NULL);
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(allocate_once(NULL) != NULL);
        require(waitpid(child, &status, 0) == child && !status, "a child");
        nap(0.001);
    }
    return unused;
}

/* Every thread is at work, so each attach has to catch one in flight. */
static void busy(double seconds)
{
    uint64_t expected = batch();
    pthread_t threads[3];
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGUSR1);
    alarm((unsigned)seconds);
    pthread_sigmask(SIG_BLOCK, &own, NULL);
    for (int i = 0; i < 3; i++)
        require(!pthread_create(&threads[i], NULL, i ? compute : churn, &expected), "thread");
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
    ready();
    compute(&expected);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("%llu\n", (unsigned long long)expected);
}

/* One thread that never makes a system call. */
static void spin(double seconds)
{
    uint64_t expected = batch();
    alarm((unsigned)seconds);
    ready();
    compute(&expected);
}

/* Where an attach cannot use it. */
static void *wait_for_lock(void *taken)
{
    pthread_mutex_lock(taken);
    return NULL;
}

/* Nearly always in a call that neither waits nor blocks. With a thread, glibc makes it another way.
 */
static void copy(double seconds)
{
    static char buffer[2 << 20];
    static pthread_mutex_t taken = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_mutex_lock(&taken);
    require(!getenv("THREAD") || !pthread_create(&thread, NULL, wait_for_lock, &taken), "thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    int file = memfd_create("copied", 0);
    alarm((unsigned)seconds);
    ready();
    while (!stopping)
        require(pwrite(file, buffer, sizeof buffer, 0) == sizeof buffer &&
                    pread(file, buffer, sizeof buffer, 0) == sizeof buffer,
                "copying");
}

static void block_in(const char *call, int *pipe_ends, int seconds)
{
    char byte;
    sigset_t set;
    sigemptyset(&set);
    struct timespec span = {seconds, 0};
    if (!strcmp(call, "read"))
        require(read(pipe_ends[0], &byte, 1) < 0, call);
    else if (!strcmp(call, "epoll_wait"))
        require(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, seconds * 1000) < 0, call);
    else if (!strcmp(call, "poll"))
        require(poll(NULL, 0, seconds * 1000) < 0, call);
    else if (!strcmp(call, "nanosleep"))
        require(nanosleep(&span, NULL) < 0, call);
    else if (!strcmp(call, "sigtimedwait"))
        require(sigtimedwait(&set, NULL, &span) < 0, call);
    else
        require(pause() < 0, call);
}

/* Makes the call that CALL names once. Only SIGUSR1 may end it. */
static void blocked(double seconds)
{
    int pipe_ends[2];
    require(!pipe(pipe_ends), "pipe");
    alarm((unsigned)seconds);
    ready();
    block_in(getenv("CALL") ?: "", pipe_ends, (int)seconds + 1);
    require(errno == EINTR && stopping, "the call ended by itself");
}

static int hold_loader(struct dl_phdr_info *object, size_t size, void *seconds)
{
    (void)object, (void)size;
    ready();
    nap(*(double *)seconds);
    return 1;
}

static void in_loader(double seconds)
{
    dl_iterate_phdr(hold_loader, &seconds);
}

static double handler_seconds;

static void linger(int number)
{
    (void)number;
    ready();
    nap(handler_seconds);
}

/* A handler may have interrupted malloc. */
static void in_handler(double seconds)
{
    handler_seconds = seconds;
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = linger}, NULL);
    raise(SIGUSR2);
    KEEP(0);
}

static void mild_filter(double seconds)
{
    forbid(SYS_reboot);
    leak(seconds);
}

static void *leak_under_filter(void *seconds)
{
    forbid(SYS_memfd_create);
    ready();
    return leak_in_thread(seconds);
}

/* The main thread has no filter. */
static void harsh_filter(double seconds)
{
    pthread_t thread;
    require(!pthread_create(&thread, NULL, leak_under_filter, &seconds), "thread");
    pthread_join(thread, NULL);
}

static void exec_later(double seconds)
{
    ready();
    UNTIL_STOPPED(step, seconds)
    planted_leak();
    execlp("sleep", "sleep", "600", NULL);
}

static bool is_asked(long patience_ns)
{
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, SIGUSR2);
    sigprocmask(SIG_BLOCK, &asked, NULL);
    return sigtimedwait(&asked, NULL, &(struct timespec){0, patience_ns}) > 0;
}

/* Each SIGUSR2 prints the longest time, in ms, that it has stood still since the last one. */
static void stalls(double seconds)
{
    is_asked(0);
    ready();
    for (double last = seconds_now(), until = last + seconds, longest = 0;
         !stopping && last < until;) {
        bool asked = is_asked(100000);
        free(filled(malloc(100), 100));
        double now = seconds_now();
        longest = now - last > longest ? now - last : longest;
        last = now;
        if (asked) {
            dprintf(STDOUT_FILENO, "%.2f\n", longest * 1e3);
            longest = 0;
        }
    }
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Each SIGUSR2 prints the CPU time of a malloc and a free, in ns, in the best batch since. */
static void pairs(double seconds)
{
    enum { BATCH = 1 << 20, HELD = 256 };
    uint64_t random = 1;
    for (size_t slot = HELD; slot < ENTRIES; slot++)
        put_entry(slot, 200);
    if (getenv("FORK") && fork())
        _exit(0);
    is_asked(0);
    ready();
    for (double until = seconds_now() + seconds, best = 1; !stopping && seconds_now() < until;) {
        double began = cpu_seconds();
        for (int i = 0; i < BATCH; i++) {
            free(entries[i % HELD]);
            entries[i % HELD] = malloc(16 + random_next(&random) % 256);
        }
        double spent = cpu_seconds() - began;
        best = spent < best ? spent : best;
        if (is_asked(0)) {
            dprintf(STDOUT_FILENO, "%.1f\n", best / BATCH * 1e9);
            best = 1;
        }
    }
}

static double all_cpu_seconds(void)
{
    struct rusage children;
    struct timespec parent;
    clockid_t clock;
    require(!getrusage(RUSAGE_CHILDREN, &children) && !clock_getcpuclockid(getppid(), &clock) &&
                !clock_gettime(clock, &parent),
            "clocks");
    return cpu_seconds() +
           (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec + parent.tv_sec) +
           (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6 +
           (double)parent.tv_nsec / 1e9;
}

/* Prints the CPU time, in ms, of a child that exits or runs EXEC. That of a supervisor counts too.
 */
static void children(double seconds)
{
    const char *program = getenv("EXEC");
    double began = all_cpu_seconds(), until = seconds_now() + seconds, count = 0;
    for (; seconds_now() < until; count++) {
        if (fork() == 0)
            _exit(program ? execl(program, program, NULL) : 0);
        wait(NULL);
    }
    printf("%.3f\n", (all_cpu_seconds() - began) / count * 1e3);
}

MODES(MODE(leak), MODE(late), MODE(slow_cache), MODE(mixed_cache), MODE(leak_beside_cache),
      MODE(leak_beside_mixed_cache), MODE(leak_like_cache), MODE(mapped_cache), MODE(stored_free),
      MODE(stored_cache), MODE(busy), MODE(spin), MODE(copy), MODE(blocked), MODE(in_loader),
      MODE(in_handler), MODE(mild_filter), MODE(harsh_filter), MODE(exec_later), MODE(stalls),
      MODE(pairs), MODE(children))
