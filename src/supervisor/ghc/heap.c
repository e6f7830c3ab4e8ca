/*
 * The tracker counts the heap after the program's own major collections. Those may be hours apart,
 * so whenever a count is overdue the supervisor traces the heap itself, as its budget allows.
 */
#include "supervisor/ghc/heap.h"

#include <math.h>
#include <time.h>

#include "profile/census.h"
#include "supervisor/ghc/trace.h"
#include "supervisor/procfs.h"
#include "supervisor/residency.h"
#include "symbols/haskell.h"

enum {
    /* A count is overdue after this part of the process's age, or after the longest wait. */
    COUNTS_PER_AGE = 16,
    LEAST_WAIT_MS = 400,
    LONGEST_WAIT_MS = 60000,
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
    struct profile *profile;
    struct process *process;
    struct collector *collector;
    struct residency *residency;
    struct segment_ghc *shared;
    struct image image;
    struct census *closures, *spare;
    struct trace *trace; /* while one is under way */
    uint64_t census_ns;  /* of the tracker's last count */
    uint64_t counts, counted_ms;
    double used_bytes; /* by closures, live or not */
    double credit_ms;  /* of CPU time, for tracing; a slice may run it into debt */
    bool changed;      /* the process has run since it was counted */
    bool nonmoving;
};

static void *start(const struct runtime_host *host)
{
    struct profile *profile = host->profile;
    struct process *process = host->process;
    struct segment *segment = host->segment;
    struct image image;
    if (atomic_load(&segment->ghc.state) == SEGMENT_GHC_ABSENT ||
        !image_init(&image, process->pid, &segment->ghc))
        return NULL;
    atomic_store(&segment->ghc.force_ms, host->force_gc_ms);
    struct ghc_heap *heap = xcalloc(1, sizeof *heap);
    *heap = (struct ghc_heap){.profile = profile,
                              .process = process,
                              .collector = host->collector,
                              .residency = host->residency,
                              .shared = &segment->ghc,
                              .image = image,
                              .closures = census_new(profile, process, KIND_GHC_HEAP),
                              .spare = census_new(profile, process, KIND_POOL),
                              .counted_ms = process->start_ms,
                              .changed = true};
    return heap;
}

static void stop(void *state)
{
    struct ghc_heap *heap = state;
    trace_free(heap->trace);
    image_release(&heap->image);
    census_free(heap->closures);
    census_free(heap->spare);
    free(heap);
}

static void name_frame(struct profile *profile, uint32_t frame, const char *name)
{
    profile_name_frame(profile, frame, (struct symbol){.function = profile_text(profile, name)});
}

static uint32_t frame_of_label(struct profile *profile, enum haskell_label label)
{
    uint32_t frame =
        profile_frame(profile, profile_module(profile, HASKELL_MODULE, NULL, 0), label);
    if (runtime_frame_is_unnamed(profile, frame))
        name_frame(profile, frame, haskell_label_text(label));
    return frame;
}

/* A frame stands for a return address, so it lies one past the start of the code. */
static uint32_t frame_of_code(struct ghc_heap *heap, uint64_t code)
{
    const struct segment_span *span = image_span(&heap->image, code);
    uint64_t offset = span ? SEGMENT_FRAME_OFFSET(code + 1 - span->bias) : 0;
    return collector_frame(heap->collector,
                           SEGMENT_FRAME(span ? span->module : SEGMENT_NO_MODULE, offset));
}

/* A constructor's name is in its info table, where stripping leaves it. */
static uint32_t frame_of_constructor(struct ghc_heap *heap, uint64_t code)
{
    uint32_t frame = frame_of_code(heap, code);
    bool wanted =
        heap->profile->frames.items[frame].module && runtime_frame_is_unnamed(heap->profile, frame);
    AUTO_FREE char *name = wanted ? image_constructor_name(&heap->image, code) : NULL;
    if (name)
        name_frame(heap->profile, frame, name + (starts_with(name, "main:") ? strlen("main:") : 0));
    return frame;
}

static void enter_band(struct ghc_heap *heap, const struct segment_band *band)
{
    static const enum haskell_label labels[GHC_SORTS] = {
        [GHC_SORT_CONSTRUCTOR] = HASKELL_CONSTRUCTOR,
        [GHC_SORT_FUNCTION] = HASKELL_FUNCTION,
        [GHC_SORT_THUNK] = HASKELL_THUNK,
        [GHC_SORT_PARTIAL] = HASKELL_PARTIAL,
        [GHC_SORT_PINNED] = HASKELL_PINNED,
        [GHC_SORT_BYTES] = HASKELL_BYTES,
        [GHC_SORT_ARRAY] = HASKELL_ARRAY,
        [GHC_SORT_VARIABLE] = HASKELL_VARIABLE,
        [GHC_SORT_THREAD] = HASKELL_THREAD,
        [GHC_SORT_WEAK] = HASKELL_WEAK,
        [GHC_SORT_COMPACT] = HASKELL_COMPACT,
        [GHC_SORT_OTHER] = HASKELL_OTHER,
        [GHC_SORT_DEAD_WEAK] = HASKELL_DEAD_WEAK,
    };
    if (band->sort >= GHC_SORTS || !(band->bytes > 0 && band->bytes <= GHC_HEAP_BYTES) ||
        !(band->closures >= 0 && band->closures <= band->bytes))
        return;
    uint32_t frames[3], depth = 0;
    if (band->sort == GHC_SORT_CONSTRUCTOR)
        frames[depth++] = frame_of_constructor(heap, band->code);
    else if (band->sort < GHC_SORT_PARTIAL)
        frames[depth++] = frame_of_code(heap, band->code);
    if (band->function)
        frames[depth++] = frame_of_code(heap, band->function);
    frames[depth++] = frame_of_label(heap->profile, labels[band->sort]);
    census_count(heap->closures, frames, depth,
                 (struct stock){band->bytes, fmax(band->closures, 1), band->samples, 0, 0});
}

static void enter(struct ghc_heap *heap, const band_list *bands, double spare_bytes)
{
    FOR_EACH(band, *bands)
        enter_band(heap, band);
    census_close(heap->closures);
    uint32_t frame = frame_of_label(heap->profile, HASKELL_SPARE);
    /* A byte of traffic leaves a level, and so shows the count even if nothing has changed. */
    census_count(heap->spare, &frame, 1,
                 (struct stock){spare_bytes, 1, .allocated_bytes = (double)++heap->counts});
    census_close(heap->spare);
    heap->counted_ms = LAST(heap->profile->ticks);
    heap->changed = !bands->count;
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
    if (atomic_load(&heap->shared->census_ns) != serial) {
        bands->count = 0;
        return false;
    }
    heap->census_ns = serial;
    return true;
}

static bool is_overdue(const struct ghc_heap *heap)
{
    uint64_t now_ms = LAST(heap->profile->ticks);
    double wait_ms = (double)(now_ms - heap->process->start_ms) / COUNTS_PER_AGE;
    return heap->changed && (double)(now_ms - heap->counted_ms) >=
                                fmin(fmax(wait_ms, LEAST_WAIT_MS), LONGEST_WAIT_MS);
}

/* A trace that would take longer than the process has lived is better put off. */
static bool is_affordable(const struct ghc_heap *heap, double share)
{
    double age_ms = (double)(LAST(heap->profile->ticks) - heap->process->start_ms);
    double cost_ms = (double)heap->shared->occupied_bytes / TRACED_BYTES_PER_MS;
    return cost_ms <= share * age_ms + SLICE_NS / 1e6;
}

static bool take_trace(struct ghc_heap *heap, double share, band_list *bands)
{
    if (heap->credit_ms < 0 || (!heap->trace && !(is_overdue(heap) && is_affordable(heap, share))))
        return false;
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!heap->trace && image_find_roots(&heap->image))
        heap->trace = trace_new(&heap->image);
    enum trace_result result =
        heap->trace ? trace_continue(heap->trace, SLICE_NS, bands) : TRACE_FAILED;
    if (result != TRACE_UNFINISHED) {
        trace_free(heap->trace);
        heap->trace = NULL;
    }
    heap->nonmoving |= result == TRACE_NONMOVING;
    heap->credit_ms -= (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 1e6;
    return result == TRACE_DONE;
}

static void account(struct ghc_heap *heap, struct runtime_tick tick, struct gauge *gauge)
{
    double resident_bytes =
        residency_within(heap->residency, ghc_runtime.heap.start, ghc_runtime.heap.end);
    /* A program at rest has cores to spare and seldom collects. A busy one pays by its own time. */
    double rest = fmax(1 - tick.cpu_share / BUSY_SHARE, 0);
    double share = SPARE_SHARES * tick.spare_share * rest + TRACE_CPU_SHARE * tick.cpu_share;
    const uint64_t *now_ms = &LAST(heap->profile->ticks);
    /* Until the first collection, all that has been touched is nursery. */
    double occupied = (double)heap->shared->occupied_bytes;
    double used = occupied > 0 ? occupied + (double)heap->shared->nursery_bytes : resident_bytes;
    /* The collection at its exit finds next to nothing. */
    used = heap->used_bytes = tick.alive ? fmin(used, (double)GHC_HEAP_BYTES) : heap->used_bytes;
    struct reading *meter = &gauge->meters[METER_HEAP];
    *meter = (struct reading){meter->low + used, meter->high + used, meter->last + used};

    heap->changed |= tick.cpu_share > 0;
    heap->credit_ms =
        fmin(heap->credit_ms + share * (double)(now_ms[0] - now_ms[-1]), SLICE_NS / 1e6);
    if (!tick.alive || gauge->paused_ms > 0 || heap->nonmoving ||
        atomic_load(&heap->shared->state) != SEGMENT_GHC_COUNTED)
        return;
    AUTO_FREE band_list bands = {0};
    /* The first count may be empty, so that a heap which is never counted is known to be there. */
    if (take_census(heap, &bands) || take_trace(heap, share, &bands) || !heap->counts)
        enter(heap, &bands, fmax(resident_bytes - used, 1));
}

static enum blind tick(void *state, struct runtime_tick tick, struct gauge *gauge)
{
    struct ghc_heap *heap = state;
    account(heap, tick, gauge);
    return heap->nonmoving || atomic_load(&heap->shared->state) != SEGMENT_GHC_COUNTED
               ? BLIND_HASKELL_COLLECTOR
               : BLIND_NOT;
}

const struct runtime ghc_runtime = {
    .symbol = "stg_upd_frame_info",
    .unseen = BLIND_HASKELL,
    .heap = {GHC_HEAP_START, GHC_HEAP_START + GHC_HEAP_BYTES},
    .start = start,
    .tick = tick,
    .stop = stop,
};
