/*
 * The supervisor traces the heap at an even pace, as far as its budget allows and the program comes
 * to rest. Otherwise it goes by the tracker's counts, made after the program's major collections.
 */
#include "supervisor/ghc/heap.h"

#include <math.h>
#include <time.h>

#include "supervisor/ghc/counts.h"
#include "supervisor/ghc/trace.h"
#include "supervisor/procfs.h"
#include "supervisor/residency.h"

enum {
    /* A count is overdue after this part of the process's age, or after the longest wait. */
    COUNTS_PER_AGE = 16,
    LEAST_WAIT_MS = 400,
    LONGEST_WAIT_MS = 60000,
    /* After so many waits, traces are late. */
    LATE_WAITS = 2,
    /* The supervisor has signals to pass on, too. */
    SLICE_NS = 40000000,
    TRACED_BYTES_PER_MS = 1000000, /* roughly */
    /* Tracing gets this many times the share for asking the kernel. */
    SPARE_SHARES = 4,
};

/* Of a process's own CPU time, for tracing; and of a core, from which it is busy. */
#define TRACE_CPU_SHARE 0.003
#define BUSY_SHARE 0.1

struct ghc_heap {
    struct names names;
    struct segment_ghc *shared;
    struct image image;
    struct counts *counts;
    struct trace *trace;
    uint64_t census_ns;   /* of the tracker's last count */
    uint64_t counted_ms;  /* 0 before the first count */
    uint64_t traced_ms;   /* likewise */
    double used_bytes;    /* by closures, live or not */
    double credit_ms;     /* of CPU time, for tracing; a slice may run it into debt */
    double granted_bytes; /* the heap's size at the last trace that was free of charge */
    bool is_tracing, is_free;
    bool changed; /* the process has run since it was counted */
};

static void *start(const struct runtime_host *host)
{
    struct segment_ghc *shared = &host->segment->ghc;
    struct image image;
    if (atomic_load(&shared->state) == SEGMENT_GHC_ABSENT ||
        !image_init(&image, host->process->pid, shared))
        return NULL;
    atomic_store(&shared->force_ms, host->force_gc_ms);
    struct ghc_heap *heap = xcalloc(1, sizeof *heap);
    *heap = (struct ghc_heap){{*host, &heap->image}, shared, image, .changed = true};
    heap->image.is_own = names_is_own;
    heap->image.context = &heap->names;
    heap->names.provenance = provenance_new(&heap->image);
    heap->counts = counts_new(&heap->names);
    heap->trace = trace_new(&heap->image);
    return heap;
}

static void stop(void *state)
{
    struct ghc_heap *heap = state;
    /* A process that has been let go collects as it did before. */
    atomic_store(&heap->shared->force_ms, 0);
    trace_free(heap->trace);
    counts_free(heap->counts);
    provenance_free(heap->names.provenance);
    image_release(&heap->image);
    free(heap);
}

static uint64_t now_of(const struct ghc_heap *heap)
{
    return LAST(heap->names.host.profile->ticks);
}

static double age_of(const struct ghc_heap *heap)
{
    return (double)(now_of(heap) - heap->names.host.process->start_ms);
}

/* Between one count and the next. */
static double wait_of(const struct ghc_heap *heap)
{
    return fmin(fmax(age_of(heap) / COUNTS_PER_AGE, LEAST_WAIT_MS), LONGEST_WAIT_MS);
}

static bool take_census(struct ghc_heap *heap, band_list *bands)
{
    uint64_t serial = atomic_load(&heap->shared->census_ns);
    uint32_t count = heap->shared->band_count;
    if (!serial || serial == heap->census_ns || count > SEGMENT_GHC_BANDS)
        return false;
    for (uint32_t i = 0; i < count; i++)
        PUSH(*bands, heap->shared->bands[i]);
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&heap->shared->census_ns) != serial)
        return false;
    heap->census_ns = serial;
    return true;
}

/* The tracker's count is by sample and knows no retainers, so it only fills in for late traces. */
static bool needs_census(const struct ghc_heap *heap)
{
    double patience_ms = LATE_WAITS * wait_of(heap) + (double)heap->names.host.force_gc_ms;
    return !heap->traced_ms || (double)(now_of(heap) - heap->traced_ms) > patience_ms;
}

/*
 * A heap's first trace costs far more than the next, which finds most of it settled. So a program
 * at rest gets one free of charge whenever its heap has doubled, or it has been made to collect.
 */
static bool begins_trace(struct ghc_heap *heap, double share, bool rests)
{
    if (!heap->changed || (double)(now_of(heap) - heap->traced_ms) < wait_of(heap) ||
        age_of(heap) < LEAST_WAIT_MS)
        return false;
    double bytes = (double)heap->shared->occupied_bytes;
    heap->is_free = rests && bytes > 2 * heap->granted_bytes;
    if (heap->is_free) {
        heap->granted_bytes = bytes;
        return true;
    }
    /* A trace that would take longer than the process has lived is better put off. */
    return heap->credit_ms >= 0 &&
           (bytes - (double)trace_settled_bytes(heap->trace)) / TRACED_BYTES_PER_MS <=
               share * age_of(heap) + SLICE_NS / 1e6;
}

static bool take_trace(struct ghc_heap *heap, double share, bool rests)
{
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    heap->is_tracing = heap->is_tracing || begins_trace(heap, share, rests);
    if (!heap->is_tracing || (heap->credit_ms < 0 && !heap->is_free))
        return false;
    enum trace_result result = trace_continue(heap->trace, SLICE_NS);
    heap->is_tracing = result == TRACE_UNFINISHED;
    if (!heap->is_free)
        heap->credit_ms -= (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 1e6;
    return result == TRACE_DONE;
}

static void count(struct ghc_heap *heap, struct runtime_tick tick, double spare_bytes)
{
    /* A program at rest has cores to spare and seldom collects. A busy one pays by its own time. */
    double rest = fmax(1 - tick.cpu_share / BUSY_SHARE, 0);
    double share = SPARE_SHARES * tick.spare_share * rest + TRACE_CPU_SHARE * tick.cpu_share;
    const uint64_t *now_ms = &LAST(heap->names.host.profile->ticks);
    heap->credit_ms =
        fmin(heap->credit_ms + share * (double)(now_ms[0] - now_ms[-1]), SLICE_NS / 1e6);
    AUTO_FREE band_list bands = {0};
    bool has_census = take_census(heap, &bands);
    if (has_census && heap->names.host.force_gc_ms)
        heap->granted_bytes = 0;
    if (take_trace(heap, share, rest > 0)) {
        counts_enter_trace(heap->counts, trace_links(heap->trace), spare_bytes);
        heap->counted_ms = heap->traced_ms = *now_ms;
        heap->changed = false;
    } else if ((has_census && needs_census(heap)) || !heap->counted_ms) {
        /* The first may be empty, so that a heap which is never counted is known to be there. */
        bands.count = has_census ? bands.count : 0;
        counts_enter_bands(heap->counts, &bands, spare_bytes);
        heap->counted_ms = *now_ms;
    }
}

static enum blind tick(void *state, struct runtime_tick tick, struct gauge *gauge)
{
    struct ghc_heap *heap = state;
    double resident =
        residency_within(heap->names.host.residency, ghc_runtime.heap.start, ghc_runtime.heap.end);
    /* Until the first collection, all that has been touched is nursery. */
    double occupied = (double)heap->shared->occupied_bytes;
    double used = occupied > 0 ? occupied + (double)heap->shared->nursery_bytes : resident;
    /* The collection at its exit finds next to nothing. */
    used = heap->used_bytes = tick.alive ? fmin(used, (double)GHC_HEAP_BYTES) : heap->used_bytes;
    struct reading *meter = &gauge->meters[METER_HEAP];
    *meter = (struct reading){meter->low + used, meter->high + used, meter->last + used};

    heap->changed |= tick.cpu_share > 0;
    if (atomic_load(&heap->shared->state) != SEGMENT_GHC_COUNTED)
        return BLIND_HASKELL_COLLECTOR;
    if (tick.alive && gauge->paused_ms <= 0)
        count(heap, tick, fmax(resident - used, 1));
    names_add_provenance(&heap->names);
    return BLIND_NOT;
}

const struct runtime ghc_runtime = {
    .symbol = "stg_upd_frame_info",
    .unseen = BLIND_HASKELL,
    .heap = {GHC_HEAP_START, GHC_HEAP_START + GHC_HEAP_BYTES},
    .heap_name = "the Haskell heap or its garbage",
    .start = start,
    .tick = tick,
    .stop = stop,
};
