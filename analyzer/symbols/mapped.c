#include "symbols/mapped.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t guards, faults;
/* What becomes of a SIGBUS that is no guard's. */
static struct sigaction earlier;

static void fill_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    int cause = errno;
    uintptr_t size = (uintptr_t)getpagesize();
    if (guards && info->si_code == BUS_ADRERR &&
        mmap((void *)((uintptr_t)info->si_addr & -size), size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
        faults++;
    } else {
        sigaction(number, &earlier, NULL);
        raise(number);
    }
    errno = cause;
}

/* For good, since doing and undoing it would take as long as naming a frame does. */
static void catch_faults(void)
{
    struct sigaction replaced;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = fill_page, .sa_flags = SA_SIGINFO},
              &replaced);
    if (replaced.sa_sigaction != fill_page)
        earlier = replaced;
    /* The kernel kills for a fault that is blocked, and a mask is inherited. */
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

struct mapped_guard mapped_guard_begin(void)
{
    static __thread bool catching;
    if (!catching)
        catch_faults();
    catching = true;
    guards++;
    return (struct mapped_guard){faults};
}

void mapped_guard_end(const struct mapped_guard *guard)
{
    (void)guard;
    guards--;
}

bool mapped_guard_has_tripped(const struct mapped_guard *guard)
{
    return faults != guard->faults;
}

bool mapped_take_status(int file, struct stat *status)
{
    /* Before Linux 6.13, writes within one tick of the kernel's clock leave the same date. */
    enum { LONGEST_TICK_MS = 10 };
    struct timespec now;
    if (fstat(file, status) != 0)
        return false;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (status->st_nlink && !memcmp(&status->st_ctim, &now, sizeof now))
        poll(NULL, 0, LONGEST_TICK_MS);
    return true;
}

bool mapped_is_unwritten(const struct stat *before, const struct stat *after)
{
    return before->st_dev == after->st_dev && before->st_ino == after->st_ino &&
           before->st_size == after->st_size &&
           !memcmp(&before->st_mtim, &after->st_mtim, sizeof after->st_mtim);
}
