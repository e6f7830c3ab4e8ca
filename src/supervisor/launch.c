#include "supervisor/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heaptrend/channel.h"
#include "supervisor/linked/implant.h"
#include "supervisor/procfs.h"
#include "views/notices.h"

char *launch_find_library(struct error *error)
{
    AUTO_FREE char *self = procfs_link(getpid(), "exe");
    if (!self) {
        error_set(error, "cannot find the tracker without /proc");
        return NULL;
    }
    AUTO_FREE char *wanted =
        xasprintf("%.*s../lib/libheaptrend.so", (int)(base_name(self) - self), self);
    char *library = realpath(wanted, NULL);
    if (!library)
        error_set(error, "cannot find the tracker at %s: %s", wanted, strerror(errno));
    return library;
}

static int status_for(int cause)
{
    return cause == ENOENT ? 127 : 126;
}

/* Returns only on failure, with its cause. */
static int become_program(const struct launch *launch, const sigset_t *mask, sighandler_t on_child)
{
    if (launch->library) {
        /* First in the list, so that a preloaded allocator is the next in line. */
        const char *others = getenv("LD_PRELOAD");
        AUTO_FREE char *list =
            xasprintf("%s%s%s", launch->library, others ? ":" : "", others ?: "");
        setenv("LD_PRELOAD", list, 1);
        setenv(CHANNEL_VARIABLE, launch->variable, 1);
    }
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(launch->argv[0], launch->argv);
    return errno;
}

/* The program must not find a child that it did not make, so the supervisor is a grandchild. */
static bool fork_beside(void)
{
    /* As a subreaper it would be given the supervisor. Forked children do not inherit the role. */
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pid_t middle = fork();
    if (middle == 0) {
        pid_t supervisor = setsid() < 0 ? -1 : fork();
        if (supervisor)
            _exit(supervisor < 0 ? errno : 0);
        return true;
    }
    int status = W_EXITCODE(errno, 0);
    if (middle > 0)
        waitpid(middle, &status, 0);
    if (status)
        notice("cannot start the supervisor: %s; the program runs untracked",
               strerror(WEXITSTATUS(status)));
    prctl(PR_SET_CHILD_SUBREAPER, is_subreaper);
    /* Its SIGCHLD is not the program's business either. */
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGCHLD);
    sigtimedwait(&only, NULL, &(struct timespec){0});
    return false;
}

pid_t launch_program(const struct launch *launch, int *status, struct error *error)
{
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    /* A daemon that forks away from its parent stays a descendant, and so can be waited for. */
    if (!launch->detach)
        prctl(PR_SET_CHILD_SUBREAPER, 1);

    int report[2], gate[2], cause = 0;
    pid_t program = getpid();
    if (pipe2(report, O_CLOEXEC) != 0 || pipe2(gate, O_CLOEXEC) != 0 ||
        (!launch->detach && (program = fork()) < 0)) {
        cause = errno;
    } else if (launch->detach ? !fork_beside() : program == 0) {
        close(gate[1]);
        /* It has to be traced before the exec. Nothing is ever written. */
        while (launch->implant && read(gate[0], &cause, 1) > 0)
            continue;
        cause = become_program(launch, &mask, on_child);
        if (write(report[1], &cause, sizeof cause) < 0 || !launch->detach)
            _exit(status_for(cause));
    } else {
        close(report[1]);
        close(gate[0]);
        if (launch->implant)
            implant_carry_out(launch->implant, program, gate[1], !launch->detach);
        else
            close(gate[1]);
        bool failed = read(report[0], &cause, sizeof cause) > 0;
        close(report[0]);
        if (failed && launch->detach)
            _exit(0);
    }
    if (!cause)
        return program;
    *status = status_for(cause);
    error_set(error, "cannot run %s: %s", launch->argv[0], strerror(cause));
    return -1;
}

void launch_release_descriptors(void)
{
    /* Standard error may have been closed from the start. */
    int null = open("/dev/null", O_RDWR);
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (descriptor != STDERR_FILENO || fcntl(descriptor, F_GETFD) < 0)
            dup2(null, descriptor);
    /*
     * Those that close on exec are this process's own, or a preloaded library's. Such a library may
     * go on using one of the others too, so their numbers must not be given out again.
     */
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != null && fcntl(descriptor, F_GETFD) == 0 &&
            dup3(null, descriptor, O_CLOEXEC) < 0)
            close(descriptor);
    }
    if (folder)
        closedir(folder);
    if (null > STDERR_FILENO)
        close(null);

    /* The supervisor has a descriptor and a mapping for each process. */
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_AS};
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

void launch_exit_like(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        /* The program's core dump is the one that matters, and may have the same name. */
        prctl(PR_SET_DUMPABLE, 0);
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, WTERMSIG(wait_status));
        signal(WTERMSIG(wait_status), SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &only, NULL);
        raise(WTERMSIG(wait_status));
    }
    exit(WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}
