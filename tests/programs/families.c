/* Programs and process trees that are hard for a supervisor to follow. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

enum { CHUNK_BYTES = 16 << 10, OWN_STATUS = 7, PATIENCE_SECONDS = 120 };

/* Once a step, this is 98 MB a minute. */
static NOINLINE void planted_mapping(void)
{
    void *start =
        mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    filled(start == MAP_FAILED ? NULL : start, CHUNK_BYTES);
}

/* Says that it is ready, and waits for SIGUSR1. */
static void wait_for_the_test(void)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGUSR1);
    sigprocmask(SIG_BLOCK, &only, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
    require(sigtimedwait(&only, NULL, &(struct timespec){PATIENCE_SECONDS, 0}) > 0, "waiting");
}

static void reap_all(void)
{
    while (wait(NULL) > 0)
        continue;
}

static void leak_blocks(double seconds)
{
    PACED(step, seconds)
        planted_leak();
}

static void leak_mappings(double seconds)
{
    PACED(step, seconds)
        planted_mapping();
}

/* Each allocates once, and then never again. */
static void burst(double workers)
{
    int hold[2];
    require(pipe(hold) == 0, "pipe");
    for (int i = 0; i < workers; i++) {
        pid_t child = fork();
        require(child >= 0, "fork");
        if (child)
            continue;
        char none;
        close(hold[1]);
        planted_leak();
        _exit((int)read(hold[0], &none, 1));
    }
    wait_for_the_test();
    close(hold[1]);
    reap_all();
    exit(OWN_STATUS);
}

static void pass_descriptor(double children)
{
    wait_for_the_test();
    for (int i = 0; i < children; i++) {
        if (fork() == 0)
            _exit(0);
        reap_all();
    }
    int pair[2];
    require(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0, "socketpair");
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), pair, sizeof(int));
    struct msghdr message = {.msg_control = &rights, .msg_controllen = sizeof rights};
    puts(sendmsg(pair[0], &message, 0) == 0 ? "passed" : strerror(errno));
}

static void reaper(double seconds)
{
    if (fork() == 0)
        _exit(0);
    reap_all();
    puts("reaped");
    nap(seconds);
    exit(OWN_STATUS);
}

static double thread_seconds;

static void *leak_mappings_in_thread(void *unused)
{
    leak_mappings(thread_seconds);
    return unused;
}

static void main_exits(double seconds)
{
    pthread_t thread;
    thread_seconds = seconds;
    require(pthread_create(&thread, NULL, leak_mappings_in_thread, NULL) == 0, "pthread_create");
    pthread_exit(NULL);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void *start_static_child(void *unused)
{
    char seconds[32];
    snprintf(seconds, sizeof seconds, "%g", thread_seconds);
    char *words[] = {"shapes-static", "plain", seconds, NULL};
    require(posix_spawnp(NULL, words[0], NULL, NULL, words, environ) == 0, "posix_spawnp");
    reap_all();
    return unused;
}

static void child_of_a_late_thread(double seconds)
{
    enum { THREADS = 100 };
    pthread_t thread;
    thread_seconds = seconds;
    for (int i = 1; i <= THREADS; i++)
        require(pthread_create(&thread, NULL, i < THREADS ? idle : start_static_child, NULL) == 0,
                "pthread_create");
    pthread_join(thread, NULL);
}

/* As a program that holds secrets does. Only root may then read its mappings. */
static void guarded(double seconds)
{
    require(prctl(PR_SET_DUMPABLE, 0) == 0, "prctl");
    planted_mapping();
    nap(seconds);
}

static void two_leaks(double seconds)
{
    wait_for_the_test();
    char text[32];
    snprintf(text, sizeof text, "%g", seconds);
    if (fork() == 0)
        _exit(execl("/proc/self/exe", "families", "leak_blocks", text, NULL));
    leak_mappings(seconds);
    reap_all();
    puts("done");
    exit(OWN_STATUS);
}

static void large_heap(double seconds)
{
    enum { BLOCKS = 6000, BLOCK_BYTES = 100000 };
    for (int i = 0; i < BLOCKS; i++)
        filled(malloc(BLOCK_BYTES), BLOCK_BYTES);
    wait_for_the_test();
    leak_mappings(seconds);
}

/* Its block is too large to go unsampled. */
static void one_block(double megabytes)
{
    filled(malloc((size_t)(megabytes * 1e6)), 1);
    wait_for_the_test();
    exit(OWN_STATUS);
}

MODES(MODE(leak_blocks), MODE(one_block), MODE(burst), MODE(pass_descriptor), MODE(reaper),
      MODE(main_exits), MODE(child_of_a_late_thread), MODE(guarded), MODE(two_leaks),
      MODE(large_heap))
