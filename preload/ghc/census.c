/*
 * A small heap is read in full. Of a large one every nth block is, from a random start, so that
 * the pause does not depend on the heap's size. A count stands only if its total agrees with the
 * runtime's own, which guards against any layout that is not what it was taken for.
 */
#include "census.h"

#include "peek.h"
#include "runtime.h"

enum {
    LEAST_BLOCKS = 768,
    MOST_BLOCKS = 3072,
    BLOCK_NS = 1500, /* what reading one costs, roughly */
    DEADLINE_NS = 8000000,
    /* Counts may cost these parts of the process's CPU time, and of the time that passes. */
    CPU_THRIFT = 250,
    WALL_THRIFT = 1000,
    /* More would only fill one epoch. */
    COUNTS_PER_AGE = 128,
    MOST_DISAGREEMENTS = 3,
    SLOT_BITS = 13,
};

struct band {
    uint64_t code, function;
    struct ghc_info info;
    uint32_t sort, function_word;
    uint32_t words; /* of each closure, or 0 if that varies */
    uint32_t samples;
    uint64_t total_words, closures, last_block;
};

static struct {
    uint64_t generations[GHC_MAX_GENERATIONS];
    uint32_t generation_count, disagreements;
    uint64_t first_ns, major_ns, counted_ns, counted_cpu_ns, random;

    /* The count in hand. The first bands are one for each sort, without code. */
    struct peeker peeker;
    uint64_t began_cpu_ns; /* of its thread */
    bool nonmoving;
    uint64_t block; /* the number of the one being read, from 1 */
    uint32_t band_count;
    uint16_t slots[1 << SLOT_BITS];
    struct band bands[SEGMENT_GHC_BANDS];
} census;

static uint64_t words_of(const struct ghc_info *info, const uint64_t *head)
{
    return ghc_closure_words(&ghc_releases[ghc_runtime.is.release], ghc_runtime.is.threaded, info,
                             head);
}

static COLD struct band *add_band(uint16_t *slot, uint64_t code, uint64_t function)
{
    static struct band unlisted;
    struct band band = {.code = code, .function = function};
    if (!peek(&census.peeker, code - sizeof band.info, &band.info, sizeof band.info) ||
        !ghc_share_module(code))
        return NULL;
    band.sort = ghc_sort_of(band.info.type);
    band.function_word = ghc_function_word(&band.info);
    if (band.sort <= GHC_SORT_THUNK)
        band.words = (uint32_t)words_of(&band.info, (uint64_t[GHC_HEAD_WORDS]){0});
    if (census.band_count == SEGMENT_GHC_BANDS) {
        unlisted = band;
        unlisted.sort = band.sort < GHC_SORTS ? GHC_SORT_OTHER : GHC_SORTS;
        return &unlisted;
    }
    *slot = (uint16_t)census.band_count++;
    census.bands[*slot] = band;
    return &census.bands[*slot];
}

/* NULL if that is no address of code. */
static inline struct band *band_of(uint64_t code, uint64_t function)
{
    for (uint64_t at = (code + 31 * function) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);;
         at++) {
        uint16_t *slot = &census.slots[at % COUNT_OF(census.slots)];
        if (unlikely(!*slot))
            return add_band(slot, code, function);
        if (likely(census.bands[*slot].code == code && census.bands[*slot].function == function))
            return &census.bands[*slot];
    }
}

static inline void add(struct band *band, uint64_t words, uint64_t closures)
{
    band = band->sort > GHC_SORT_PARTIAL ? &census.bands[band->sort] : band;
    band->total_words += words;
    band->closures += closures;
    band->samples += band->last_block != census.block;
    band->last_block = census.block;
}

/* A pointer to a function carries a tag, and most others in a thunk lead to other thunks. */
static inline uint64_t function_at(uint64_t pointer)
{
    uint64_t code = pointer % 8 ? peek_word(&census.peeker, GHC_UNTAG(pointer)) : 0;
    const struct band *band = code ? band_of(code, 0) : NULL;
    return band && ghc_is_function(band->info.type) ? code : 0;
}

static void count_closures(const uint64_t *at, const uint64_t *end)
{
    for (uint64_t words; at + 2 <= end; at += words) {
        struct band *band = band_of(*at, 0);
        if (unlikely(!band || band->sort == GHC_SORTS))
            return;
        words = band->words;
        if (unlikely(!words)) {
            uint64_t head[GHC_HEAD_WORDS] = {0};
            memcpy(head, at, end - at < GHC_HEAD_WORDS ? (size_t)(end - at) * 8 : sizeof head);
            words = words_of(&band->info, head);
        }
        if (unlikely(words <= band->function_word || words > (uint64_t)(end - at)))
            return;
        if (band->function_word)
            band = band_of(*at, function_at(at[band->function_word]));
        if (likely(band))
            add(band, words, 1);
    }
}

/* `sampled` of the group's blocks stand for it. */
static void count_group(const struct ghc_block *group, uint64_t sampled)
{
    const uint64_t *start = (const uint64_t *)group->start, *end = (const uint64_t *)group->free;
    census.block++;
    if (!(group->flags & (GHC_LARGE | GHC_PINNED | GHC_COMPACT))) {
        count_closures(start, end);
        return;
    }
    /* Nothing says which of a pinned block's objects are live, and the dead keep their room. */
    struct band *band = group->flags & GHC_COMPACT  ? &census.bands[GHC_SORT_COMPACT]
                        : group->flags & GHC_PINNED ? &census.bands[GHC_SORT_PINNED]
                                                    : band_of(*start, 0);
    if (band && band->sort < GHC_SORTS)
        add(band, (uint64_t)(end - start) * sampled / group->blocks, group->blocks == sampled);
}

static const struct ghc_block *descriptor_of(uint64_t address)
{
    return (const struct ghc_block *)ghc_descriptor_of(address);
}

static bool has_survivors(uint64_t address)
{
    const struct ghc_block *group = descriptor_of(address);
    bool is_used = group->start == address && group->generation_number < census.generation_count &&
                   group->generation == census.generations[group->generation_number];
    census.nonmoving |= is_used && (group->flags & GHC_NONMOVING);
    return is_used && (group->flags & GHC_EVACUATED) && ghc_block_heads_group(group, address) &&
           address + group->blocks * GHC_BLOCK <= load_relaxed(&ghc_runtime.heap_end);
}

/* Reads the groups that hold `*next` and every `stride` on. Returns where it has got to. */
static uint64_t count_megablock(uint64_t megablock, uint64_t *next, uint64_t stride)
{
    uint64_t end = megablock + GHC_MEGABLOCK, at = megablock + GHC_FIRST_BLOCK * GHC_BLOCK;
    do {
        const struct ghc_block *group = descriptor_of(at);
        bool counts = has_survivors(at), is_free = group->start == at && group->free == UINT64_MAX;
        uint64_t after = at + (counts || is_free ? group->blocks ?: 1 : 1) * GHC_BLOCK, sampled = 0;
        /* What a free megablock says of those behind it may be out of date. */
        after = counts || after < end ? after : end;
        for (; *next < after; *next += stride)
            sampled += *next >= at;
        if (counts && sampled)
            count_group(group, sampled);
        /* Only a block inside a longer group needs the walk from group to group. */
        at = *next < end && has_survivors(*next) ? *next : after;
    } while (at < end && *next < end);
    return at > end ? (at + GHC_MEGABLOCK - 1) & -GHC_MEGABLOCK : end;
}

/* A debugging runtime protects what it has given back. */
static bool has_descriptors(uint64_t megablock)
{
    uint64_t first = megablock + GHC_FIRST_BLOCK * GHC_BLOCK;
    return is_readable(megablock) && descriptor_of(first)->start == first;
}

static uint64_t cpu_now_ns(clockid_t clock)
{
    struct timespec now = {0};
    raw_syscall(SYS_clock_gettime, clock, (long)&now, 0, 0, 0, 0);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Time that another process was given is lost already, and no reason to give up. */
static bool is_overdue(void)
{
    return clock_now_ns() - census.counted_ns > DEADLINE_NS &&
           cpu_now_ns(CLOCK_THREAD_CPUTIME_ID) - census.began_cpu_ns > DEADLINE_NS;
}

static bool count(uint64_t stride)
{
    census.began_cpu_ns = cpu_now_ns(CLOCK_THREAD_CPUTIME_ID);
    census.peeker = (struct peeker){0};
    memset(census.slots, 0, sizeof census.slots);
    for (census.band_count = 0; census.band_count < GHC_SORTS; census.band_count++)
        census.bands[census.band_count] = (struct band){.sort = census.band_count};
    uint64_t next = GHC_HEAP_START + random_next(&census.random) % stride * GHC_BLOCK;
    for (uint64_t done = GHC_HEAP_START; next < load_relaxed(&ghc_runtime.heap_end);) {
        /* An object of several megablocks has a descriptor only in the first. */
        uint64_t own = next & -GHC_MEGABLOCK, at = own;
        bool found = false;
        for (; at >= done && !(found = has_descriptors(at)); at -= GHC_MEGABLOCK)
            if (is_overdue())
                return false;
        done = found ? count_megablock(at, &next, stride * GHC_BLOCK) : done;
        done = done > own ? done : own + GHC_MEGABLOCK;
        while (next < done)
            next += stride * GHC_BLOCK;
        if (is_overdue())
            return false;
    }
    return true;
}

static bool agrees(uint64_t stride, uint64_t live_bytes)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < census.band_count; i++)
        bytes += census.bands[i].total_words * 8 * stride;
    /* The runtime leaves out the pinned block that each capability is filling. */
    uint64_t allowed = live_bytes / (stride > 1 ? 8 : 50) + 64 * GHC_BLOCK;
    return bytes <= live_bytes + allowed && live_bytes <= bytes + allowed;
}

static void publish(struct segment_ghc *shared, uint64_t stride, uint64_t now_ns)
{
    store_relaxed(&shared->census_ns, 0);
    atomic_thread_fence(memory_order_release);
    uint32_t count = 0;
    for (const struct band *band = census.bands; band < census.bands + census.band_count; band++)
        if (band->total_words)
            shared->bands[count++] = (struct segment_band){band->code,
                                                           band->function,
                                                           band->total_words * 8 * stride,
                                                           band->closures * stride,
                                                           band->sort,
                                                           stride > 1 ? band->samples : 0};
    shared->band_count = count;
    store_release(&shared->census_ns, now_ns);
}

/* Whoever forces collections has chosen to pay for their counts. */
static void count_if_affordable(struct segment *segment, uint64_t live_bytes, uint64_t now_ns)
{
    if (now_ns - census.counted_ns < (now_ns - census.first_ns) / COUNTS_PER_AGE)
        return;
    uint64_t cpu_ns = cpu_now_ns(CLOCK_PROCESS_CPUTIME_ID),
             live_blocks = live_bytes / GHC_BLOCK + 1;
    uint64_t blocks = ((cpu_ns - census.counted_cpu_ns) / CPU_THRIFT +
                       (now_ns - census.counted_ns) / WALL_THRIFT) /
                      BLOCK_NS;
    if (blocks > MOST_BLOCKS || load_relaxed(&segment->ghc.force_ms))
        blocks = MOST_BLOCKS;
    if (blocks < LEAST_BLOCKS && blocks < live_blocks)
        return;
    census.counted_ns = now_ns;
    census.counted_cpu_ns = cpu_ns;
    uint64_t stride = (live_blocks + blocks - 1) / blocks;
    /* An odd one does not keep step with the megablocks. */
    stride |= stride > 2;
    /* The non-moving collector leaves garbage among the live, so only a trace can count its heap.
     */
    bool finished = count(stride) && !census.nonmoving,
         valid = finished && agrees(stride, live_bytes);
    if (valid)
        publish(&segment->ghc, stride, now_ns);
    census.disagreements = valid ? 0 : census.disagreements + finished;
    add_relaxed(&segment->spent_ns, cpu_now_ns(CLOCK_THREAD_CPUTIME_ID) - census.began_cpu_ns);
}

const struct ghc_generation *census_oldest(void)
{
    uint32_t count = census.generation_count;
    return count ? (const struct ghc_generation *)census.generations[count - 1] : NULL;
}

bool census_after_collection(struct segment *segment, const struct ghc_collection *collection)
{
    struct segment_ghc *shared = &segment->ghc;
    store_relaxed(&shared->occupied_bytes, collection->live_bytes);
    if (collection->allocated_bytes > load_relaxed(&shared->nursery_bytes))
        store_relaxed(&shared->nursery_bytes, collection->allocated_bytes);
    if (unlikely(!census.generation_count)) {
        census.generation_count = ghc_find_generations(peek, &census.peeker, census.generations);
        census.random = census.first_ns = census.major_ns = clock_now_ns();
        if (!census.generation_count)
            return false;
    }
    uint32_t oldest = census.generation_count - 1;
    uint64_t force_ms = load_relaxed(&shared->force_ms);
    if (collection->generation == oldest) {
        census.major_ns = clock_now_ns();
        if (!load_relaxed(&segment->paused) && !census.nonmoving)
            count_if_affordable(segment, collection->live_bytes, census.major_ns);
    } else if (force_ms && (clock_now_ns() - census.major_ns) / 1000000 >= force_ms) {
        /* The next collection finds it over its limit, and sets a new one. */
        ((struct ghc_generation *)census.generations[oldest])->max_blocks = 0;
    }
    return census.disagreements < MOST_DISAGREEMENTS;
}
