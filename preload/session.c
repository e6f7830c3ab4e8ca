#include "session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "allocator.h"
#include "detours.h"
#include "environment.h"
#include "exec.h"
#include "heaptrend/attach.h"
#include "heaptrend/linked.h"
#include "libc/bound.h"
#include "libc/musl.h"
#include "libc/objects.h"
#include "libc/standalone.h"
#include "linked.h"
#include "next.h"
#include "outflow.h"
#include "rebind.h"
#include "runtimes.h"
#include "signals.h"
#include "tracker.h"

/* A child that inherits less has no cache worth the cost of counting its outflow. */
enum { LEAST_INHERITED_BYTES = 256 << 10 };

/* Between tries at a check-in. Each wait is twice the last. */
enum { FIRST_WAIT_NS = 4000000, LONGEST_WAIT_NS = 1000000000 };

enum outcome { CHECKED_IN, NOT_NOW, NEVER };

/* Until the first check-in shows how the supervisor's user looks from this user namespace. */
#define UNKNOWN_OWNER ((uid_t)-1)

_Atomic int session_filters;

static struct segment *segment;
static char program[sizeof segment->program], name[sizeof segment->name];
static uint32_t blind;
static enum { IN_A_RUN, ATTACHED, DETACHED } standing;
static _Atomic bool changing; /* held for an attach, a detach or a late check-in */

static struct {
    _Atomic uint64_t due_ns; /* 0 unless a check-in is owed */
    uint64_t wait_ns;
    long pid;
} retry;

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
        limit.rlim_cur < sizeof *segment) {
        errno = EFBIG;
        return -1;
    }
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

/* Whether a call that failed so may work later. The supervisor may have hung up for want of room.
 */
static bool will_pass(int error)
{
    return error == EAGAIN || error == EMFILE || error == ENFILE || error == ETOOMANYREFS ||
           error == ENOBUFS || error == ENOMEM || error == EPIPE || error == ECONNRESET;
}

static bool send_message(int channel, struct channel_message message, int file)
{
    memcpy(message.token, environment.token, sizeof message.token);
    return channel_send(channel, message, file);
}

static bool send_check_in(int channel, int file, uint32_t why_blind)
{
    return send_message(channel, (struct channel_message){CHANNEL_CHECK_IN, .blind = why_blind},
                        file);
}

int session_ask(enum channel_request request, int file)
{
    struct ucred peer;
    int channel = channel_connect(environment.channel, SOCK_NONBLOCK, &peer);
    if (channel < 0 ||
        (is_trusted(peer.uid) && send_message(channel, (struct channel_message){request}, file)))
        return channel;
    close(channel);
    return -1;
}

/* Tells the supervisor why there will be no segment. */
static enum outcome decline(int channel, uint32_t why)
{
    return !send_check_in(channel, -1, why) && will_pass(errno) ? NOT_NOW : NEVER;
}

/* A child's segment takes the place of its parent's, so that no pointer into it goes stale. */
static enum outcome hand_over(int channel, int file, enum segment_pause paused)
{
    struct segment *mapped = map(segment, sizeof *segment, MAP_SHARED, file);
    if (!mapped)
        return decline(channel, SEGMENT_BLIND_NO_SEGMENT);
    segment = mapped;
    madvise(segment, sizeof *segment, MADV_DONTDUMP);
    segment->version = SEGMENT_VERSION;
    store_relaxed(&segment->blind, blind | linked_blindness());
    store_relaxed(&segment->paused, paused);
    store_relaxed(&segment->attached, standing == ATTACHED);
    copy_text(segment->program, program);
    copy_text(segment->name, name);
    if (send_check_in(channel, file, 0))
        return CHECKED_IN;
    return will_pass(errno) ? NOT_NOW : decline(channel, SEGMENT_BLIND_KERNEL);
}

static enum outcome check_in_by(int channel, enum segment_pause paused)
{
    if (blind & SEGMENT_BLIND_KERNEL)
        return decline(channel, SEGMENT_BLIND_KERNEL);
    int file = create_segment_file();
    if (file < 0)
        return will_pass(errno) ? NOT_NOW : decline(channel, SEGMENT_BLIND_NO_SEGMENT);
    enum outcome outcome = hand_over(channel, file, paused);
    close(file);
    return outcome;
}

static enum outcome check_in(enum segment_pause paused)
{
    struct ucred peer;
    int channel = channel_connect(environment.channel, SOCK_NONBLOCK, &peer);
    if (channel < 0)
        return will_pass(errno) ? NOT_NOW : NEVER;
    enum outcome outcome = is_trusted(peer.uid) ? check_in_by(channel, paused) : NEVER;
    close(channel);
    return outcome;
}

static void make_segment_private(void)
{
    segment =
        map(segment, sizeof *segment, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1) ?: segment;
}

static void step_aside(void)
{
    if (standing == ATTACHED)
        standing = DETACHED;
    detours_switch(false);
    outflow_reset();
    make_segment_private();
}

/* Returns whether the segment is shared. */
static bool settle(enum outcome outcome, enum segment_pause paused)
{
    store_relaxed(&retry.due_ns, 0);
    if (outcome == NEVER)
        step_aside();
    if (outcome != NOT_NOW)
        return outcome == CHECKED_IN;
    outflow_reset();
    make_segment_private();
    /* The run may have been resumed by the time of the next try. */
    if (segment && paused)
        store_relaxed(&segment->paused, SEGMENT_STARTED_PAUSED);
    retry.pid = raw_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0);
    retry.wait_ns = retry.wait_ns < LONGEST_WAIT_NS ? 2 * retry.wait_ns : retry.wait_ns;
    store_relaxed(&retry.due_ns, clock_now_ns() + retry.wait_ns);
    return false;
}

static void watch_forks(void)
{
    if (!forks_watch())
        blind |= SEGMENT_BLIND_KERNEL;
}

void session_renew(void)
{
    UNNOTICED;
    /* A signal handler may have got here first. */
    if (forks_none && !forks_happened())
        return;
    /* These are about to be lost with the parent's segment. */
    bool sandboxed = session_is_sandboxed();
    enum segment_pause paused = segment              ? load_relaxed(&segment->paused)
                                : environment.paused ? SEGMENT_STARTED_PAUSED
                                                     : SEGMENT_COLLECTING;
    bool has_old = paused || outflow_has_begun() ||
                   (segment && load_relaxed(&segment->level.live) >= LEAST_INHERITED_BYTES);
    store_relaxed(&session_filters, sandboxed);
    if (sandboxed && forks_none)
        forks_ignore();
    else
        watch_forks();
    store_release(&changing, false);
    tracker_stop();
    outflow_after_fork();

    retry.wait_ns = FIRST_WAIT_NS / 2;
    bool shared = settle(sandboxed || standing == DETACHED ? NEVER : check_in(paused), paused);
    if (segment)
        tracker_start(segment, shared);
    if (shared && has_old)
        outflow_begin(segment, true);
    runtimes_introduce();
}

/* As after an attach, other threads are running, and every block that exists is old. */
static bool check_in_late(enum segment_pause paused, bool may_retry)
{
    enum outcome outcome = check_in(paused);
    bool shared = settle(outcome == NOT_NOW && !may_retry ? NEVER : outcome, paused);
    tracker_restart(segment, shared);
    if (shared) {
        outflow_begin(segment, true);
        detours_switch(true);
        runtimes_adopt();
    }
    return shared;
}

static COLD void try_again(void)
{
    UNNOTICED;
    if (atomic_exchange(&changing, true))
        return;
    /* A child of vfork has its parent's memory, and must not check that in as its own. */
    if (load_relaxed(&retry.due_ns) && !atomic_load(&session_filters) &&
        raw_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0) == retry.pid && tracker_hold())
        check_in_late(segment ? load_relaxed(&segment->paused) : SEGMENT_COLLECTING, true);
    store_release(&changing, false);
}

bool session_retry(void)
{
    uint64_t due_ns = load_relaxed(&retry.due_ns);
    if (!due_ns || session_is_sandboxed())
        return load_relaxed(&changing);
    if (clock_now_ns() >= due_ns)
        try_again();
    return true;
}

void session_expect_filter(void)
{
    if (session_is_current() && load_relaxed(&retry.due_ns) && !session_is_sandboxed())
        try_again();
    outflow_stock_up();
    bool is_first = !atomic_fetch_add(&session_filters, 1);
    /* The filter may be for every thread, and another may be in the middle of a check-in. */
    for (int naps = 0; is_first && naps < 1000 && atomic_load(&changing); naps++)
        raw_syscall(SYS_nanosleep, (long)&(struct timespec){.tv_nsec = 100000}, 0, 0, 0, 0, 0);
}

static void after_fork(void)
{
    session_is_current();
}

static void prepare(void)
{
    const char *started_as = (const char *)getauxval(AT_EXECFN) ?: "";
    const char *slash = strrchr(started_as, '/');
    strncpy(name, slash ? slash + 1 : started_as, sizeof name - 1);
    /* With no AT_BASE, the loader was run as the program, and the link leads to the loader. */
    if (getauxval(AT_BASE) || standalone_is_in_use()
            ? readlinkat(AT_FDCWD, "/proc/self/exe", program, sizeof program - 1) < 0
            : !realpath(started_as, program))
        strncpy(program, started_as, sizeof program - 1);
    /* A server that is attached to has often been upgraded on disk. */
    char *deleted = strstr(program, " (deleted)");
    if (deleted && !deleted[strlen(" (deleted)")])
        *deleted = '\0';
    bound_at_fork(NULL, NULL, after_fork, NULL);
}

/*
 * Blocks that other libraries allocate in their constructors are never sampled. They are too old to
 * count towards any trend.
 */
__attribute__((constructor)) static void start(void)
{
    if (detours_are_needed())
        return;
    bound_find_all();
    next_resolve_all();
    allocator_entry(ENTRY_malloc);
    if (!environment_read())
        return;
    UNNOTICED;
    prepare();
    objects_find_tables(program);
    if (!standalone_is_in_use()) {
        blind = allocator_take_over();
        musl_take_over();
        exec_take_over();
    }
    linked_take_over();
    session_renew();
}

EXPORT void session_start_alone(uintptr_t bias, char *library) __asm__(LINKED_START_FUNCTION);
void session_start_alone(uintptr_t bias, char *library)
{
    standalone_begin(bias, library);
    start();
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
    if (standing != ATTACHED)
        return;
    UNNOTICED;
    if (atomic_exchange(&changing, true))
        return;
    bool can_ask = load_relaxed(&segment->released) || !session_is_sandboxed();
    if (standing == ATTACHED && can_ask && !supervisor_is_there()) {
        /* A supervisor that is only out of reach must not go on reading a segment that is still. */
        store_relaxed(&segment->released, 1);
        tracker_stop();
        step_aside();
    }
    store_release(&changing, false);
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
    if (linked_lacks_plan())
        return ATTACH_NEEDS_PLAN;
    if (is_late && !detours_install())
        return ATTACH_UNWRITABLE;
    if (!forks_none) {
        prepare();
        blind = is_late ? 0 : allocator_take_over();
        standing = DETACHED;
    }
    watch_forks();
    enum attach_result linked = linked_prepare();
    if (linked != ATTACH_DONE)
        return linked;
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
    return check_in_late(SEGMENT_COLLECTING, false) ? ATTACH_DONE : ATTACH_NO_CHECK_IN;
}

EXPORT uint64_t session_attach(const struct attach_request *request) __asm__(ATTACH_FUNCTION);
uint64_t session_attach(const struct attach_request *request)
{
    if (request->segment_bytes != sizeof *segment)
        return ATTACH_OTHER_RELEASE;
    UNNOTICED;
    session_is_current();
    if (atomic_exchange(&changing, true))
        return ATTACH_TRY_AGAIN;
    enum attach_result result = attach(request);
    store_release(&changing, false);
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
