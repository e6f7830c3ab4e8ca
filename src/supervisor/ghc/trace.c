/*
 * Closures of the oldest generation stay in place until a major collection, so they are marked at
 * leisure, over many ticks if need be. Younger ones move at every minor collection. They are marked
 * in one go, from the roots and from the old closures that point to them, and that work stands only
 * if no collection has come between. The two kinds of pass alternate until neither finds more.
 *
 * What dies while a trace is under way is still counted. A pointer that the program moves from
 * ahead of the trace to behind it can be missed, so a count may now and then read low.
 */
#include "supervisor/ghc/trace.h"

#include <time.h>

#include "base/intern.h"
#include "supervisor/ghc/scan.h"
#include "supervisor/procfs.h"

enum {
    /* Passes over the young that come to nothing, in one call and in all. */
    TRIES_PER_CALL = 2,
    MOST_TRIES = 24,
    MOST_LISTED = 1 << 24,
    CLOSURES_PER_LOOK = 4096,
};

#define MAX_MODULE_BYTES (UINT64_C(1) << 32)

enum age { YOUNG, OLD, AGES };

struct item {
    uint64_t address;
    uint32_t stamp; /* it is in every copy from then on */
};

typedef ARRAY(struct item) item_list;

struct megablock {
    /* One bit for two words, which is the least that a closure takes. */
    uint64_t marks[GHC_BLOCKS][GHC_BLOCK / 16 / 64];
    struct block {
        uint8_t known, age;
        uint8_t whole; /* its sort, if the group counts as one piece; else 0 */
    } blocks[GHC_BLOCKS];
};

struct tally {
    uint64_t code, function;
    uint32_t sort;
    uint64_t bytes[AGES], closures[AGES];
};

struct trace {
    struct image *image;
    struct scan scan;
    ARRAY(struct megablock *) megablocks;
    address_list young_blocks;
    uint8_t *static_marks[SEGMENT_GHC_SPANS]; /* by span: one bit for each word */
    item_list work[AGES];
    item_list tentative;  /* old closures that young ones point to */
    address_list bridges; /* old closures that point to young ones */
    struct intern tally_numbers;
    ARRAY(struct tally) tallies;
    ARRAY(uint32_t) last_tally; /* by shape: 1 more than the one that it last went to */
    struct intern resting;      /* the threads as they were at first */
    uint32_t resting_count;
    uint64_t majors; /* when it began */
    uint32_t fresh;  /* no copy from before this stamp is used */
    unsigned tries;
    bool collecting; /* a major collection is under way */
    bool nonmoving;
};

static struct megablock *megablock_of(struct trace *trace, uint64_t address)
{
    uint64_t number = (address - GHC_HEAP_START) / GHC_MEGABLOCK;
    EXTEND(trace->megablocks, number + 1);
    struct megablock **megablock = &trace->megablocks.items[number];
    return *megablock ?: (*megablock = xcalloc(1, sizeof **megablock));
}

static bool read_descriptor_of(struct trace *trace, uint64_t address, uint32_t stamp,
                               struct ghc_block *group)
{
    const void *view = mirror_view(trace->scan.mirror, ghc_descriptor_of(address), stamp);
    if (view)
        memcpy(group, view, sizeof *group);
    return view && group->start == (address & -GHC_BLOCK) &&
           group->generation_number < trace->image->generation_count &&
           group->generation == trace->image->generations[group->generation_number];
}

/* NULL if no closure can start in that block. */
static const struct block *block_of(struct trace *trace, uint64_t address, uint32_t stamp)
{
    uint64_t number = (address - GHC_HEAP_START) / GHC_MEGABLOCK;
    size_t index = address % GHC_MEGABLOCK / GHC_BLOCK;
    if (number < trace->megablocks.count && trace->megablocks.items[number] &&
        trace->megablocks.items[number]->blocks[index].known)
        return &trace->megablocks.items[number]->blocks[index];
    struct ghc_block group;
    if (!read_descriptor_of(trace, address, stamp, &group))
        return NULL;
    trace->nonmoving |= group.flags & GHC_NONMOVING;
    bool is_old =
        group.generation_number && group.generation_number == trace->image->generation_count - 1;
    trace->collecting |= is_old && !(group.flags & GHC_EVACUATED);
    if (!is_old)
        PUSH(trace->young_blocks, group.start);
    struct block *block = &megablock_of(trace, address)->blocks[index];
    *block = (struct block){true, is_old,
                            group.flags & GHC_COMPACT  ? GHC_SORT_COMPACT
                            : group.flags & GHC_PINNED ? GHC_SORT_PINNED
                                                       : 0};
    return block;
}

static uint64_t *mark_of(struct trace *trace, uint64_t address, uint64_t *bit)
{
    *bit = UINT64_C(1) << (address / 16 % 64);
    return &trace->megablocks.items[(address - GHC_HEAP_START) / GHC_MEGABLOCK]
                ->marks[address % GHC_MEGABLOCK / GHC_BLOCK][address % GHC_BLOCK / 16 / 64];
}

/* NULL if the address lies in no module. */
static uint8_t *static_mark_of(struct trace *trace, uint64_t address, uint8_t *bit)
{
    const struct segment_span *span = image_span(trace->image, address);
    if (!span || span->end - span->start > MAX_MODULE_BYTES)
        return NULL;
    uint8_t **marks = &trace->static_marks[span - trace->image->spans.items];
    *marks = *marks ?: xcalloc((span->end - span->start) / 64 + 1, 1);
    *bit = (uint8_t)(1 << (address - span->start) / 8 % 8);
    return *marks + (address - span->start) / 64;
}

/* A young pass may have to be thrown away, so what it finds among the old is not marked yet. */
static void reach_static(struct trace *trace, uint64_t address, uint32_t stamp, enum age from)
{
    uint8_t bit, *mark = static_mark_of(trace, address, &bit);
    if (!mark || (*mark & bit))
        return;
    *mark |= from == OLD ? bit : 0;
    PUSH(*(from == OLD ? &trace->work[OLD] : &trace->tentative), (struct item){address, stamp});
}

/* The region that holds an address, or 0. Its groups of blocks each point to it. */
static uint64_t compact_region_of(struct trace *trace, uint64_t address, uint32_t stamp)
{
    struct ghc_block group = {0};
    uint64_t region = 0;
    read_descriptor_of(trace, address, stamp, &group);
    if (!(group.flags & GHC_COMPACT) ||
        (!group.blocks && !mirror_read(&trace->image->pid, group.link, &group, sizeof group)))
        return 0;
    mirror_copy(trace->scan.mirror, GHC_UNTAG(group.start) + 8, stamp, &region, 1);
    return ghc_in_heap(region) ? region : 0;
}

/* Queues a closure that is not marked yet. Returns whether it is young. */
static bool reach(struct trace *trace, uint64_t pointer, uint32_t stamp, enum age from)
{
    uint64_t address = GHC_UNTAG(pointer), bit;
    if (!ghc_in_heap(address)) {
        reach_static(trace, address, stamp, from);
        return false;
    }
    const struct block *block = block_of(trace, address, stamp);
    uint64_t region =
        !block || block->whole == GHC_SORT_COMPACT ? compact_region_of(trace, address, stamp) : 0;
    if (region)
        block = block_of(trace, address = region, stamp);
    /* A block that is free by now held a young closure when the pointer was read. */
    if (!block)
        return true;
    address = block->whole ? address & -GHC_BLOCK : address;
    uint64_t *mark = mark_of(trace, address, &bit);
    if (*mark & bit)
        return block->age == YOUNG;
    if (block->age == OLD && from == YOUNG) {
        PUSH(trace->tentative, (struct item){address, stamp});
        return false;
    }
    *mark |= bit;
    PUSH(trace->work[block->age], (struct item){address, stamp});
    return block->age == YOUNG;
}

static struct tally *tally_of(struct trace *trace, uint32_t sort, uint64_t code, uint64_t function)
{
    uint64_t key[] = {sort, code, function};
    uint32_t number = intern_number(&trace->tally_numbers, key, sizeof key);
    if (number == trace->tallies.count)
        PUSH(trace->tallies, (struct tally){code, function, sort, {0}, {0}});
    return &trace->tallies.items[number];
}

static void count_scanned(struct trace *trace, enum age age)
{
    const struct scan *scan = &trace->scan;
    EXTEND(trace->last_tally, scan->shape.number + 1);
    uint32_t *last = &trace->last_tally.items[scan->shape.number];
    if (!*last || trace->tallies.items[*last - 1].function != scan->function) {
        const struct tally *tally =
            tally_of(trace, scan->shape.sort,
                     scan->shape.sort <= GHC_SORT_PARTIAL ? scan->shape.code : 0, scan->function);
        *last = (uint32_t)(tally - trace->tallies.items) + 1;
    }
    trace->tallies.items[*last - 1].bytes[age] += scan->bytes;
    trace->tallies.items[*last - 1].closures[age]++;
}

/* A pinned group, or the first of a compact region's, which has the region's size. */
static void count_whole(struct trace *trace, uint64_t address, const struct block *block)
{
    struct ghc_block group;
    if (!read_descriptor_of(trace, address, trace->fresh, &group) ||
        !ghc_block_heads_group(&group, address))
        return;
    struct tally *tally = tally_of(trace, block->whole, 0, 0);
    enum { REGION_SIZE_WORD = 4 };
    uint64_t words = (group.free - group.start) / 8;
    if (block->whole == GHC_SORT_COMPACT)
        mirror_copy(trace->scan.mirror, address + sizeof words * REGION_SIZE_WORD, trace->fresh,
                    &words, 1);
    tally->bytes[block->age] += 8 * words;
    tally->closures[block->age]++;
}

/* Follows the pointers of the closure that was scanned last. Returns whether one is young. */
static bool reach_targets(struct trace *trace, enum age from)
{
    bool young = false;
    for (uint32_t i = trace->scan.targets.count; i--;)
        young |= reach(trace, trace->scan.targets.items[i], trace->scan.stamp, from);
    return young;
}

static bool visit(struct trace *trace, struct item item, enum age age)
{
    uint32_t stamp = item.stamp > trace->fresh ? item.stamp : trace->fresh;
    const struct block *block =
        ghc_in_heap(item.address) ? block_of(trace, item.address, stamp) : NULL;
    if (block && block->whole) {
        count_whole(trace, item.address, block);
        return true;
    }
    /* The copy may be from before the closure was promoted into it. */
    if (!scan_closure(&trace->scan, item.address, stamp) &&
        !scan_closure(&trace->scan, item.address, mirror_now(trace->scan.mirror)))
        return false;
    if (block && trace->scan.bytes && trace->scan.shape.sort < GHC_SORTS)
        count_scanned(trace, age);
    /* A thread that has taken what an MVar held may put it back before its stack is read again. */
    uint32_t type = trace->scan.shape.info.type;
    bool is_empty = (type == GHC_MVAR_CLEAN || type == GHC_MVAR_DIRTY) &&
                    trace->scan.targets.count && !ghc_in_heap(LAST(trace->scan.targets));
    if ((reach_targets(trace, age) || is_empty) && age == OLD)
        PUSH(trace->bridges, item.address);
    return true;
}

static bool read_generation(struct trace *trace, uint32_t number, struct ghc_generation *generation)
{
    return mirror_read(&trace->image->pid, trace->image->generations[number], generation,
                       sizeof *generation);
}

/* A collection counts for the oldest generation that it collects. */
static uint64_t collections_from(struct trace *trace, uint32_t first)
{
    uint64_t sum = 0;
    struct ghc_generation generation;
    for (uint32_t i = first; i < trace->image->generation_count; i++)
        sum += read_generation(trace, i, &generation) ? generation.collections : UINT32_MAX;
    return sum;
}

static void forget_young(struct trace *trace)
{
    FOR_EACH(address, trace->young_blocks) {
        struct megablock *megablock = megablock_of(trace, *address);
        size_t index = *address % GHC_MEGABLOCK / GHC_BLOCK;
        megablock->blocks[index].known = false;
        memset(megablock->marks[index], 0, sizeof megablock->marks[index]);
    }
    FOR_EACH(tally, trace->tallies)
        tally->bytes[YOUNG] = tally->closures[YOUNG] = 0;
    trace->young_blocks.count = trace->work[YOUNG].count = trace->tentative.count = 0;
    trace->fresh = mirror_now(trace->scan.mirror);
}

static bool is_marked(struct trace *trace, uint64_t pointer)
{
    uint64_t address = GHC_UNTAG(pointer), bit;
    const struct block *block =
        ghc_in_heap(address) ? block_of(trace, address, trace->fresh) : NULL;
    return block ? *mark_of(trace, block->whole ? address & -GHC_BLOCK : address, &bit) & bit
                 : !ghc_in_heap(address);
}

/* For a closure that is counted already, and may have changed since. */
static bool revisit(struct trace *trace, uint64_t address)
{
    if (!scan_closure(&trace->scan, address, trace->fresh))
        return false;
    reach_targets(trace, YOUNG);
    return true;
}

/*
 * The collector ends a thread that waits for what nothing else refers to, so such a one is no root.
 * But one that has run since the trace began has left the queue in which it would have been met.
 */
static bool reach_thread(struct trace *trace, uint64_t thread, const struct thread_state *state)
{
    uint32_t number = intern_number(&trace->resting, state->progress, sizeof state->progress);
    bool has_run = trace->resting_count && number >= trace->resting_count;
    if (has_run && is_marked(trace, thread))
        return revisit(trace, thread);
    if (has_run || !state->waits_in_heap)
        reach(trace, thread, trace->fresh, YOUNG);
    return true;
}

/* Adds to `count` those that have not finished. */
static bool reach_threads(struct trace *trace, uint64_t thread, uint32_t *count)
{
    uint64_t words[SCAN_THREAD_WORDS];
    for (uint32_t listed = 0; ghc_in_heap(thread); listed++) {
        size_t size = trace->image->release->thread_words;
        const struct shape *shape =
            mirror_copy(trace->scan.mirror, thread, trace->fresh, words, size) == size
                ? image_shape(trace->image, words[0])
                : NULL;
        if (!shape || shape->info.type != GHC_TSO || listed == MOST_LISTED)
            return false;
        struct thread_state state = scan_thread_state(trace->image, words);
        if (state.running || (!state.finished && !reach_thread(trace, thread, &state)))
            return false;
        *count += !state.finished;
        thread = state.next;
    }
    return true;
}

static bool reach_roots(struct trace *trace)
{
    struct ghc_generation generation;
    uint32_t threads = 0;
    for (uint32_t i = 0; i < trace->image->generation_count; i++)
        if (!read_generation(trace, i, &generation) ||
            !reach_threads(trace, generation.threads, &threads))
            return false;
    trace->resting_count = trace->resting_count ?: trace->resting.count;
    trace->scan.targets.count = 0;
    /* A collection empties the lists of threads while it lasts. */
    if (!threads || !image_stable_pointers(trace->image, &trace->scan.targets))
        return false;
    trace->scan.stamp = mirror_now(trace->scan.mirror);
    reach_targets(trace, YOUNG);
    FOR_EACH(bridge, trace->bridges)
        if (!revisit(trace, *bridge))
            return false;
    return true;
}

/* A weak pointer keeps its value and its finalizer for as long as its key is kept otherwise. */
static bool reach_weak(struct trace *trace)
{
    enum { KEY = 2, VALUE, FINALIZER, NEXT, WORDS };
    struct ghc_generation generation;
    uint64_t words[WORDS];
    for (uint32_t i = 0, count = 0; i < trace->image->generation_count; i++) {
        if (!read_generation(trace, i, &generation))
            return false;
        for (uint64_t weak = generation.weak_pointers; weak; weak = words[NEXT]) {
            if (count++ == MOST_LISTED ||
                mirror_copy(trace->scan.mirror, weak, trace->fresh, words, WORDS) != WORDS)
                return false;
            const struct shape *shape = image_shape(trace->image, words[0]);
            if (!shape || shape->info.type != GHC_WEAK)
                continue;
            if (!is_marked(trace, words[KEY])) {
                struct tally *dead = tally_of(trace, GHC_SORT_DEAD_WEAK, 0, 0);
                dead->bytes[YOUNG] += sizeof words;
                dead->closures[YOUNG]++;
                continue;
            }
            reach(trace, weak, trace->fresh, YOUNG);
            reach(trace, words[VALUE], trace->fresh, YOUNG);
            reach(trace, words[FINALIZER], trace->fresh, YOUNG);
        }
    }
    return true;
}

static bool drain_young(struct trace *trace)
{
    while (trace->work[YOUNG].count)
        if (!visit(trace, trace->work[YOUNG].items[--trace->work[YOUNG].count], YOUNG))
            return false;
    return true;
}

static bool pass_over_young(struct trace *trace)
{
    uint64_t collections = collections_from(trace, 0);
    forget_young(trace);
    if (!reach_roots(trace) || !drain_young(trace) || !reach_weak(trace) || !drain_young(trace) ||
        collections_from(trace, 0) != collections)
        return false;
    FOR_EACH(item, trace->tentative)
        reach(trace, item->address, item->stamp, OLD);
    trace->tentative.count = 0;
    return true;
}

/* False if it has to stop for now. */
static bool pass_over_old(struct trace *trace, uint64_t deadline_ns)
{
    item_list *work = &trace->work[OLD];
    for (unsigned count = 1; work->count; count++) {
        struct item item = work->items[--work->count];
        /* Anything else that is malformed was never a closure. */
        if (!visit(trace, item, OLD) && trace->scan.shape.sort == GHC_SORT_THREAD) {
            PUSH(*work, item);
            trace->tries++;
            return false;
        }
        if (count % CLOSURES_PER_LOOK == 0 && clock_ns(CLOCK_THREAD_CPUTIME_ID) > deadline_ns)
            return false;
    }
    return true;
}

static enum trace_result advance(struct trace *trace, uint64_t deadline_ns)
{
    for (unsigned tries = 0; tries < TRIES_PER_CALL && pass_over_old(trace, deadline_ns);) {
        if (!pass_over_young(trace)) {
            tries++;
            trace->tries++;
        } else if (!trace->work[OLD].count) {
            return TRACE_DONE;
        }
        if (clock_ns(CLOCK_THREAD_CPUTIME_ID) > deadline_ns)
            break;
    }
    return trace->tries < MOST_TRIES ? TRACE_UNFINISHED : TRACE_FAILED;
}

enum trace_result trace_continue(struct trace *trace, uint64_t budget_ns, band_list *bands)
{
    uint32_t oldest = trace->image->generation_count - 1;
    if (collections_from(trace, oldest) != trace->majors)
        return TRACE_FAILED;
    trace->fresh = mirror_now(trace->scan.mirror);
    enum trace_result result = advance(trace, clock_ns(CLOCK_THREAD_CPUTIME_ID) + budget_ns);
    if (trace->nonmoving)
        return TRACE_NONMOVING;
    if (trace->collecting || collections_from(trace, oldest) != trace->majors)
        return TRACE_FAILED;
    FOR_EACH(tally, trace->tallies)
        if (result == TRACE_DONE && tally->bytes[YOUNG] + tally->bytes[OLD])
            PUSH(*bands,
                 (struct segment_band){
                     tally->code, tally->function, (float)(tally->bytes[YOUNG] + tally->bytes[OLD]),
                     (float)(tally->closures[YOUNG] + tally->closures[OLD]), tally->sort, 0});
    return result;
}

struct trace *trace_new(struct image *image)
{
    struct trace *trace = xcalloc(1, sizeof *trace);
    trace->image = image;
    trace->scan = (struct scan){.image = image, .mirror = mirror_new(image->pid)};
    trace->majors = collections_from(trace, image->generation_count - 1);
    return trace;
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    FOR_EACH(megablock, trace->megablocks)
        free(*megablock);
    void *arrays[] = {trace->megablocks.items, trace->young_blocks.items, trace->work[YOUNG].items,
                      trace->work[OLD].items,  trace->tentative.items,    trace->bridges.items,
                      trace->tallies.items,    trace->last_tally.items,   trace->scan.targets.items,
                      trace->scan.mirror};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    for (size_t i = 0; i < COUNT_OF(trace->static_marks); i++)
        free(trace->static_marks[i]);
    intern_free(&trace->resting);
    intern_free(&trace->tally_numbers);
    free(trace);
}
