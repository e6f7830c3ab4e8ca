/* Programs that leave the tracker little room: no descriptors, no time, or a kernel that refuses.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heaptrend/segment.h"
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

/* NULL if the process is not tracked. */
static const struct segment *own_segment(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    require(maps, "maps");
    uintptr_t start = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        start = strstr(line, "memfd:heaptrend") ? strtoul(line, NULL, 16) : start;
    fclose(maps);
    return (const struct segment *)start;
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
        if (own_segment())
            return;
    }
    require(false, "no check-in");
}

/* The child is born without a free descriptor, and has another thread by the time that it has one.
 */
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
    require(own_segment() && kill(supervisor, SIGSTOP) == 0, "stop");
    int status = 0;
    for (int children = 0; !status && children < 100000; children++) {
        if (fork() == 0) {
            if (own_segment())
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

/* Exits with 0 if the tracker is here, and the environment is the one that its parent chose. */
static void count_variables(double expected)
{
    size_t count = 0;
    while (environ[count])
        count++;
    _exit(!own_segment() || count != (size_t)expected);
}

static char **variables(size_t count)
{
    char **all = calloc(count + 1, sizeof *all);
    require(all, "calloc");
    for (size_t i = 0; i < count; i++)
        all[i] = "A=1";
    return all;
}

static long mapped_pages(void)
{
    char text[64] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    require(read(file, text, sizeof text - 1) > 0 && close(file) == 0, "statm");
    return strtol(text, NULL, 10);
}

static void run_by_vfork(char **argv, char **envp)
{
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0) {
        execve("/proc/self/exe", argv, envp);
        _exit(1);
    }
    reap(child);
}

static void *start_children(void *count)
{
    char **envp = variables(strtoul(count, NULL, 10));
    char *argv[] = {"hardships", "count_variables", count, NULL};
    pid_t child = 0;
    require(posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv, envp) == 0, "posix_spawn");
    reap(child);
    long before = mapped_pages();
    for (int i = 0; i < 5; i++)
        run_by_vfork(argv, envp);
    PACED(step, 60) {
        free(filled(malloc(100), 100));
        if (mapped_pages() <= before)
            break;
    }
    require(mapped_pages() <= before, "memory left by vfork");
    free(envp);
    return NULL;
}

static void large_environment(double count)
{
    char text[32];
    snprintf(text, sizeof text, "%.0f", count);
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    require(pthread_create(&thread, &small, start_children, text) == 0, "pthread_create");
    pthread_join(thread, NULL);
}

/* Prints which of them this glibc has. */
static void pidfd_spawns(double unused)
{
    (void)unused;
    const char *const names[] = {"pidfd_spawn", "pidfd_spawnp"};
    for (size_t i = 0; i < 2; i++) {
        __typeof__(posix_spawn) *spawn = dlsym(RTLD_DEFAULT, names[i]);
        printf("%s: %s\n", names[i], spawn ? "present" : "absent");
        if (!spawn)
            continue;
        char *argv[] = {"hardships", "count_variables", "0", NULL};
        int pidfd;
        siginfo_t end;
        require(spawn(&pidfd, "/proc/self/exe", NULL, NULL, argv, (char *[]){NULL}) == 0 &&
                    waitid(P_ALL, 0, &end, WEXITED) == 0,
                names[i]);
        fprintf(stderr, "%s: %s\n", names[i], end.si_status ? "lost" : "followed");
    }
}

static void map_and_unmap(void)
{
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void *leak_in_thread(void *seconds)
{
    PACED(step, *(double *)seconds) {
        map_and_unmap();
        planted_leak();
    }
    return NULL;
}

/* Half of the leak is this thread's, and half another's. */
static void leak_in_two_threads(double seconds)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, leak_in_thread, &seconds) == 0, "pthread_create");
    leak_in_thread(&seconds);
    pthread_join(thread, NULL);
}

static sigjmp_buf time_out;
static void *unannounced[5];
static volatile int time_outs_left = 20000;

static void jump_back(int number)
{
    siglongjmp(time_out, number);
}

static void jump_back_unseen(int number)
{
    (void)number;
    __builtin_longjmp(unannounced, 1);
}

static void set_alarm(void (*handler)(int))
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_NODEFER}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20 + time_outs_left % 64}, NULL);
}

/* It needs libpatient.so, since glibc's own malloc cannot be jumped out of. */
static void time_outs(double seconds)
{
    sigsetjmp(time_out, 1);
    if (time_outs_left-- > 0) {
        for (set_alarm(jump_back);; map_and_unmap())
            free(realloc(malloc(8), 24));
    }
    leak_in_two_threads(seconds);
}

static void unseen_jumps(double seconds)
{
    __builtin_setjmp(unannounced);
    if (time_outs_left-- > 0) {
        for (set_alarm(jump_back_unseen);;)
            map_and_unmap();
    }
    leak_in_two_threads(seconds);
}

static void *map_until_cancelled(void *started)
{
    /* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous) */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (*(volatile bool *)started = true;;)
        map_and_unmap();
    return NULL;
}

static void cancellations(double seconds)
{
    for (double end = seconds_now() + 2; seconds_now() < end;) {
        pthread_t thread;
        volatile bool started = false;
        require(pthread_create(&thread, NULL, map_until_cancelled, (void *)&started) == 0,
                "thread");
        while (!started)
            nap(1e-5);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    leak_in_two_threads(seconds);
}

static int stay_in_loader(struct dl_phdr_info *object, size_t size, void *inside)
{
    (void)object, (void)size;
    for (*(volatile bool *)inside = true;;)
        pause();
    return 0;
}

static void *enter_loader(void *inside)
{
    dl_iterate_phdr(stay_in_loader, inside);
    return NULL;
}

static void fork_inside_loader(double seconds)
{
    static volatile bool inside;
    require(pthread_create(&(pthread_t){0}, NULL, enter_loader, (void *)&inside) == 0, "thread");
    while (!inside)
        nap(0.001);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        leak(seconds);
        _exit(0);
    }
    reap(child);
    _exit(0);
}

/* Any call but read, write and exit now kills. */
static void strict_sandbox(double unused)
{
    (void)unused;
    sigsetjmp(time_out, 0);
    void *sampled = filled(malloc(100000), 100000);
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0, "prctl");
    free(filled(malloc(1000), 1000));
    free(sampled);
    syscall(SYS_exit, 0);
}

/* Each step moves the last page of a mapping away, and doubles it. */
static NOINLINE void remap_parts(double seconds)
{
    size_t page = (size_t)getpagesize();
    PACED(step, seconds) {
        char *pair =
            mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char *part = mremap(pair + page, page, 65536, MREMAP_MAYMOVE);
        require(part != MAP_FAILED, "mremap");
        filled(part, 65536);
    }
}

enum { SHARED_BYTES = 16 << 10 };

static inline __attribute__((always_inline)) void *map_file(int file)
{
    require(file >= 0 && ftruncate(file, SHARED_BYTES) == 0, "file");
    void *start = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(start != MAP_FAILED && close(file) == 0, "mmap");
    return filled(start, SHARED_BYTES);
}

static inline __attribute__((always_inline)) void *attach_segment(void)
{
    int id = shmget(IPC_PRIVATE, SHARED_BYTES, 0600);
    void *start = shmat(id, NULL, 0);
    require(start != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0, "shmat");
    return filled(start, SHARED_BYTES);
}

static NOINLINE void keep_memfd(void)
{
    map_file(memfd_create("kept", 0));
}

static NOINLINE void keep_on_tmpfs(void)
{
    map_file(open("/dev/shm", O_TMPFILE | O_RDWR, 0600));
}

static NOINLINE void keep_segment(void)
{
    attach_segment();
}

/* The kernel can drop these pages, and read them again. */
static NOINLINE void keep_on_disk(void)
{
    int file = open("/bin/sh", O_RDONLY);
    const char *start = mmap(NULL, SHARED_BYTES, PROT_READ, MAP_SHARED, file, 0);
    require(start != MAP_FAILED && close(file) == 0 && *start, "mmap");
}

static void shared_mappings(double seconds)
{
    PACED(step, seconds) {
        keep_memfd();
        keep_on_tmpfs();
        keep_segment();
        keep_on_disk();
        munmap(map_file(memfd_create("passing", 0)), SHARED_BYTES);
        shmdt(attach_segment());
    }
}

MODES(MODE(shared_mappings), MODE(leak), MODE(no_descriptors), MODE(full_queue),
      MODE(count_variables), MODE(large_environment), MODE(pidfd_spawns), MODE(time_outs),
      MODE(unseen_jumps), MODE(cancellations), MODE(fork_inside_loader), MODE(strict_sandbox),
      MODE(remap_parts))
