/*
 * Prints how many bytes of stack each wrapped function takes, on its first call in a new thread.
 * Blocks are large enough to be sampled. `depths BYTES` starts programs with a PATH of that length,
 * and with as many bytes of pointers to variables.
 */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "pace.h"

enum { STACK_BYTES = 256 << 10, PAINT = 0xa5, LARGE = 8 << 20 };

void *libc_malloc(size_t) __asm__("__libc_malloc");
void libc_free(void *) __asm__("__libc_free");
void *libc_calloc(size_t, size_t) __asm__("__libc_calloc");
void *libc_realloc(void *, size_t) __asm__("__libc_realloc");
void *libc_memalign(size_t, size_t) __asm__("__libc_memalign");
void *libc_valloc(size_t) __asm__("__libc_valloc");
void *libc_pvalloc(size_t) __asm__("__libc_pvalloc");

#define TRUE "/bin/true"
#define ANONYMOUS PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0

static char *words[] = {"true", NULL};
static void *block, *mapping, *attached;
static int shared_id;
static unsigned char *stack, private_stack[STACK_BYTES];
static pid_t child;
static jmp_buf target;
static ucontext_t context;

static void *idle(void *unused)
{
    return unused;
}

static void swap_back(void)
{
    static volatile bool is_back;
    getcontext(&context);
    if (!is_back) {
        is_back = true;
        swapcontext(&(ucontext_t){0}, &context);
    }
}

/* Two processes cannot run on one stack, so this is on the private one, and the child copies it. */
static void fork_barely(void)
{
    if (_Fork() == 0) {
        memcpy(stack, private_stack, STACK_BYTES);
        _exit(0);
    }
}

#define CALLS(X)                                                                                   \
    X(malloc, block = malloc(LARGE))                                                               \
    X(free, free(block))                                                                           \
    X(calloc, block = calloc(1, LARGE))                                                            \
    X(realloc, block = realloc(block, 2L * LARGE))                                                 \
    X(posix_memalign, child = posix_memalign(&block, 64, LARGE))                                   \
    X(aligned_alloc, block = aligned_alloc(64, LARGE))                                             \
    X(memalign, block = memalign(64, LARGE))                                                       \
    X(valloc, block = valloc(LARGE))                                                               \
    X(pvalloc, block = pvalloc(LARGE))                                                             \
    X(__libc_malloc, libc_malloc(LARGE))                                                           \
    X(__libc_free, libc_free(block))                                                               \
    X(__libc_calloc, libc_calloc(1, LARGE))                                                        \
    X(__libc_realloc, libc_realloc(block, 2L * LARGE))                                             \
    X(__libc_memalign, libc_memalign(64, LARGE))                                                   \
    X(__libc_valloc, libc_valloc(LARGE))                                                           \
    X(__libc_pvalloc, libc_pvalloc(LARGE))                                                         \
    X(mmap, mapping = mmap(NULL, LARGE, ANONYMOUS))                                                \
    X(mmap64, mapping = mmap64(NULL, LARGE, ANONYMOUS))                                            \
    X(mremap, mapping = mremap(mapping, LARGE / 2, LARGE, MREMAP_MAYMOVE))                         \
    X(munmap, munmap(mapping, LARGE))                                                              \
    X(shmat, shmat(shared_id, NULL, 0))                                                            \
    X(shmdt, shmdt(attached))                                                                      \
    X(sbrk, block = sbrk(LARGE))                                                                   \
    X(brk, child = brk((char *)sbrk(0) + LARGE))                                                   \
    X(pthread_create, pthread_create(&(pthread_t){0}, NULL, idle, NULL))                           \
    X(pthread_setcanceltype, pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL))                 \
    X(setjmp, (setjmp)(target))                                                                    \
    X(_setjmp, _setjmp(target))                                                                    \
    X(__sigsetjmp, sigsetjmp(target, 1))                                                           \
    X(getcontext, getcontext(&context))                                                            \
    X(swapcontext, swap_back())                                                                    \
    X(sigprocmask, sigprocmask(SIG_BLOCK, NULL, NULL))                                             \
    X(prctl, prctl(PR_SET_SECCOMP, -1))                                                            \
    X(syscall, syscall(SYS_seccomp, 1, 0, NULL))                                                   \
    X(mlockall, mlockall(MCL_CURRENT | MCL_ONFAULT))                                               \
    X(_Fork, fork_barely())                                                                        \
    X(execve, execve(TRUE, words, environ))                                                        \
    X(execv, execv(TRUE, words))                                                                   \
    X(execvp, execvp("true", words))                                                               \
    X(execvpe, execvpe("true", words, environ))                                                    \
    X(execl, execl(TRUE, "true", NULL))                                                            \
    X(execlp, execlp("true", "true", NULL))                                                        \
    X(execle, execle(TRUE, "true", NULL, environ))                                                 \
    X(execveat, execveat(AT_FDCWD, TRUE, words, environ, 0))                                       \
    X(fexecve, fexecve(open(TRUE, O_RDONLY), words, environ))                                      \
    X(posix_spawn, posix_spawn(&child, TRUE, NULL, NULL, words, environ))                          \
    X(posix_spawnp, posix_spawnp(&child, "true", NULL, NULL, words, environ))                      \
    X(system, child = system(":"))                                                                 \
    X(popen, pclose(popen(":", "r")))

#define X(name, call)                                                                              \
    static void call_##name(void)                                                                  \
    {                                                                                              \
        call;                                                                                      \
    }
CALLS(X) /* NOLINT(cert-env33-c,bugprone-unused-return-value) */
#undef X

/* The call starts below all that the thread's own start has touched. */
static void *call_deep_down(void *call)
{
    char gap[32 << 10];
    KEEP(gap);
    ((void (*)(void))call)();
    while (wait(NULL) > 0) {
    }
    _exit(0);
}

/* The stack is shared, so that it can be read after an exec. */
static void measure(const char *name, void (*call)(void))
{
    stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(stack != MAP_FAILED, "mmap");
    memset(stack, PAINT, STACK_BYTES);
    memset(private_stack, PAINT, STACK_BYTES);
    if (fork() == 0) {
        block = malloc(LARGE);
        mapping = mmap(NULL, LARGE, ANONYMOUS);
        shared_id = shmget(IPC_PRIVATE, LARGE, 0600);
        attached = shmat(shared_id, NULL, 0);
        require(shmctl(shared_id, IPC_RMID, NULL) == 0, "shmget");
        if (strcmp(name, "mlockall") == 0) {
            /* So that the first try fails. Root has no limit. */
            setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){1 << 20, 1 << 20});
            require(getuid() || setuid(65534) == 0, "setuid");
        }
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, call == call__Fork ? private_stack : stack, STACK_BYTES);
        require(pthread_create(&(pthread_t){0}, &attributes, call_deep_down, (void *)call) == 0,
                "pthread_create");
        for (;;)
            pause();
    }
    int status;
    require(wait(&status) > 0 && status == 0, name);
    size_t untouched = 0;
    while (stack[untouched] == PAINT)
        untouched++;
    dprintf(STDOUT_FILENO, "%s %zu\n", name, STACK_BYTES - untouched);
    munmap(stack, STACK_BYTES);
}

int main(int argc, char **argv)
{
    static char *variables[PATH_MAX], path[PATH_MAX];
    require(argc == 2, "usage");
    size_t bytes = strtoul(argv[1], NULL, 10) % PATH_MAX;
    snprintf(path, sizeof path, "PATH=/bin:/%0*d", (int)bytes, 0);
    for (size_t i = 0; i < bytes / sizeof *variables; i++)
        variables[i] = i ? "A=1" : path;
    environ = variables;
#define X(name, call) measure(#name, call_##name);
    CALLS(X)
}
