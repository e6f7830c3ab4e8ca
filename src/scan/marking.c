/*
 * A scan marks forward from the roots, with the allocator's real block bounds. Guessed bounds call
 * held blocks lost, and a search backwards from the samples would have to be thousands of hops
 * deep.
 *
 * Layouts are recognised without symbols, and change between releases. So the samples, whose sizes
 * the allocator itself gave, must agree with the listed blocks at every scan.
 */
#include "scan/marking.h"

#include "scan/allocators/layout.h"
#include "scan/held.h"
#include "scan/lost.h"
#include "scan/new_blocks.h"
#include "scan/runtimes.h"

/* A replacement leaves glibc's allocator in the process, so that comes last. */
static const struct layout *const layouts[] = {&jemalloc_layout, &finer_jemalloc_layout,
                                               &tcmalloc_layout, &mimalloc_layout, &glibc_layout};

#ifdef __x86_64__
enum { MACHINE_IS_KNOWN = true };
#else
enum { MACHINE_IS_KNOWN = false };
#endif

#define MISMATCH "its heap is not laid out as heaptrend expects"

/* The block that a sample is, or 0 if none of its size lies there. */
static uint32_t block_of(const struct block_map *map, const struct scanned_sample *sample)
{
    /* The tracker overlooks small changes in place to a large block, which may also be padded. */
    enum { LARGE_BYTES = 16 << 10, SLACK_SHARE = 32 };
    uint32_t block = block_map_find(map, sample->address);
    if (!block || sample->is_object)
        return block;
    uint64_t size = block_map_bounds(map, block).end - sample->address;
    uint64_t slack = sample->size < LARGE_BYTES ? 0 : SCANNED_PAGE + sample->size / SLACK_SHARE;
    return size <= sample->size + slack && size + slack >= sample->size ? block : 0;
}

/* A runtime's objects say nothing of which malloc is in use. */
static uint32_t count_mallocs(const struct scanned_process *scanned)
{
    uint32_t count = 0;
    FOR_EACH(sample, scanned->samples)
        count += !sample->is_object;
    return count;
}

static uint32_t count_strays(const struct block_map *map, const struct scanned_process *scanned)
{
    uint32_t strays = 0;
    FOR_EACH(sample, scanned->samples)
        strays += !sample->is_object && !block_of(map, sample);
    return strays;
}

/* `elsewhere` of the samples are known to be another allocator's. */
static bool agrees(const struct block_map *map, const struct scanned_process *scanned,
                   uint32_t elsewhere)
{
    uint32_t count = count_mallocs(scanned) - elsewhere, strays = count_strays(map, scanned);
    strays -= strays < elsewhere ? strays : elsewhere;
    /* A running process frees samples meanwhile. A stopped thread may be resizing one. */
    if (!scanned->frozen)
        return strays <= count / 2;
    return strays <= scanned->threads.count && strays <= (count + 14) / 16;
}

struct reading {
    struct scanned_process scanned; /* the caller's, but for the mappings of a running process */
    struct mappings renewed;
    const char *mismatch; /* why a layout that was in use did not serve */
};

static void renew_mappings(struct reading *reading)
{
    if (!reading->scanned.threads.count)
        return;
    struct mappings fresh = procfs_mappings(reading->scanned.threads.items->tid, "maps");
    if (!fresh.all.count) {
        mappings_release(&fresh);
        return;
    }
    mappings_release(&reading->renewed);
    reading->scanned.mappings = reading->renewed = fresh;
}

static bool list_blocks(struct reading *reading, struct scan_state *scan,
                        const struct layout *layout, struct block_map *map)
{
    enum { TRIES_WHILE_RUNNING = 4 };
    bool frozen = reading->scanned.frozen;
    for (int left = frozen ? 1 : TRIES_WHILE_RUNNING; left; left--) {
        if (!frozen)
            renew_mappings(reading);
        block_map_close(map);
        scan_empty_cache(scan);
        if (!block_map_open(map, scan) || !layout->list(map) || scan->failure)
            return false;
        if (!map->flaws && reading->scanned.runtime)
            reading->scanned.runtime->list(reading->scanned.runtime, map);
        if (!map->flaws)
            return true;
        reading->mismatch =
            frozen ? MISMATCH : "its heap changed too fast to be read without a pause";
    }
    return false;
}

static const struct layout *try_layouts(struct reading *reading, struct graph *graph, size_t count,
                                        uint32_t elsewhere)
{
    for (size_t i = 0; i < count; i++) {
        if (!list_blocks(reading, &graph->scan, layouts[i], &graph->map))
            continue;
        if (agrees(&graph->map, &reading->scanned, elsewhere))
            return layouts[i];
        reading->mismatch = MISMATCH;
    }
    return NULL;
}

/*
 * Beside an allocator with a prefix, libraries go on using glibc's. Its heap is then a root like
 * any other memory, and its samples are not examined.
 */
static const struct layout *find_layout(struct reading *reading, struct graph *graph)
{
    const struct layout *layout = try_layouts(reading, graph, COUNT_OF(layouts), 0);
    uint32_t count = count_mallocs(&reading->scanned), glibcs = 0;
    if (!layout && list_blocks(reading, &graph->scan, &glibc_layout, &graph->map))
        glibcs = count - count_strays(&graph->map, &reading->scanned);
    if (glibcs && glibcs < count)
        layout = try_layouts(reading, graph, COUNT_OF(layouts) - 1, glibcs);
    if (!layout)
        scan_fail(&graph->scan, reading->mismatch);
    return layout;
}

/* Adds a block, or 0, to those whose fate is wanted. */
static void ask(struct graph *graph, uint32_t block, uint32_t sample, uint64_t address)
{
    STORE_PUSH(&graph->scan, graph->asked, uint32_t, block);
    if (block)
        STORE_PUSH(&graph->scan, graph->watches, struct watch,
                   (struct watch){block, sample, .address = address});
}

/* One byte from each stride of the heap, at random within it so that no pattern keeps step. */
static void pick_probes(struct marking *marking, uint32_t wanted)
{
    struct graph *graph = marking->graph;
    const struct block_map *map = &graph->map;
    uint64_t stride = map->bytes / wanted ?: 1, strides = 0, passed = 0, next = stride / 2;
    unsigned short seed[3] = {0};
    uint32_t lines = STORED(map->lines, struct block_map_line);
    for (uint32_t place = 0; place / 64 < lines && !graph->scan.failure; place += 64) {
        for (uint64_t left = block_map_line(map, place)->starts; left; left &= left - 1) {
            uint32_t block = place + (uint32_t)__builtin_ctzll(left);
            struct stretch bounds = block_map_bounds(map, block);
            uint64_t bytes = 0;
            for (passed += bounds.end - bounds.start; next < passed; bytes += stride)
                next = ++strides * stride + (uint64_t)(erand48(seed) * (double)stride);
            if (bytes && scan_charge(&graph->scan, sizeof(struct probe))) {
                PUSH(marking->probes, (struct probe){bytes});
                ask(graph, block, MARKING_NO_SAMPLE, bounds.start);
            }
        }
    }
}

static bool conclude(struct marking *marking, struct error *error)
{
    const struct scan_state *scan = &marking->graph->scan;
    marking->peak_bytes = scan->peak_bytes;
    return !scan->failure || fail(error, "%s", scan->failure);
}

static void read_heap(struct marking *marking, struct reading *reading, const struct layout *layout,
                      uint32_t probes)
{
    struct graph *graph = marking->graph;
    const struct scanned_process *scanned = &reading->scanned;
    marking->allocator = layout->name;
    marking->heap_blocks = graph->map.count;
    marking->heap_bytes = graph->map.bytes;
    for (uint32_t i = 0; i < scanned->samples.count; i++)
        ask(graph, block_of(&graph->map, &scanned->samples.items[i]), i,
            scanned->samples.items[i].address);
    if (probes)
        pick_probes(marking, probes);
    graph_index_watches(graph);
    if (graph->scan.failure)
        return;
    graph_read_edges(graph, layout->header_bytes);
    if (scanned->runtime)
        scanned->runtime->add_roots(scanned->runtime, graph);
    if (scanned->frozen)
        return;
    struct block_map later = {0};
    if (list_blocks(reading, &graph->scan, layout, &later))
        new_blocks_follow(graph, &later);
    else
        scan_fail(&graph->scan, reading->mismatch);
    /* A sample that was freed meanwhile may have lost its pointers before they were read. */
    for (uint32_t i = 0; i < scanned->samples.count && !graph->scan.failure; i++)
        if (!block_of(&later, &scanned->samples.items[i]))
            ((uint32_t *)graph->asked.items)[i] = 0;
    block_map_close(&later);
}

bool marking_read(struct marking *marking, const struct scanned_process *scanned, uint32_t probes,
                  struct error *error)
{
    struct reading reading = {
        *scanned, .mismatch = "it has no heap, or none in a layout that heaptrend knows"};
    struct graph *graph = xcalloc(1, sizeof *graph);
    graph->scan = (struct scan_state){&reading.scanned, .most_bytes = scanned->most_bytes};
    *marking = (struct marking){.graph = graph};
    EXTEND(marking->fates, scanned->samples.count);
    if (!MACHINE_IS_KNOWN)
        scan_fail(&graph->scan, "heaps are read only on x86-64");
    const struct layout *layout = find_layout(&reading, graph);
    if (layout && scan_charge(&graph->scan, marking->fates.room * sizeof(struct fate)))
        read_heap(marking, &reading, layout, probes);
    /* A copy that was killed half way reads as if it had nothing in it. */
    FOR_EACH(mapping, scanned->mappings.all) {
        uint64_t word;
        if (equals(mapping->path, "[stack]") &&
            !scanned_read(scanned, mapping->end - sizeof word, &word, sizeof word))
            scan_fail(&graph->scan, "its memory went away during the scan");
    }
    store_release(&graph->scan, &graph->scan.cache);
    graph->scan.scanned = NULL;
    mappings_release(&reading.renewed);
    return conclude(marking, error);
}

static void count_lost(struct marking *marking)
{
    const struct block_map *map = &marking->graph->map;
    for (uint32_t place = 0; place / 64 < STORED(map->lines, struct block_map_line); place += 64) {
        const struct block_map_line *line = block_map_line(map, place);
        for (uint64_t left = line->starts & ~line->marks; left; left &= left - 1) {
            struct stretch bounds = block_map_bounds(map, place + (uint32_t)__builtin_ctzll(left));
            marking->lost_blocks++;
            marking->lost_bytes += bounds.end - bounds.start;
        }
    }
}

static void trace(struct graph *graph, const struct losses *losses, uint32_t block,
                  struct fate *result)
{
    struct hop hops[MARKING_MOST_HOPS];
    struct fate fate = {.hops = hops};
    const struct watch *watch = graph_watch(graph, block);
    if (watch->head)
        lost_trace(graph, losses, watch, &fate);
    else
        held_trace(graph, watch, &fate);
    size_t bytes = fate.hop_count * sizeof *hops;
    if (!scan_charge(&graph->scan, bytes))
        return;
    fate.hops = memcpy(xmalloc(bytes), hops, bytes);
    *result = fate;
}

static void forget_fates(struct marking *marking)
{
    for (size_t i = 0; i < (size_t)marking->fates.count + marking->probes.count; i++) {
        free(marking_fate(marking, i)->hops);
        *marking_fate(marking, i) = (struct fate){0};
    }
}

bool marking_finish(struct marking *marking, struct error *error)
{
    struct graph *graph = marking->graph;
    struct losses losses = {0};
    held_mark(graph);
    if (!graph->scan.failure)
        count_lost(marking);
    if (marking->lost_blocks)
        lost_group(graph, &losses);
    const uint32_t *asked = graph->asked.items;
    for (size_t i = 0; i < STORED(graph->asked, uint32_t) && !graph->scan.failure; i++)
        if (asked[i])
            trace(graph, &losses, asked[i], marking_fate(marking, i));
    lost_release(graph, &losses);
    bool whole = conclude(marking, error);
    if (!whole)
        forget_fates(marking);
    graph_free(graph);
    marking->graph = NULL;
    return whole;
}

void marking_release(struct marking *marking)
{
    forget_fates(marking);
    free(marking->fates.items);
    free(marking->probes.items);
    graph_free(marking->graph);
    *marking = (struct marking){0};
}
