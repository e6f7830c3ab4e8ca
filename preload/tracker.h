/*
 * The tracker's one instance: the sampler and the tables, with the locking and the per-thread
 * state that make them safe to call from a wrapper. Nothing here changes errno or the
 * floating-point flags, and nothing waits for longer than a few milliseconds.
 */
#pragma once

#include "live.h"
#include "regions.h"
#include "sampler.h"
#include "signals.h"
#include "walk.h"

/* How a thread passes over some of a runtime's objects while it allocates flat out. */
struct skipping {
    uint32_t random, examined; /* `examined` counts from `paced_ns` */
    uint32_t paced_ns;         /* the clock's low half */
    int8_t left;
    uint8_t most,
        next_most; /* that `left` was drawn up to, and will be next; powers of two less 1 */
};

/*
 * Small, because a library that is loaded late draws on a scarce surplus of static TLS. Padded so
 * that all of the library's comes to one cache line: moving jemalloc's by 56 bytes slows it by
 * half.
 */
struct tracker_thread {
    _Alignas(16) struct segment_lane *lane;
    uint64_t random;
    struct bounds stack;
    uint32_t incarnation;
    int32_t tid;
    struct skipping skipping;
    bool may_jump; /* see jumps.c */
    int own_errno; /* in a static program */
};

extern HIDDEN __thread struct tracker_thread tracker_thread
    __attribute__((tls_model("initial-exec")));
extern HIDDEN struct live tracker_live;

/* Its countdowns are never above zero, so a new thread takes the slow path. */
extern HIDDEN struct segment_lane tracker_first_lane;

/* Nothing is sampled on this one. */
extern HIDDEN struct segment_lane tracker_idle_lane;

/* Between these, the thread's blocks are not sampled, since a runtime samples them as its objects.
 */
static inline struct segment_lane *tracker_suspend_lane(void)
{
    struct segment_lane *own = tracker_thread.lane;
    tracker_thread.lane = &tracker_idle_lane;
    return own;
}

static inline void tracker_resume_lane(struct segment_lane *const *own)
{
    /* It may have been given a new one meanwhile. */
    if (likely(tracker_thread.lane == &tracker_idle_lane))
        tracker_thread.lane = *own;
}

/* For the function that the program called, or one that it has jumped to. */
#define REQUEST(size, countdown)                                                                   \
    ((struct request){__builtin_return_address(0), __builtin_dwarf_cfa(), size, countdown})

/* As signals_block, if the calling thread could otherwise be taken away from its work for good. */
uint64_t tracker_shield(void);

/* To the end of the scope. */
#define SHIELDED                                                                                   \
    __attribute__((cleanup(signals_restore), unused)) uint64_t signals_before = tracker_shield()

/* Starts afresh on this segment. With `shared` false nobody reads it, so nothing is sampled. */
void tracker_start(struct segment *segment, bool shared);

/*
 * The same while other threads run, and without the earlier samples. If tracker_hold returns true,
 * it keeps those threads out of the tables until tracker_restart.
 */
bool tracker_hold(void);
void tracker_restart(struct segment *segment, bool shared);

/* Stops sampling until the next start. */
void tracker_stop(void);

/* The process's own segment, or NULL if it is not tracked. */
struct segment *tracker_segment(void);

/* Tell the supervisor that one sample was lost, or that an unknown amount was. */
void tracker_miss(void);
void tracker_overflow(void);

/* Returns the chance with which the request was sampled, or 0. */
double tracker_decide(const struct request *request);

/* The same with the fast path before it, for calls that are less hot than malloc. */
static inline double tracker_sample(struct request *request)
{
    return sampler_pass_request(tracker_thread.lane, request) ? 0 : tracker_decide(request);
}

/* `replaced` is a ticket from tracker_find, or 0. */
void tracker_record(const struct request *request, enum segment_kind kind, struct live_block block,
                    uint32_t replaced);

/* As live_find. Call before the block is released, and give the ticket to retire or record. */
uint32_t tracker_find(const void *address);
void tracker_retire(uint32_t ticket);

/* Gives the stack of a sample whose block cannot be freed meanwhile a new innermost frame. */
void tracker_add_frame(uint32_t ticket, uint64_t frame);

/* A NULL request records the region without a stack. */
void tracker_map(const struct request *request, struct region region, double chance);

/* These return whether either range may have held a region. */
bool tracker_unmap(uintptr_t start, uintptr_t end);
bool tracker_remap(uintptr_t start, uintptr_t end, uintptr_t new_start, uintptr_t new_end);
