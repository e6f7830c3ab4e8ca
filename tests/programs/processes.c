/* What daemons do to their processes. Each mode prints the same with heaptrend as without. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

static void leak(double seconds)
{
    PACED(step, seconds)
        planted_leak();
}

static int status_of(pid_t child)
{
    int status = -1;
    require(child > 0 && waitpid(child, &status, 0) == child, "waitpid");
    return status;
}

static void allocate_a_little(void)
{
    for (size_t size = 1; size < 1000000; size *= 3)
        free(filled(malloc(size), size));
}

static atomic_bool done;

static void *allocate_until_done(void *loads)
{
    while (!done) {
        void *library = loads ? dlopen("libz.so.1", RTLD_NOW) : NULL;
        allocate_a_little();
        if (library)
            dlclose(library);
        nap(0.0005);
    }
    return NULL;
}

static void threaded_fork(double seconds)
{
    pthread_t threads[3];
    int failures = 0;
    for (size_t i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, allocate_until_done, (void *)(i % 2));
    PACED(step, seconds) {
        planted_leak();
        pid_t child = step % 4 ? -1 : fork();
        if (child == 0) {
            allocate_a_little();
            _exit(0);
        }
        failures += child > 0 && status_of(child) != 0;
    }
    done = true;
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("%d failures\n", failures);
}

static void leak_in_child(pid_t child, double seconds)
{
    if (child == 0) {
        leak(seconds);
        _exit(7);
    }
    printf("status %d\n", status_of(child));
}

static void bare_fork(double seconds)
{
    leak_in_child(_Fork(), seconds);
}

static void raw_clone(double seconds)
{
    leak_in_child((pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, 0), seconds);
}

/* The arguments that run another mode of this program. */
static char **again(const char *mode, double seconds)
{
    static char path[4096], time[32], *arguments[4] = {path, NULL, time, NULL};
    require(readlink("/proc/self/exe", path, sizeof path - 1) > 0, "readlink");
    snprintf(time, sizeof time, "%g", seconds);
    arguments[1] = (char *)mode;
    return arguments;
}

static void by_vfork(double seconds)
{
    char **arguments = again("leak", seconds);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0) {
        execv(arguments[0], arguments);
        _exit(1);
    }
    printf("status %d\n", status_of(child));
}

static void by_spawn(double seconds)
{
    char **arguments = again("show_environment", seconds);
    pid_t child;
    require(
        !posix_spawn(&child, arguments[0], NULL, NULL, arguments, (char *[]){"ONLY=this", NULL}),
        "spawn");
    printf("status %d\n", status_of(child));
}

static void by_system(double seconds)
{
    char **arguments = again("leak", seconds), command[5000];
    snprintf(command, sizeof command, "'%s' leak %s; exit 3", arguments[0], arguments[2]);
    printf("status %d\n", system(command));
}

static void show_environment(double seconds)
{
    for (char **entry = environ; *entry; entry++)
        puts(*entry);
    leak(seconds);
}

static void cleared_environment(double seconds)
{
    char **arguments = again("show_environment", seconds);
    execle(arguments[0], arguments[0], arguments[1], arguments[2], NULL, (char *[]){NULL});
    exit(1);
}

static void overwritten_environment(double seconds)
{
    char **arguments = again("show_environment", seconds);
    for (char **entry = environ; *entry; entry++)
        memset(*entry, 0, strlen(*entry));
    environ = NULL;
    pid_t child = fork();
    if (child == 0)
        _exit(execvp(arguments[0], arguments));
    printf("status %d\n", status_of(child));
}

static void daemonize(double seconds)
{
    if (fork() != 0)
        exit(5);
    setsid();
    if (fork() != 0)
        _exit(0);
    leak(seconds);
    puts("the daemon has finished");
}

/* Without root, the worker simply stays as it is. */
static void drop_privileges(double seconds)
{
    char folder[] = "/tmp/jailXXXXXX";
    if (getuid() == 0)
        require(mkdtemp(folder) && chdir(folder) == 0 && rmdir(folder) == 0 && chroot(".") == 0 &&
                    setgid(65534) == 0 && setuid(65534) == 0,
                "jail");
    leak_in_child(fork(), seconds);
}

static void namespaces(double seconds)
{
    printf("unshare %d\n", unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS));
    fflush(stdout);
    leak_in_child(fork(), seconds);
}

static void network_namespace(double seconds)
{
    printf("unshare %d\n", unshare(CLONE_NEWUSER | CLONE_NEWNET));
    fflush(stdout);
    leak_in_child(fork(), seconds);
}

static void reused_descriptors(double seconds)
{
    enum { FILES = 8 };
    int out = fcntl(STDOUT_FILENO, F_DUPFD, 100);
    syscall(SYS_close_range, 0, 99, 0);
    syscall(SYS_close_range, 101, ~0U, 0);
    for (int i = 0; i < FILES; i++)
        require(open("/tmp", O_TMPFILE | O_RDWR, 0600) == i, "open");
    pid_t child = fork();
    leak(seconds);
    if (child == 0)
        _exit(open("/dev/null", O_RDONLY));
    dprintf(out, "the child's next descriptor was %d\n", WEXITSTATUS(status_of(child)));
    for (int i = 0; i < FILES; i++)
        dprintf(out, "%d has %ld bytes\n", i, (long)lseek(i, 0, SEEK_END));
}

static void confine(struct sock_filter *rules, unsigned short count)
{
    struct sock_fprog program = {count, rules};
    puts("entering the sandbox");
    fflush(stdout);
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
            "seccomp");
}

static void install_filter(void)
{
#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        /* What the tracker may use. */
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mremap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(rt_sigprocmask),
        ALLOW(getpid),
        ALLOW(gettid),
        ALLOW(clock_gettime),
#if __GLIBC_MINOR__ < 31
        /* What musl and an older glibc use in place of those below. */
        ALLOW(nanosleep),
        ALLOW(writev),
        ALLOW(ioctl),
        ALLOW(fork),
        ALLOW(fstat),
        ALLOW(set_tid_address),
#endif
        /* What this program needs. */
        ALLOW(brk),
        ALLOW(write),
        ALLOW(clock_nanosleep),
        ALLOW(exit_group),
        ALLOW(clone),
        ALLOW(wait4),
        ALLOW(set_robust_list),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
    };
    confine(rules, sizeof rules / sizeof *rules);
}

static void sandbox(double seconds)
{
    install_filter();
    pid_t child = fork();
    PACED(step, seconds) {
        planted_leak();
        allocate_a_little();
    }
    if (child == 0)
        _exit(7);
    printf("status %d\n", status_of(child));
}

/* The shell would be killed for checking in. */
static void sandboxed_shell(double seconds)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    confine(rules, sizeof rules / sizeof *rules);
    printf("status %d\n", system("exit 3"));
    leak(seconds);
}

static void locked_memory(double seconds)
{
    require(getuid() != 0 || setuid(65534) == 0, "setuid");
    printf("mlockall %d\n", mlockall(MCL_CURRENT));
    leak(seconds);
}

static void abrupt_exit(double seconds)
{
    leak(seconds);
    _exit(42);
}

static void crash(double seconds)
{
    leak(seconds);
    prctl(PR_SET_DUMPABLE, 0);
    raise(SIGSEGV);
}

static void killed(double seconds)
{
    leak(seconds);
    raise(SIGKILL);
}

static volatile sig_atomic_t signals_seen;

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

static void count_signals(double seconds)
{
    signal(SIGINT, count_signal);
    signal(SIGUSR1, count_signal);
    printf("ready %d\n", getpid());
    fflush(stdout);
    leak(seconds);
    printf("%d signals\n", signals_seen);
}

/* Fills the segment with noise, as a wild write might. */
static void scribble(double seconds)
{
    leak(seconds / 2);
    FILE *maps = fopen("/proc/self/maps", "r");
    require(maps, "maps");
    char line[512], *end;
    while (fgets(line, sizeof line, maps)) {
        unsigned long start = strtoul(line, &end, 16), stop = strtoul(end + 1, NULL, 16);
        for (; strstr(line, "memfd:heaptrend") && start < stop; start += sizeof(int))
            *(int *)start = (int)mrand48();
    }
    fclose(maps);
    PACED(step, seconds / 2) {
        planted_leak();
        allocate_a_little();
    }
    puts("survived");
}

MODES(MODE(leak), MODE(threaded_fork), MODE(bare_fork), MODE(raw_clone), MODE(by_vfork),
      MODE(by_spawn), MODE(by_system), MODE(show_environment), MODE(cleared_environment),
      MODE(overwritten_environment), MODE(daemonize), MODE(drop_privileges), MODE(namespaces),
      MODE(network_namespace), MODE(reused_descriptors), MODE(sandbox), MODE(sandboxed_shell),
      MODE(locked_memory), MODE(abrupt_exit), MODE(crash), MODE(killed), MODE(count_signals),
      MODE(scribble))
