/* Programs that leave the tracker little room: no descriptors, no time, or a kernel that refuses. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

static void leak(double seconds)
{
    PACED(step, seconds)
        planted_leak();
}

static void reap(pid_t child)
{
    int status = -1;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "child");
}

static bool is_tracked(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    require(maps, "maps");
    bool found = false;
    for (char line[512]; fgets(line, sizeof line, maps);)
        found |= strstr(line, "memfd:heaptrend") != NULL;
    fclose(maps);
    return found;
}

static void *churn(void *unused)
{
    for (;; nap(0.001))
        free(filled(malloc(5000), 5000));
    return unused;
}

static void await_check_in(void)
{
    PACED(step, 60) {
        free(filled(malloc(5000), 5000));
        if (is_tracked())
            return;
    }
    require(false, "no check-in");
}

/* The child is born without a free descriptor, and has another thread by the time that it has one. */
static void no_descriptors(double seconds)
{
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0, "setrlimit");
    while (open("/dev/null", O_RDONLY) >= 0) {
    }
    pid_t child = fork();
    if (child == 0) {
        require(pthread_create(&(pthread_t){0}, NULL, churn, NULL) == 0, "pthread_create");
        nap(0.2);
        closefrom(32);
        await_check_in();
        leak(seconds);
        _exit(0);
    }
    reap(child);
}

/* Fills the queue of its stopped supervisor, and lets that go on once a child has found no room. */
static void full_queue(double seconds)
{
    pid_t supervisor = getppid();
    require(is_tracked() && kill(supervisor, SIGSTOP) == 0, "stop");
    int status = 0;
    for (int children = 0; !status && children < 100000; children++) {
        if (fork() == 0) {
            if (is_tracked())
                _exit(0);
            kill(supervisor, SIGCONT);
            await_check_in();
            leak(seconds);
            _exit(1);
        }
        wait(&status);
    }
    kill(supervisor, SIGCONT);
    require(WEXITSTATUS(status) == 1, "a child that waited");
}

MODES(MODE(leak), MODE(no_descriptors), MODE(full_queue))
