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
#include "detours.h"
#include "environment.h"
#include "ghc/runtime.h"
#include "heaptrend/attach.h"
#include "next.h"
#include "outflow.h"
#include "rebind.h"
#include "tracker.h"

/* A child that inherits less has no cache worth the cost of counting its outflow. */
enum { LEAST_INHERITED_BYTES = 256 << 10 };

/* Until the first check-in shows how the supervisor's user looks from this user namespace. */
#define UNKNOWN_OWNER ((uid_t)-1)

volatile bool *session_unforked;
_Atomic int session_filters;

static struct segment *segment;
static char program[sizeof segment->program], name[sizeof segment->name];
static uint32_t blind;
static enum { IN_A_RUN, ATTACHED, DETACHED } standing;
static atomic_flag changing; /* held for an attach or a detach, and never waited for */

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
    struct rlimit limit = {0};
    if (raw_syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, (long)&limit, 0, 0) != 0 ||
        limit.rlim_cur < sizeof *segment)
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
    if (environment.owner == UNKNOWN_OWNER)
        environment.owner = listener;
    return listener == environment.owner || listener == 0 || listener == geteuid();
}

/* In a new child, each page of libc that is called into costs a fault. */
static void copy_text(volatile char *to, const char *from)
{
    while (*from)
        *to++ = *from++;
}

/* A child's segment takes the place of its parent's, so that no pointer into it goes stale. */
static bool check_in(enum segment_pause paused)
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
        store_relaxed(&segment->paused, paused);
        store_relaxed(&segment->attached, standing == ATTACHED);
        copy_text(segment->program, program);
        copy_text(segment->name, name);
        struct channel_message message = {.request = CHANNEL_CHECK_IN};
        memcpy(message.token, environment.token, sizeof message.token);
        sent = channel_send(channel, message, file);
    }
    if (file >= 0)
        close(file);
    close(channel);
    return sent;
}

static void make_segment_private(void)
{
    segment =
        map(segment, sizeof *segment, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1) ?: segment;
}

static void restore_errno(const int *saved)
{
    errno = *saved;
}

/* The program must not notice the calls that a check-in makes. None of them can be cancelled. */
#define UNNOTICED __attribute__((cleanup(restore_errno), unused)) int saved_errno = errno

static void step_aside(void)
{
    if (standing == ATTACHED)
        standing = DETACHED;
    detours_switch(false);
    outflow_reset();
    make_segment_private();
}

void session_renew(void)
{
    UNNOTICED;
    /* These are about to be lost with the parent's segment. */
    bool sandboxed = session_is_sandboxed();
    enum segment_pause paused = segment              ? load_relaxed(&segment->paused)
                                : environment.paused ? SEGMENT_STARTED_PAUSED
                                                     : SEGMENT_COLLECTING;
    bool has_old = paused || outflow_has_begun() ||
                   (segment && load_relaxed(&segment->level.live) >= LEAST_INHERITED_BYTES);
    store_relaxed(&session_filters, sandboxed);
    *session_unforked = true;
    atomic_flag_clear(&changing);
    tracker_stop();
    outflow_after_fork();

    bool shared = !sandboxed && standing != DETACHED && check_in(paused);
    if (!shared)
        step_aside();
    if (segment)
        tracker_start(segment, shared);
    if (shared && has_old)
        outflow_begin(segment, true);
}

static void after_fork(void)
{
    session_is_current();
}

/* Returns the page that tells a fork, or NULL. */
static bool *prepare(void)
{
    bool *page = map(NULL, PAGE_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!page || madvise(page, PAGE_BYTES, MADV_WIPEONFORK) != 0)
        return NULL;
    const char *started_as = (const char *)getauxval(AT_EXECFN) ?: "";
    const char *slash = strrchr(started_as, '/');
    strncpy(name, slash ? slash + 1 : started_as, sizeof name - 1);
    /* With no AT_BASE, the loader was run as the program, and the link leads to the loader. */
    if (getauxval(AT_BASE) ? readlinkat(AT_FDCWD, "/proc/self/exe", program, sizeof program - 1) < 0
                           : !realpath(started_as, program))
        strncpy(program, started_as, sizeof program - 1);
    /* A server that is attached to has often been upgraded on disk. */
    char *deleted = strstr(program, " (deleted)");
    if (deleted && !deleted[strlen(" (deleted)")])
        *deleted = '\0';
    pthread_atfork(NULL, NULL, after_fork);
    return page;
}

/*
 * Blocks that other libraries allocate in their constructors are never sampled. They are too old to
 * count towards any trend.
 */
__attribute__((constructor)) static void start(void)
{
    if (detours_are_needed())
        return;
    UNNOTICED;
    next_resolve_all();
    bool *page = environment_read() ? prepare() : NULL;
    if (page) {
        blind = allocator_take_over();
        session_unforked = page;
        session_renew();
    }
}

/* One that is merely stopped or slow still has its socket. */
static bool supervisor_is_there(void)
{
    struct ucred peer;
    if (!tracker_segment() || load_relaxed(&segment->released))
        return false;
    int channel = channel_connect(environment.channel, SOCK_NONBLOCK, &peer);
    if (channel < 0)
        return errno != ECONNREFUSED && errno != ENOENT;
    close(channel);
    return is_trusted(peer.uid);
}

void session_review(void)
{
    if (standing != ATTACHED || atomic_flag_test_and_set(&changing))
        return;
    UNNOTICED;
    bool can_ask = load_relaxed(&segment->released) || !session_is_sandboxed();
    if (standing == ATTACHED && can_ask && !supervisor_is_there()) {
        /* A supervisor that is only out of reach must not go on reading a segment that is still. */
        store_relaxed(&segment->released, 1);
        tracker_stop();
        step_aside();
    }
    atomic_flag_clear(&changing);
}

/* A debugger, and the supervisor, would take a name in /proc/thread-self for one of their own. */
static void rename_library(const char *path)
{
    static char kept[sizeof((struct attach_request *)0)->library];
    if (*path && !*kept)
        ((struct link_map *)rebind_object_at(kept))->l_name = memcpy(kept, path, sizeof kept - 1);
}

static enum attach_result attach(const struct attach_request *request)
{
    if (supervisor_is_there())
        return ATTACH_TRACKED_ALREADY;
    bool is_late = detours_are_needed();
    if (is_late)
        rename_library(request->library);
    if (is_late && !detours_install())
        return ATTACH_UNWRITABLE;
    if (!session_unforked) {
        bool *page = prepare();
        if (!page)
            return ATTACH_NO_CHECK_IN;
        blind = is_late ? 0 : allocator_take_over();
        standing = DETACHED;
        *page = true;
        session_unforked = page;
    }
    if (!tracker_hold())
        return ATTACH_TRY_AGAIN;
    tracker_stop();
    /* The supervisor has made sure that the filters so far allow a check-in. */
    store_relaxed(&session_filters, 0);
    if (segment)
        store_relaxed(&segment->sandboxed, 0);
    outflow_reset();
    memcpy(environment.channel, request->channel, sizeof request->channel);
    memcpy(environment.token, request->token, sizeof request->token);
    environment.owner = UNKNOWN_OWNER;
    standing = ATTACHED;
    bool shared = check_in(SEGMENT_COLLECTING);
    if (!shared)
        step_aside();
    tracker_restart(segment, shared);
    if (!shared)
        return ATTACH_NO_CHECK_IN;
    outflow_begin(segment, true);
    detours_switch(true);
    ghc_adopt();
    return ATTACH_DONE;
}

EXPORT uint64_t session_attach(const struct attach_request *request) __asm__(ATTACH_FUNCTION);
uint64_t session_attach(const struct attach_request *request)
{
    if (request->segment_bytes != sizeof *segment)
        return ATTACH_OTHER_RELEASE;
    UNNOTICED;
    session_is_current();
    if (atomic_flag_test_and_set(&changing))
        return ATTACH_TRY_AGAIN;
    enum attach_result result = attach(request);
    atomic_flag_clear(&changing);
    return result;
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
