#include "tracker.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "outflow.h"
#include "session.h"

enum {
    /* What a sample costs outside the part that is timed: its free, and the supervisor's share. */
    UNTIMED_NS = 120,
    /* A sample that took longer was preempted, or met a page fault or a new frame. */
    MAX_TIMED_NS = 2000,
    LEAST_PATIENCE_NS = 1000000000,
    /* While a check-in is owed, a site looks at the clock each time it has allocated this much. */
    WAITING_BYTES = 4096,
};

struct segment_lane tracker_first_lane;

__thread struct tracker_thread tracker_thread = {.lane = &tracker_first_lane};
struct live tracker_live;

static struct {
    struct segment *segment;
    bool sampling;
    _Atomic uint32_t lanes_taken;
    /* Guards the sampler and the tables' serialised calls. No other lock is taken under it. */
    _Alignas(64) _Atomic uint32_t lock;
    uint64_t overdue_ns; /* when the supervisor will have been silent for too long */
    struct sampler sampler;
    _Atomic uintptr_t lane_owners[SEGMENT_LANES];
    struct regions regions;
} tracker;

static bool try_lock(void)
{
    return !load_relaxed(&tracker.lock) &&
           !atomic_exchange_explicit(&tracker.lock, 1, memory_order_acquire);
}

/* Gives up after some 20 ms, since the holder may have been stopped by the thread that waits. */
static bool lock(void)
{
    for (int tries = 0; tries < 300; tries++) {
        if (likely(try_lock()))
            return true;
        struct timespec nap = {.tv_nsec = 50000};
        if (tries < 100)
            machine_relax();
        else
            raw_syscall(SYS_futex, (long)&tracker.lock, FUTEX_WAIT_PRIVATE, 1, (long)&nap, 0, 0);
    }
    add_relaxed(&tracker.segment->samples_lost, 1);
    return false;
}

static void unlock(void)
{
    store_release(&tracker.lock, 0);
}

/*
 * A lane belongs to an address of thread-local storage. libc reuses those, so threads that come
 * and go reuse lanes, with no hook at their exit.
 */
static COLD void welcome_thread(struct tracker_thread *self)
{
    uint32_t taken = load_relaxed(&tracker.lanes_taken), lane = 0;
    while (lane < taken && lane < SEGMENT_LANES &&
           load_relaxed(&tracker.lane_owners[lane]) != (uintptr_t)self)
        lane++;
    if (lane == taken || lane == SEGMENT_LANES) {
        taken = add_relaxed(&tracker.lanes_taken, 1);
        lane = taken % SEGMENT_LANES;
        store_relaxed(&tracker.lane_owners[lane], (uintptr_t)self);
        if (taken < SEGMENT_LANES)
            add_relaxed(&tracker.segment->lanes_used, 1);
    }
    self->lane = &tracker.segment->lanes[lane];
    /* The request in hand was charged to another lane. This also renews one that is reused. */
    self->lane->generation = 0;
    self->incarnation = tracker_live.incarnation;
    self->tid = (int32_t)raw_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
    self->random = hash_mix(tracker.sampler.random, (uint64_t)self->tid);
}

/* Returns the floating-point state for `leave`, or 0 if there is nothing to be done here. */
static inline uint64_t enter(void)
{
    struct tracker_thread *self = &tracker_thread;
    if (self->busy || !tracker_segment())
        return 0;
    self->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    uint32_t state = machine_float_enter();
    if (unlikely(self->incarnation != tracker_live.incarnation))
        welcome_thread(self);
    return UINT64_C(1) << 32 | state;
}

static inline void leave(uint64_t state)
{
    machine_float_leave((uint32_t)state);
    atomic_signal_fence(memory_order_seq_cst);
    tracker_thread.busy = false;
}

/* A supervisor ticks 128 times as the run's age doubles, and at least every ten seconds. */
static void expect_supervisor(uint64_t now_ns)
{
    uint64_t patience_ns = (now_ns - tracker.sampler.start_ns) / 32, most_ns = 40000000000;
    tracker.overdue_ns =
        now_ns + LEAST_PATIENCE_NS + (patience_ns < most_ns ? patience_ns : most_ns);
}

static void start_on(struct segment *segment, bool shared)
{
    uint64_t now_ns = shared ? clock_now_ns() : 0;
    uint64_t seed = hash_mix(now_ns, (uintptr_t)segment);
    live_init(&tracker_live, segment, random_next(&seed));
    regions_init(&tracker.regions, segment, &tracker_live.stacks, random_next(&seed));
    if (shared) {
        sampler_init(&tracker.sampler, now_ns, random_next(&seed));
        expect_supervisor(now_ns);
    }
    tracker_thread.lane = &tracker_first_lane;
    tracker.segment = segment;
    atomic_thread_fence(memory_order_release);
    tracker.sampling = shared;
}

void tracker_start(struct segment *segment, bool shared)
{
    store_relaxed(&tracker.lock, 0);
    store_relaxed(&tracker.lanes_taken, 0);
    start_on(segment, shared);
}

bool tracker_hold(void)
{
    return try_lock();
}

void tracker_restart(struct segment *segment, bool shared)
{
    if (!segment) {
        unlock();
        return;
    }
    /* Frees went unseen meanwhile, so any of the samples may be of a block that is gone. */
    live_init(&tracker_live, segment, 0);
    for (uint32_t slot = 1; slot <= tracker_live.used; slot++) {
        uint64_t address = load_acquire(&tracker_live.nodes[slot].address);
        /* The top two bits mark a node that some thread is ending. */
        uint32_t claimed =
            address && !(address >> 62) ? live_claim(&tracker_live, (void *)address) : 0;
        if (claimed)
            live_retire(&tracker_live, claimed);
        live_tidy(&tracker_live, claimed ?: slot);
    }
    /* The other threads keep their lanes, and the supervisor's first poke wakes any that rest. */
    uint32_t lanes = load_relaxed(&tracker.lanes_taken);
    store_relaxed(&segment->lanes_used, lanes < SEGMENT_LANES ? lanes : SEGMENT_LANES);
    start_on(segment, shared);
    unlock();
}

void tracker_stop(void)
{
    tracker.sampling = false;
}

struct segment *tracker_segment(void)
{
    return session_is_current() && tracker.sampling ? tracker.segment : NULL;
}

/* An untracked process still has lanes, with countdowns that keep it on the fast path. */
static COLD void rest_lane(const struct request *request)
{
    struct tracker_thread *self = &tracker_thread;
    bool is_waiting = session_retry();
    if (!tracker.segment || tracker.sampling)
        return;
    if (self->incarnation != tracker_live.incarnation)
        welcome_thread(self);
    if (is_waiting)
        self->lane->countdown[request->countdown % SEGMENT_COUNTDOWNS] = WAITING_BYTES;
    else
        for (size_t i = 0; i < SEGMENT_COUNTDOWNS; i++)
            self->lane->countdown[i] = INT64_MAX / 2;
}

static void advance(uint64_t now_ns)
{
    sampler_advance(&tracker.sampler, now_ns, load_relaxed(&tracker.segment->budget_ppm));
}

double tracker_decide(const struct request *request)
{
    uint64_t state = enter();
    if (!state) {
        if (!tracker.sampling)
            rest_lane(request);
        return 0;
    }
    struct segment_lane *lane = tracker_thread.lane;
    double chance = sampler_decide(&tracker.sampler, lane, &tracker_thread.random, request);
    if (load_relaxed(&lane->poked) && try_lock()) {
        store_relaxed(&lane->poked, 0);
        uint64_t now_ns = clock_now_ns();
        advance(now_ns);
        expect_supervisor(now_ns);
        /* By the first poke it is clear that this child is not just about to exec. */
        live_adopt(&tracker_live, now_ns);
        unlock();
    }
    sampler_refresh(&tracker.sampler, lane, &tracker_thread.random);
    leave(state);
    outflow_follow_pause(tracker.segment);
    if (unlikely(load_relaxed(&tracker.segment->released)))
        session_review();
    return chance;
}

static const struct call_stack *capture(const struct request *request, enum segment_kind kind,
                                        struct call_stack *stack)
{
    if (!request || load_relaxed(&tracker.segment->paused))
        return NULL;
    stack->kind = kind;
    walk_stack(tracker.segment, &tracker_thread.bounds,
               request->first_frame ?: request->return_address, stack);
    return stack;
}

/* A stack that was captured before an attach started afresh refers to modules that are gone. */
static bool lock_current(void)
{
    if (!lock())
        return false;
    if (likely(tracker_thread.incarnation == tracker_live.incarnation))
        return true;
    unlock();
    return false;
}

/* Under the lock. */
static void pay(const struct request *request, double chance, uint64_t began_ns)
{
    uint64_t now_ns = clock_now_ns(), timed_ns = now_ns - began_ns;
    add_alone(&tracker.segment->samples_taken, 1);
    add_alone(&tracker.segment->spent_ns, timed_ns + UNTIMED_NS);
    sampler_charge(&tracker.sampler, request, chance,
                   (timed_ns < MAX_TIMED_NS ? timed_ns : MAX_TIMED_NS) + UNTIMED_NS);
    advance(now_ns);
}

void tracker_record(const struct request *request, enum segment_kind kind, struct live_block block,
                    uint32_t replaced)
{
    uint64_t state = enter();
    if (state) {
        struct call_stack buffer;
        block.birth_ns = clock_now_ns();
        block.tid = tracker_thread.tid;
        const struct call_stack *stack = capture(request, kind, &buffer);
        bool overdue = false;
        if (lock_current()) {
            live_insert(&tracker_live, &block, stack, replaced);
            replaced = 0;
            pay(request, block.chance, block.birth_ns);
            overdue = block.birth_ns > tracker.overdue_ns;
            if (unlikely(overdue))
                expect_supervisor(block.birth_ns);
            unlock();
        }
        leave(state);
        if (unlikely(overdue))
            session_review();
    }
    if (replaced)
        tracker_retire(replaced);
}

uint32_t tracker_claim(const void *address)
{
    uint32_t slot = live_claim(&tracker_live, address);
    /* In a child that no fork handler saw, the segment is still the parent's until this call. */
    if (slot)
        session_is_current();
    return slot;
}

void tracker_retire(uint32_t slot)
{
    live_retire(&tracker_live, slot);
    if (!tracker_thread.busy && try_lock()) {
        live_tidy(&tracker_live, slot);
        unlock();
    }
}

void tracker_map(const struct request *request, struct region region, double chance)
{
    uint64_t state = enter();
    if (!state)
        return;
    struct call_stack buffer;
    region.birth_ns = clock_now_ns();
    region.tid = tracker_thread.tid;
    region.multiple = (float)(1 / chance);
    const struct call_stack *stack = capture(request, region.kind, &buffer);
    if (lock_current()) {
        regions_add(&tracker.regions, region, stack);
        if (request)
            pay(request, chance, region.birth_ns);
        unlock();
    }
    leave(state);
}

void tracker_remap(uintptr_t start, uintptr_t end, uintptr_t new_start, uintptr_t new_end)
{
    uint64_t state = tracker.regions.count ? enter() : 0;
    if (!state)
        return;
    if (lock()) {
        if (new_end)
            regions_move(&tracker.regions, start, end, new_start, new_end);
        else
            regions_cut(&tracker.regions, start, end);
        unlock();
    }
    leave(state);
}

void tracker_unmap(uintptr_t start, uintptr_t end)
{
    tracker_remap(start, end, 0, 0);
}
