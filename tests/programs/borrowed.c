/*
 * Programs that would notice if an attach mishandled the thread that it borrows. Each says "ready"
 * first, and ends at SIGUSR1. Built with -fexceptions, so that cleanups need the unwinder.
 */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

static atomic_bool stopping;

static void stop(int number)
{
    (void)number;
    stopping = true;
}

static void ready(double seconds)
{
    alarm((unsigned)seconds);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop, .sa_flags = SA_RESTART}, NULL);
    /* A child that another thread forks just now would flush its copy of a stream's buffer. */
    char line[32];
    int length = snprintf(line, sizeof line, "ready %d\n", getpid());
    require(write(STDOUT_FILENO, line, (size_t)length) == length, "write");
}

static void await_stop(void)
{
    while (!stopping)
        nap(0.01);
}

static atomic_int sleeper;

static void forget_sleeper(const int *unused)
{
    (void)unused;
    sleeper = 0;
}

static void *sleep_for_good(void *unused)
{
    __attribute__((cleanup(forget_sleeper), unused)) int guard = 0;
    sleeper = gettid();
    for (;;)
        sleep(100);
    return unused;
}

/* The sleeper blocks signals only while it is borrowed. */
static bool is_borrowed(void)
{
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", sleeper);
    FILE *status = fopen(path, "r");
    require(status, path);
    bool blocks = false;
    while (fgets(line, sizeof line, status))
        blocks |= !strncmp(line, "SigBlk:\tf", strlen("SigBlk:\tf"));
    fclose(status);
    return blocks;
}

/* The main thread never waits, so the attach takes the sleeper. */
static void cancelled(double seconds)
{
    /* The first round makes libc load its unwinder. */
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        require(!pthread_create(&thread, NULL, sleep_for_good, NULL), "thread");
        while (!sleeper)
            sched_yield();
        if (round)
            ready(seconds);
        while (round && !stopping && !is_borrowed())
            continue;
        require(!pthread_cancel(thread) && !pthread_join(thread, NULL), "cancel");
        require(!sleeper, "a cleanup was skipped");
    }
    await_stop();
}

static void fork_a_loader(void)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        exit(!dlopen("libc.so.6", RTLD_NOW) || !dlopen("libm.so.6", RTLD_NOW));
    }
    int status;
    require(waitpid(child, &status, 0) == child && !status, "a child could not load a library");
}

static void *fork_loaders(void *unused)
{
    while (!stopping)
        fork_a_loader();
    return unused;
}

static void forking(double seconds)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        require(!pthread_create(&threads[i], NULL, fork_loaders, NULL), "thread");
    ready(seconds);
    await_stop();
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void *fork_once(void *unused)
{
    fork_a_loader();
    return unused;
}

static int fork_in_another_thread(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object, (void)size;
    pthread_t thread;
    require(!pthread_create(&thread, NULL, fork_once, unused), "thread");
    pthread_join(thread, NULL);
    return 1;
}

/* An attach is in dl_iterate_phdr too briefly to be caught there, so this thread stands in. */
static void fork_in_listing(double seconds)
{
    ready(seconds);
    await_stop();
    dl_iterate_phdr(fork_in_another_thread, NULL);
}

static void pending_message(double seconds)
{
    require(!dlopen("/no/such.so", RTLD_NOW), "dlopen");
    ready(seconds);
    await_stop();
    require(strstr(dlerror() ?: "", "/no/such.so"), "the message is gone");
}

MODES(MODE(cancelled), MODE(forking), MODE(fork_in_listing), MODE(pending_message))
