#include "tracker.h"

#include "libc/standalone.h"
#include "lock.h"
#include "outflow.h"
#include "sandbox.h"
#include "scratch.h"
#include "session.h"

enum {
    /* What a sample costs outside the part that is timed: its free, and the supervisor's share. */
    UNTIMED_NS = 120,
    /* A sample that took longer was preempted, or met a page fault or a new frame. */
    MAX_TIMED_NS = 2000,
    LEAST_PATIENCE_NS = 1000000000,
    /* While a check-in is owed, a site looks at the clock each time it has allocated this much. */
    WAITING_BYTES = 4096,
    OWED_CUTS = 64,
};

struct segment_lane tracker_first_lane, tracker_idle_lane;

__thread struct tracker_thread tracker_thread = {.lane = &tracker_first_lane};
struct live tracker_live;

static struct {
    struct segment *segment;
    bool sampling;
    _Atomic uint32_t lanes_taken;
    /* Guards the sampler and the tables' serialised calls. No other lock is taken under it. */
    _Alignas(64) struct lock lock;
    uint64_t overdue_ns; /* when the supervisor will have been silent for too long */
    struct sampler sampler;
    _Atomic uintptr_t lane_owners[SEGMENT_LANES];
    /* Ranges that were unmapped while the lock was not to be had. An `end` of 0 is not yet there.
     */
    struct {
        _Atomic uintptr_t start, end;
    } owed_cuts[OWED_CUTS];
    _Atomic bool owes_cuts;
    _Atomic uint32_t region_changes; /* odd during one */
    struct regions regions;
} tracker;

uint64_t tracker_shield(void)
{
    /* In a static program the calls that jumps.c notices are not seen. */
    return unlikely(tracker_thread.may_jump || standalone_is_in_use()) && tracker.sampling
               ? signals_block()
               : SIGNALS_UNCHANGED;
}

void tracker_miss(void)
{
    if (tracker_segment())
        add_relaxed(&tracker.segment->samples_lost, 1);
}

void tracker_overflow(void)
{
    if (tracker_segment())
        atomic_fetch_or(&tracker.segment->blind, SEGMENT_BLIND_FULL);
}

static bool try_lock(void)
{
    return lock_try(&tracker.lock);
}

static bool lock(void)
{
    if (likely(try_lock()) || lock_wait(&tracker.lock))
        return true;
    if (lock_is_abandoned(&tracker.lock))
        tracker_overflow();
    return false;
}

static void unlock(void)
{
    lock_release(&tracker.lock);
}

/* A region that outlived its mapping would be charged with whatever is mapped there next. */
static void owe_cut(uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < OWED_CUTS; i++) {
        if (atomic_compare_exchange_strong(&tracker.owed_cuts[i].start, &(uintptr_t){0},
                                           start | 1)) {
            atomic_store(&tracker.owed_cuts[i].end, end);
            atomic_store(&tracker.owes_cuts, true);
            return;
        }
    }
    tracker_overflow();
}

/* Under the lock. */
static void open_regions(void)
{
    add_alone(&tracker.region_changes, 1);
    atomic_thread_fence(memory_order_release);
    if (likely(!load_relaxed(&tracker.owes_cuts)) || !atomic_exchange(&tracker.owes_cuts, false))
        return;
    for (size_t i = 0; i < OWED_CUTS; i++) {
        uintptr_t end = atomic_exchange(&tracker.owed_cuts[i].end, 0);
        if (end)
            regions_cut(&tracker.regions, atomic_exchange(&tracker.owed_cuts[i].start, 0) - 1, end);
    }
}

static void close_regions(void)
{
    store_release(&tracker.region_changes, load_relaxed(&tracker.region_changes) + 1);
}

/* Most ranges hold none, and are let through without the lock. */
static bool may_hold_region(uintptr_t start, uintptr_t end)
{
    uint32_t changes = load_acquire(&tracker.region_changes);
    bool touches = regions_touch(&tracker.regions, start, end);
    atomic_thread_fence(memory_order_acquire);
    return touches || changes % 2 || changes != load_relaxed(&tracker.region_changes);
}

/*
 * A lane belongs to an address of thread-local storage. libc reuses those, so threads that come
 * and go reuse lanes, with no hook at their exit.
 */
static COLD void welcome_thread(struct tracker_thread *self)
{
    SHIELDED;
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
    /* Sampling may have stopped for seccomp's strict mode. */
    self->tid = tracker.sampling ? (int32_t)raw_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0) : 0;
    self->random = hash_mix(tracker.sampler.random, (uint64_t)self->tid);
}

/*
 * Returns the floating-point state for `leave`, or 0 if there is nothing to be done here. It holds
 * nothing: a signal handler may come in a second time, and starts with a state of its own.
 */
static inline uint64_t enter(void)
{
    struct tracker_thread *self = &tracker_thread;
    if (!tracker_segment())
        return 0;
    uint32_t state = machine_float_enter();
    if (unlikely(self->incarnation != tracker_live.incarnation))
        welcome_thread(self);
    return UINT64_C(1) << 32 | state;
}

static inline void leave(uint64_t state)
{
    machine_float_leave((uint32_t)state);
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
    /* A fork may have come while another thread was at work. */
    unlock();
    if (load_relaxed(&tracker.region_changes) % 2)
        close_regions();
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
        /* A node that some thread is ending has marks in its address, and cannot be claimed. */
        uint32_t claimed = live_claim(&tracker_live, live_find(&tracker_live, (void *)address));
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

static COLD void answer_poke(struct segment_lane *lane)
{
    SHIELDED;
    if (!try_lock())
        return;
    store_relaxed(&lane->poked, 0);
    uint64_t now_ns = clock_now_ns();
    advance(now_ns);
    expect_supervisor(now_ns);
    /* By the first poke it is clear that this child is not just about to exec. */
    live_adopt(&tracker_live, now_ns);
    open_regions();
    close_regions();
    unlock();
    if (session_is_sandboxed())
        return;
    scratch_sweep();
    sandbox_admit_scanner(tracker.segment);
}

double tracker_decide(const struct request *request)
{
    if (unlikely(tracker_thread.lane == &tracker_idle_lane)) {
        tracker_idle_lane.countdown[request->countdown % SEGMENT_COUNTDOWNS] = INT64_MAX / 2;
        return 0;
    }
    uint64_t state = enter();
    if (!state) {
        if (!tracker.sampling)
            rest_lane(request);
        return 0;
    }
    struct segment_lane *lane = tracker_thread.lane;
    double chance = sampler_decide(&tracker.sampler, lane, &tracker_thread.random, request);
    if (load_relaxed(&lane->poked))
        answer_poke(lane);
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
    walk_stack(tracker.segment, &tracker_thread.stack, request->called, request->return_address,
               stack);
    return stack;
}

/* A stack that was captured before an attach started afresh refers to modules that are gone. */
static bool lock_current(void)
{
    if (!lock()) {
        tracker_miss();
        return false;
    }
    if (likely(tracker_thread.incarnation == tracker_live.incarnation))
        return true;
    unlock();
    return false;
}

/* The work of taking one sample. */
struct errand {
    uint64_t float_state, signals, began_ns;
    uint64_t untimed_ns;
};

static inline bool begin_errand(struct errand *errand)
{
    errand->float_state = enter();
    if (!errand->float_state)
        return false;
    errand->began_ns = clock_now_ns();
    errand->signals = tracker_shield();
    errand->untimed_ns = UNTIMED_NS;
    if (unlikely(errand->signals != SIGNALS_UNCHANGED)) {
        /* Three more such calls are to come: one at the end, and two at the free. */
        uint64_t call_ns = clock_now_ns() - errand->began_ns;
        errand->untimed_ns += 3 * (call_ns < MAX_TIMED_NS ? call_ns : MAX_TIMED_NS);
    }
    return true;
}

static inline void end_errand(const struct errand *errand)
{
    leave(errand->float_state);
    signals_restore(&errand->signals);
}

/* Under the lock. */
static void pay(const struct request *request, double chance, const struct errand *errand)
{
    uint64_t now_ns = clock_now_ns(), timed_ns = now_ns - errand->began_ns;
    add_alone(&tracker.segment->samples_taken, 1);
    add_alone(&tracker.segment->spent_ns, timed_ns + errand->untimed_ns);
    sampler_charge(&tracker.sampler, request, chance,
                   (timed_ns < MAX_TIMED_NS ? timed_ns : MAX_TIMED_NS) + errand->untimed_ns);
    advance(now_ns);
}

void tracker_record(const struct request *request, enum segment_kind kind, struct live_block block,
                    uint32_t replaced)
{
    struct errand errand;
    if (begin_errand(&errand)) {
        struct call_stack buffer;
        block.birth_ns = errand.began_ns;
        block.tid = tracker_thread.tid;
        const struct call_stack *stack = capture(request, kind, &buffer);
        bool overdue = false;
        if (lock_current()) {
            live_insert(&tracker_live, &block, stack, live_claim(&tracker_live, replaced));
            replaced = 0;
            pay(request, block.chance, &errand);
            overdue = block.birth_ns > tracker.overdue_ns;
            if (unlikely(overdue))
                expect_supervisor(block.birth_ns);
            unlock();
        }
        end_errand(&errand);
        if (unlikely(overdue))
            session_review();
    }
    if (replaced)
        tracker_retire(replaced);
}

uint32_t tracker_find(const void *address)
{
    return live_find(&tracker_live, address);
}

void tracker_retire(uint32_t ticket)
{
    /* In a child that no fork handler saw, the segment is still the parent's until this call. */
    session_is_current();
    SHIELDED;
    uint32_t slot = live_claim(&tracker_live, ticket);
    if (!slot)
        return;
    live_retire(&tracker_live, slot);
    if (try_lock()) {
        live_tidy(&tracker_live, slot);
        unlock();
    }
}

void tracker_add_frame(uint32_t ticket, uint64_t frame)
{
    struct errand errand;
    if (!begin_errand(&errand))
        return;
    if (lock_current()) {
        live_add_frame(&tracker_live, ticket, frame, errand.began_ns);
        unlock();
    }
    end_errand(&errand);
}

void tracker_map(const struct request *request, struct region region, double chance)
{
    struct errand errand;
    if (!begin_errand(&errand))
        return;
    struct call_stack buffer;
    region.birth_ns = errand.began_ns;
    region.tid = tracker_thread.tid;
    region.multiple = (float)(1 / chance);
    const struct call_stack *stack = capture(request, region.kind, &buffer);
    if (lock_current()) {
        open_regions();
        regions_add(&tracker.regions, region, stack);
        close_regions();
        if (request)
            pay(request, chance, &errand);
        unlock();
    }
    end_errand(&errand);
}

bool tracker_remap(uintptr_t start, uintptr_t end, uintptr_t new_start, uintptr_t new_end)
{
    bool is_known = may_hold_region(start, end == REGIONS_OWN_END ? start + 1 : end) ||
                    (new_end && may_hold_region(new_start, new_end));
    uint64_t state = is_known ? enter() : 0;
    if (!state)
        return false;
    SHIELDED;
    if (lock()) {
        open_regions();
        if (new_end)
            regions_move(&tracker.regions, start, end, new_start, new_end);
        else
            regions_cut(&tracker.regions, start, end);
        close_regions();
        unlock();
    } else if (start < end) {
        owe_cut(start, end);
        if (new_end)
            tracker_miss();
    }
    leave(state);
    return true;
}

bool tracker_unmap(uintptr_t start, uintptr_t end)
{
    return tracker_remap(start, end, 0, 0);
}
