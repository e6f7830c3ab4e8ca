#include "session.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "allocator.h"
#include "environment.h"
#include "next.h"
#include "tracker.h"

volatile bool *session_unforked;
_Atomic int session_filters;

static struct segment *segment;
static char program[sizeof segment->program], name[sizeof segment->name];
static uint32_t blind;

static void *map(void *where, size_t size, int flags, int file)
{
    long address = raw_syscall(SYS_mmap, (long)where, (long)size, PROT_READ | PROT_WRITE,
                               flags | (where ? MAP_FIXED : 0), file, 0);
    return address < 0 ? NULL : (void *)address;
}

bool session_owns(uintptr_t address)
{
    return address == (uintptr_t)segment;
}

bool session_is_sandboxed(void)
{
    return load_relaxed(&session_filters) || (segment && load_relaxed(&segment->sandboxed));
}

static int create_segment_file(void)
{
    /* Growing a file past this limit raises SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof *segment)
        return -1;
    int file = memfd_create(environment.channel, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && (ftruncate(file, sizeof *segment) != 0 ||
                      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)) {
        close(file);
        return -1;
    }
    return file;
}

/* Once the supervisor has died, anybody may be listening on its name. */
static bool is_trusted(uid_t listener)
{
    return listener == environment.owner || listener == 0 || listener == geteuid();
}

/* A child's segment takes the place of its parent's, so that no pointer into it goes stale. */
static bool check_in(void)
{
    struct ucred peer;
    int channel = channel_connect(environment.channel, SOCK_NONBLOCK, &peer);
    if (channel < 0)
        return false;
    int file = is_trusted(peer.uid) ? create_segment_file() : -1;
    struct segment *mapped = file < 0 ? NULL : map(segment, sizeof *segment, MAP_SHARED, file);
    bool sent = false;
    if (mapped) {
        segment = mapped;
        madvise(segment, sizeof *segment, MADV_DONTDUMP);
        segment->version = SEGMENT_VERSION;
        store_relaxed(&segment->blind, blind);
        memcpy(segment->program, program, strlen(program));
        memcpy(segment->name, name, strlen(name));
        struct channel_message message = {.request = CHANNEL_CHECK_IN};
        memcpy(message.token, environment.token, sizeof message.token);
        sent = channel_send(channel, message, file);
    }
    if (file >= 0)
        close(file);
    close(channel);
    return sent;
}

void session_renew(void)
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    /* Both of these are about to be lost with the parent's segment. */
    bool sandboxed = session_is_sandboxed(), paused = segment && load_relaxed(&segment->paused);
    store_relaxed(&session_filters, sandboxed);
    *session_unforked = true;
    tracker_stop();

    bool shared = !sandboxed && check_in();
    if (!shared)
        segment = map(segment, sizeof *segment, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1)
                      ?: segment;
    if (segment) {
        store_relaxed(&segment->paused, paused);
        tracker_start(segment, shared);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void after_fork(void)
{
    session_is_current();
}

/*
 * Blocks that other libraries allocate in their constructors are never sampled. They are too old to
 * count towards any trend.
 */
__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;
    next_resolve_all();
    bool *page = NULL;
    if (environment_read())
        page = map(NULL, PAGE_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (page && madvise(page, PAGE_BYTES, MADV_WIPEONFORK) == 0) {
        blind = allocator_take_over();
        const char *started_as = (const char *)getauxval(AT_EXECFN) ?: "";
        const char *slash = strrchr(started_as, '/');
        strncpy(name, slash ? slash + 1 : started_as, sizeof name - 1);
        if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
            strncpy(program, started_as, sizeof program - 1);
        session_unforked = page;
        session_renew();
        pthread_atfork(NULL, NULL, after_fork);
    }
    errno = saved_errno;
}

/* This one runs no fork handlers. */
EXPORT pid_t _Fork(void)
{
    pid_t child = NEXT(_Fork)();
    if (child == 0)
        after_fork();
    return child;
}

/* AddressSanitizer's runtime otherwise refuses to start behind any preloaded library. */
EXPORT const char *asan_default_options(void) __asm__("__asan_default_options");
const char *asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
