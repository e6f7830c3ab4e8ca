/*
 * Closures of the oldest generation stay in place until a major collection, so they are marked at
 * leisure, over many ticks if need be. Younger ones move at every minor collection. They are marked
 * in one go, from the roots and from the old closures that point to them, and that work stands only
 * if no collection has come between. The two kinds of pass alternate until neither finds more.
 *
 * What dies while a trace is under way is still counted. A pointer that the program moves from
 * ahead of the trace to behind it can be missed, so a count may now and then read low.
 *
 * A closure counts for the first way that reaches it. So that this is the same way each time, the
 * roots that last are followed to their ends before the others.
 *
 * Most of a large heap is old and can never change. Such closures are settled: later traces take
 * over their marks and counts, and only check that the entrances to them are still reached.
 */
#include "supervisor/ghc/trace.h"

#include <time.h>

#include "supervisor/procfs.h"

enum {
    /* Passes over the young that come to nothing, in one call and in all. */
    TRIES_PER_CALL = 2,
    MOST_TRIES = 24,
    NAPS_PER_CALL = 16,
    MOST_LISTED = 1 << 24,
    CLOSURES_PER_LOOK = 4096,
    /* After so many closures without a variable among them, the rest of a structure is settled. */
    LARGE_STRUCTURE = 8192,
    MOST_ENTRANCES = 4096,
};

enum stage { STAGE_CAFS, STAGE_MAIN, STAGE_REST, STAGES };

struct item {
    uint64_t address;
    uint32_t stamp; /* it is in every copy from then on */
    struct way way;
};

typedef ARRAY(struct item) item_list;

/* A thread that was met before its stage. It is marked until then. */
struct postponed {
    struct item item;
    bool is_resumed;
};

struct listed_thread {
    uint64_t address;
    struct thread_state state;
};

/* What lasts from one trace to the next, until a major collection. */
struct settled {
    address_list entrances;
    item_list exits;   /* closures that settled ones point to, and that may change */
    item_list bridges; /* settled closures that point to young ones */
    uint64_t bytes;
};

/* A structure that the pass over the old is in, for as long as more than `floor` items wait. */
struct descent {
    uint32_t floor, closures;
};

/* The state of one trace. */
struct progress {
    item_list work[OLD + 1];
    item_list tentative; /* old closures that young ones point to */
    item_list bridges;   /* old closures that point to young ones, with the way on from them */
    ARRAY(struct postponed) postponed[OLD + 1];
    enum stage stage;
    uint32_t bridges_by[STAGES]; /* how many there were at the end of each earlier stage */
    struct descent structure, settling;
    uint32_t exits_taken;
    ARRAY(struct listed_thread) threads; /* that have not finished */
    struct intern resting;               /* the threads as they were at first */
    uint32_t resting_count;
    struct intern keys; /* the closures that a weak pointer may belong to */
    ARRAY(struct way) key_ways;
    address_list cafs;
    unsigned tries;
};

struct trace {
    struct image *image;
    struct ghc_scan scan; /* it has a mirror while a trace is under way */
    struct marks marks;
    struct links *links;
    struct settled settled;
    struct progress now;
    address_list cafs; /* that the last trace reached */
    uint64_t majors;   /* when it began */
    uint32_t fresh;    /* no copy from before this stamp is used */
};

/* The region that holds an address, or 0. Its groups of blocks each point to it. */
static uint64_t compact_region_of(struct trace *trace, uint64_t address, uint32_t stamp)
{
    struct ghc_block group = {0};
    uint64_t region = 0;
    marks_read_group(&trace->marks, address, stamp, &group);
    if (!(group.flags & GHC_COMPACT) ||
        (!group.blocks && !mirror_read(&trace->image->pid, group.link, &group, sizeof group)))
        return 0;
    mirror_copy(trace->scan.mirror, GHC_UNTAG(group.start) + 8, stamp, &region, 1);
    return ghc_in_heap(region) ? region : 0;
}

/* Queues a closure that is not marked yet. Returns whether it is young. */
static bool reach(struct trace *trace, struct item item, enum age from)
{
    item.address = GHC_UNTAG(item.address);
    enum age age = OLD;
    struct mark_bit mark;
    if (ghc_in_heap(item.address)) {
        const struct block *block = marks_block(&trace->marks, item.address, item.stamp);
        uint64_t region = !block || block->whole == GHC_SORT_COMPACT
                              ? compact_region_of(trace, item.address, item.stamp)
                              : 0;
        if (region)
            block = marks_block(&trace->marks, item.address = region, item.stamp);
        /* A block that is free by now held a young closure when the pointer was read. */
        if (!block)
            return true;
        item.address &= block->whole ? -GHC_BLOCK : UINT64_MAX;
        age = block->age;
        mark = marks_in_heap(&trace->marks, item.address);
    } else {
        mark = marks_in_module(&trace->marks, item.address);
    }
    if (!mark.word || (*mark.word & mark.bit))
        return age == YOUNG;
    /* A young pass may have to be thrown away, so what it finds among the old is not marked yet. */
    if (age == OLD && from == YOUNG) {
        PUSH(trace->now.tentative, item);
        return false;
    }
    *mark.word |= mark.bit;
    PUSH(trace->now.work[age], item);
    return age == YOUNG;
}

static void reach_root(struct trace *trace, uint64_t pointer, struct way way)
{
    reach(trace, (struct item){pointer, trace->fresh, way}, YOUNG);
}

static bool is_marked(struct trace *trace, uint64_t pointer)
{
    uint64_t address = GHC_UNTAG(pointer);
    const struct block *block =
        ghc_in_heap(address) ? marks_block(&trace->marks, address, trace->fresh) : NULL;
    if (!block)
        return !ghc_in_heap(address);
    struct mark_bit mark =
        marks_in_heap(&trace->marks, block->whole ? address & -GHC_BLOCK : address);
    return *mark.word & mark.bit;
}

/* A pinned group, or the first of a compact region's, which has the region's size. */
static uint64_t whole_bytes(struct trace *trace, uint64_t address, const struct block *block)
{
    enum { REGION_SIZE_WORD = 4 };
    struct ghc_block group;
    if (!marks_read_group(&trace->marks, address, trace->fresh, &group) ||
        !ghc_block_heads_group(&group, address))
        return 0;
    uint64_t words = (group.free - group.start) / 8;
    if (block->whole == GHC_SORT_COMPACT)
        mirror_copy(trace->scan.mirror, address + sizeof words * REGION_SIZE_WORD, trace->fresh,
                    &words, 1);
    return 8 * words;
}

/* Follows the pointers of the closure that was scanned last. Returns whether one is young. */
static bool reach_targets(struct trace *trace, struct way way, enum age from)
{
    bool young = false, is_record = way.is_record;
    way.is_record = false;
    for (uint32_t i = trace->scan.targets.count; i--;) {
        way.field = is_record ? (uint8_t)(i + 1) : way.field;
        young |=
            reach(trace, (struct item){trace->scan.targets.items[i], trace->scan.stamp, way}, from);
    }
    return young;
}

/* A ForeignPtr's weak pointer has its variable for a key, and a thread's has the thread. */
static void note_key(struct trace *trace, struct way way)
{
    const struct ghc_scan *scan = &trace->scan;
    if (scan->shape.info.type != GHC_TSO &&
        (scan->shape.sort != GHC_SORT_VARIABLE ||
         trace->links->all.items[way.link].is.kind != LINK_VALUE))
        return;
    uint32_t number = intern_number(&trace->now.keys, &scan->address, sizeof scan->address);
    EXTEND(trace->now.key_ways, number + 1);
    trace->now.key_ways.items[number] = way;
}

static bool is_thread(const struct ghc_scan *scan)
{
    return scan->shape.sort == GHC_SORT_THREAD || scan->shape.sort == GHC_SORT_STACK;
}

static bool can_settle(const struct ghc_scan *scan)
{
    uint32_t type = scan->shape.info.type;
    return ghc_in_heap(scan->address) &&
           (type < GHC_FUN_STATIC || type == GHC_ARR_WORDS ||
            (type >= GHC_SMALL_ARR_PTRS_FROZEN - 1 && type <= GHC_SMALL_ARR_PTRS_FROZEN));
}

/* Of an old closure that has been scanned and is not settled: what lies behind it may be. */
static void consider_settling(struct trace *trace)
{
    struct progress *now = &trace->now;
    const struct ghc_scan *scan = &trace->scan;
    uint32_t waiting = now->work[OLD].count;
    if (waiting < now->structure.floor || scan->shape.sort == GHC_SORT_VARIABLE || is_thread(scan))
        now->structure = (struct descent){waiting};
    if (++now->structure.closures > LARGE_STRUCTURE && can_settle(scan) && scan->targets.count &&
        trace->settled.entrances.count < MOST_ENTRANCES) {
        PUSH(trace->settled.entrances, scan->address);
        now->settling = (struct descent){waiting, 1};
    }
}

static void settle(struct trace *trace, uint64_t address, uint64_t bytes)
{
    marks_settle(&trace->marks, address);
    trace->settled.bytes += bytes;
}

static bool visit(struct trace *trace, struct item item, enum age age)
{
    struct ghc_scan *scan = &trace->scan;
    uint32_t stamp = item.stamp > trace->fresh ? item.stamp : trace->fresh;
    const struct block *block =
        ghc_in_heap(item.address) ? marks_block(&trace->marks, item.address, stamp) : NULL;
    if (block && block->whole) {
        uint64_t bytes = whole_bytes(trace, item.address, block);
        links_count(trace->links, item.way, block->whole, bytes, age);
        if (age == SETTLED)
            settle(trace, item.address, bytes);
        return true;
    }
    /* The copy may be from before the closure was promoted into it. */
    if (!scan_closure(scan, item.address, stamp) &&
        !scan_closure(scan, item.address, mirror_now(scan->mirror)))
        return false;
    if (age == SETTLED && !(block && can_settle(scan))) {
        PUSH(trace->settled.exits, item);
        return true;
    }
    if (scan->is_skipped && block) {
        PUSH(trace->now.postponed[age], (struct postponed){item});
        return true;
    }
    if (age == SETTLED)
        settle(trace, item.address, scan->bytes);
    else if (age == OLD)
        consider_settling(trace);
    if (!ghc_in_heap(item.address) && scan->owner)
        PUSH(trace->now.cafs, item.address);
    item.way = links_pass(trace->links, scan, item.way, age);
    note_key(trace, item.way);
    /* A thread that has taken what an MVar held may put it back before its stack is read again. */
    uint32_t type = scan->shape.info.type;
    bool is_empty = (type == GHC_MVAR_CLEAN || type == GHC_MVAR_DIRTY) && scan->targets.count &&
                    !ghc_in_heap(LAST(scan->targets));
    if ((reach_targets(trace, item.way, age == YOUNG ? YOUNG : OLD) || is_empty) && age != YOUNG) {
        PUSH(trace->now.bridges, item);
        if (age == SETTLED)
            PUSH(trace->settled.bridges, item);
    }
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

static uint64_t majors_of(struct trace *trace)
{
    return collections_from(trace, trace->image->generation_count - 1);
}

static bool list_generation(struct trace *trace, uint64_t thread)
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
        if (!state.finished)
            PUSH(trace->now.threads, (struct listed_thread){thread, state});
        thread = state.next;
    }
    return true;
}

/* The main thread is the first that was bound to a native one. */
static bool list_threads(struct trace *trace)
{
    struct progress *now = &trace->now;
    struct ghc_generation generation;
    now->threads.count = 0;
    for (uint32_t i = 0; i < trace->image->generation_count; i++)
        if (!read_generation(trace, i, &generation) || !list_generation(trace, generation.threads))
            return false;
    uint64_t least_id = UINT64_MAX;
    FOR_EACH(thread, now->threads) {
        struct thread_state *state = &thread->state;
        uint32_t number = intern_number(&now->resting, state->progress, sizeof state->progress);
        state->has_run = now->resting_count && number >= now->resting_count;
        if (state->is_bound && state->progress[0] < least_id) {
            least_id = state->progress[0];
            trace->scan.main_thread = thread->address;
        }
    }
    now->resting_count = now->resting_count ?: now->resting.count;
    /* A collection empties the lists while it lasts. The non-moving one keeps the old threads. */
    return now->threads.count && (!trace->marks.nonmoving || least_id != UINT64_MAX);
}

/*
 * The collector ends a thread that waits for what nothing else refers to, so such a one is no root.
 * But one that has run since the trace began has left the queue in which it would have been met.
 */
static bool reach_thread(struct trace *trace, const struct listed_thread *thread)
{
    const struct thread_state *state = &thread->state;
    if (state->has_run && is_marked(trace, thread->address)) {
        if (!scan_closure(&trace->scan, thread->address, trace->fresh))
            return false;
        reach_targets(trace, links_to_thread(trace->links, &trace->scan), YOUNG);
    } else if (state->has_run || !state->waits_in_heap ||
               thread->address == trace->scan.main_thread) {
        reach_root(trace, thread->address, (struct way){0});
    }
    return true;
}

static void enter_stage(struct trace *trace, enum stage stage)
{
    trace->scan.reads_main = stage >= STAGE_MAIN;
    trace->scan.reads_threads = stage >= STAGE_REST;
}

static enum stage stage_of(const struct trace *trace, uint64_t thread)
{
    return thread == trace->scan.main_thread ? STAGE_MAIN : STAGE_REST;
}

static void resume(struct trace *trace, struct postponed *thread)
{
    struct mark_bit mark = marks_in_heap(&trace->marks, thread->item.address);
    *mark.word &= thread->is_resumed ? UINT64_MAX : ~mark.bit;
    thread->is_resumed = true;
    reach_root(trace, thread->item.address, thread->item.way);
}

/* The CAFs are old, and so need no place here. */
static bool reach_roots(struct trace *trace, enum stage stage)
{
    struct progress *now = &trace->now;
    for (enum age age = YOUNG; age <= OLD; age++)
        FOR_EACH(thread, now->postponed[age])
            if (stage_of(trace, thread->item.address) == stage)
                resume(trace, thread);
    FOR_EACH(thread, now->threads)
        if (stage_of(trace, thread->address) == stage && !reach_thread(trace, thread))
            return false;
    if (stage != STAGE_REST)
        return true;
    trace->scan.targets.count = 0;
    if (!image_stable_pointers(trace->image, &trace->scan.targets))
        return false;
    trace->scan.stamp = mirror_now(trace->scan.mirror);
    reach_targets(trace, links_root(trace->links, LINK_STABLE), YOUNG);
    return true;
}

static void reach_weak(struct trace *trace, uint64_t address, const struct ghc_weak *weak)
{
    struct progress *now = &trace->now;
    uint64_t key = GHC_UNTAG(weak->key);
    if (!is_marked(trace, key)) {
        const struct block *block = marks_block(&trace->marks, key, trace->fresh);
        links_count(trace->links, (struct way){0},
                    block && block->age == OLD ? GHC_SORT_DEAD_WEAK : GHC_SORT_YOUNG_DEAD_WEAK,
                    sizeof *weak, YOUNG);
        return;
    }
    uint32_t number = intern_number(&now->keys, &key, sizeof key);
    EXTEND(now->key_ways, number + 1);
    struct way way = now->key_ways.items[number];
    way = way.link ? way : links_root(trace->links, LINK_WEAK);
    reach_root(trace, address, way);
    reach_root(trace, weak->value, way);
    reach_root(trace, weak->finalizer, way);
}

static bool read_weak(struct trace *trace, uint64_t address, struct ghc_weak *weak)
{
    uint64_t words[sizeof *weak / 8] = {0};
    size_t count = mirror_copy(trace->scan.mirror, address, trace->fresh, words, COUNT_OF(words));
    memcpy(weak, words, sizeof *weak);
    return count == COUNT_OF(words);
}

static bool is_weak(struct trace *trace, const struct ghc_weak *weak)
{
    const struct shape *shape = image_shape(trace->image, weak->code);
    return shape && shape->info.type == GHC_WEAK;
}

static bool reach_weak_list(struct trace *trace, uint64_t first)
{
    struct ghc_weak weak;
    for (uint64_t at = first, count = 0; at; at = weak.next) {
        if (count++ == MOST_LISTED || !read_weak(trace, at, &weak))
            return false;
        if (is_weak(trace, &weak))
            reach_weak(trace, at, &weak);
    }
    return true;
}

/*
 * Those made since the last collection are listed in the capability that made them. Its layout is
 * private, but nothing else behind its registers points to two of them in a row: the first and the
 * last.
 */
static uint64_t first_new_weak(struct trace *trace, uint64_t capability)
{
    enum { REGISTER_BYTES = 896, OTHER_WORDS = 80 };
    uint64_t words[OTHER_WORDS];
    struct ghc_weak first, last;
    if (!mirror_read(&trace->image->pid, capability + REGISTER_BYTES, words, sizeof words))
        return 0;
    for (const uint64_t *word = words; word + 1 < words + OTHER_WORDS; word++)
        if (ghc_in_heap(word[0]) && ghc_in_heap(word[1]) && read_weak(trace, word[0], &first) &&
            image_shape(trace->image, first.code) && read_weak(trace, word[1], &last) &&
            (is_weak(trace, &first) || is_weak(trace, &last)))
            return word[0];
    return 0;
}

/* A weak pointer keeps its value and its finalizer for as long as its key is kept otherwise. */
static bool reach_weak_pointers(struct trace *trace)
{
    struct ghc_generation generation;
    for (uint32_t i = 0; i < trace->image->generation_count; i++)
        if (!read_generation(trace, i, &generation) ||
            !reach_weak_list(trace, generation.weak_pointers))
            return false;
    AUTO_INTERN struct intern capabilities = {0};
    FOR_EACH(thread, trace->now.threads) {
        uint32_t known = capabilities.count;
        if (intern_number(&capabilities, &thread->state.capability, sizeof(uint64_t)) == known &&
            !reach_weak_list(trace, first_new_weak(trace, thread->state.capability)))
            return false;
    }
    return true;
}

static bool drain_young(struct trace *trace)
{
    item_list *work = &trace->now.work[YOUNG];
    while (work->count)
        if (!visit(trace, work->items[--work->count], YOUNG))
            return false;
    return true;
}

/* `*bridge` is the first that no earlier stage has taken. They may have changed since they were
 * counted. */
static bool pass_stage(struct trace *trace, enum stage stage, uint32_t *bridge)
{
    struct progress *now = &trace->now;
    enter_stage(trace, stage);
    if (!reach_roots(trace, stage) || !drain_young(trace))
        return false;
    for (; *bridge < (stage < now->stage ? now->bridges_by[stage] : now->bridges.count);
         ++*bridge) {
        const struct item *item = &now->bridges.items[*bridge];
        if (!scan_closure(&trace->scan, item->address, trace->fresh))
            return false;
        reach_targets(trace, item->way, YOUNG);
        if (!drain_young(trace))
            return false;
    }
    return true;
}

/* It goes on to the next stage whenever one leaves nothing to do among the old. */
static bool pass_over_young(struct trace *trace)
{
    struct progress *now = &trace->now;
    uint64_t collections = collections_from(trace, 0);
    marks_forget_young(&trace->marks);
    links_forget(trace->links, YOUNG);
    now->work[YOUNG].count = now->postponed[YOUNG].count = now->tentative.count = 0;
    trace->fresh = mirror_now(trace->scan.mirror);
    enum stage stage = STAGE_CAFS;
    uint32_t bridge = 0;
    bool passed = list_threads(trace) && pass_stage(trace, stage, &bridge);
    while (passed && stage < STAGE_REST && (stage < now->stage || !now->tentative.count))
        passed = pass_stage(trace, ++stage, &bridge);
    if (passed && stage == STAGE_REST)
        passed = reach_weak_pointers(trace) && drain_young(trace);
    if (!passed || collections_from(trace, 0) != collections)
        return false;
    while (now->stage < stage)
        now->bridges_by[now->stage++] = now->bridges.count;
    FOR_EACH(item, now->tentative)
        reach(trace, *item, OLD);
    return true;
}

/* False if it has to stop for now. */
static bool pass_over_old(struct trace *trace, uint64_t deadline_ns)
{
    struct progress *now = &trace->now;
    item_list *work = &now->work[OLD];
    enter_stage(trace, now->stage);
    for (unsigned count = 1;; count++) {
        if (work->count <= now->settling.floor)
            now->settling = (struct descent){0};
        if (!now->settling.closures && now->exits_taken < trace->settled.exits.count)
            PUSH(*work, trace->settled.exits.items[now->exits_taken++]);
        if (!work->count)
            break;
        struct item item = work->items[--work->count];
        /* Anything else that is malformed was never a closure. */
        if (!visit(trace, item, now->settling.closures ? SETTLED : OLD) &&
            is_thread(&trace->scan)) {
            PUSH(*work, item);
            now->tries++;
            return false;
        }
        if (count % CLOSURES_PER_LOOK == 0 && clock_ns(CLOCK_THREAD_CPUTIME_ID) > deadline_ns)
            return false;
    }
    now->structure = (struct descent){0};
    return true;
}

static enum trace_result advance(struct trace *trace, uint64_t deadline_ns)
{
    struct progress *now = &trace->now;
    for (unsigned tries = 0; tries < TRIES_PER_CALL && pass_over_old(trace, deadline_ns);) {
        if (!pass_over_young(trace)) {
            tries++;
            now->tries++;
        } else if (now->stage == STAGE_REST && !now->work[OLD].count) {
            return TRACE_DONE;
        }
        if (clock_ns(CLOCK_THREAD_CPUTIME_ID) > deadline_ns)
            break;
    }
    return now->tries < MOST_TRIES ? TRACE_UNFINISHED : TRACE_FAILED;
}

static void forget_settled(struct trace *trace)
{
    free(trace->settled.entrances.items);
    free(trace->settled.exits.items);
    free(trace->settled.bridges.items);
    trace->settled = (struct settled){0};
    marks_forget_all(&trace->marks);
}

static void begin(struct trace *trace)
{
    trace->marks.mirror = trace->scan.mirror = mirror_new(trace->image->pid);
    if (!trace_settled_bytes(trace) || links_are_crowded(trace->links)) {
        forget_settled(trace);
        links_free(trace->links);
        trace->links = links_new();
    }
    links_forget(trace->links, OLD);
    trace->majors = majors_of(trace);
    FOR_EACH(exit, trace->settled.exits)
        reach(trace, (struct item){exit->address, 0, exit->way}, OLD);
    trace->now.exits_taken = trace->settled.exits.count;
    COPY(trace->now.bridges, trace->settled.bridges);
    /* Only what points to a CAF marks it, which shows in the end whether it is still alive. */
    FOR_EACH(caf, trace->cafs)
        PUSH(trace->now.work[OLD], (struct item){*caf});
}

static void end(struct trace *trace)
{
    struct progress *now = &trace->now;
    void *arrays[] = {now->work[YOUNG].items,    now->work[OLD].items, now->tentative.items,
                      now->bridges.items,        now->threads.items,   now->postponed[YOUNG].items,
                      now->postponed[OLD].items, now->key_ways.items,  now->cafs.items,
                      trace->scan.targets.items, trace->scan.mirror};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    intern_free(&now->resting);
    intern_free(&now->keys);
    *now = (struct progress){0};
    trace->scan = (struct ghc_scan){.image = trace->image};
    marks_forget_unsettled(&trace->marks);
}

static bool entrances_are_reached(struct trace *trace)
{
    FOR_EACH(entrance, trace->settled.entrances)
        if (!is_marked(trace, *entrance))
            return false;
    return true;
}

/* Keeps the CAFs that were reached, and returns whether those that it began with are among them. */
static bool keep_cafs(struct trace *trace)
{
    bool all = true;
    trace->cafs.count = 0;
    AUTO_INTERN struct intern seen = {0};
    FOR_EACH(caf, trace->now.cafs) {
        struct mark_bit mark = marks_in_module(&trace->marks, *caf);
        bool reached = mark.word && (*mark.word & mark.bit);
        all &= reached;
        if (reached && intern_number(&seen, caf, sizeof *caf) == trace->cafs.count)
            PUSH(trace->cafs, *caf);
    }
    return all;
}

enum trace_result trace_continue(struct trace *trace, uint64_t budget_ns)
{
    uint64_t deadline_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + budget_ns;
    if (!trace->scan.mirror && !image_find_roots(trace->image))
        return TRACE_FAILED;
    if (!trace->scan.mirror)
        begin(trace);
    trace->fresh = mirror_now(trace->scan.mirror);
    trace->scan.naps = NAPS_PER_CALL;
    enum trace_result result =
        majors_of(trace) == trace->majors ? advance(trace, deadline_ns) : TRACE_FAILED;
    if (trace->marks.collecting || majors_of(trace) != trace->majors)
        result = TRACE_FAILED;
    if (result == TRACE_UNFINISHED)
        return result;
    bool is_sound = result == TRACE_DONE && entrances_are_reached(trace);
    /* What it took over from the last trace may have died, and then it has to begin again. */
    if (trace->now.tries >= MOST_TRIES)
        trace->cafs.count = 0;
    if (result == TRACE_DONE && (!keep_cafs(trace) || !is_sound))
        result = TRACE_UNFINISHED;
    if (!is_sound)
        forget_settled(trace);
    end(trace);
    return result;
}

const struct links *trace_links(const struct trace *trace)
{
    return trace->links;
}

uint64_t trace_settled_bytes(struct trace *trace)
{
    return trace->settled.bytes && majors_of(trace) == trace->majors ? trace->settled.bytes : 0;
}

struct trace *trace_new(struct image *image)
{
    struct trace *trace = xcalloc(1, sizeof *trace);
    trace->image = trace->scan.image = trace->marks.image = image;
    return trace;
}

void trace_free(struct trace *trace)
{
    end(trace);
    forget_settled(trace);
    links_free(trace->links);
    free(trace->cafs.items);
    free(trace);
}
