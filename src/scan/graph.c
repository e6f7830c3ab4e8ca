/*
 * A scan marks forward from the roots, with the allocator's real block bounds. Guessed bounds call
 * held blocks lost, and a search backwards from the samples would have to be thousands of hops
 * deep.
 *
 * Layouts are recognised without symbols, and change between releases. So the samples, whose sizes
 * the allocator itself gave, must agree with the listed blocks at every scan.
 */
#include "scan/graph.h"

#include "scan/allocators/layout.h"
#include "scan/held.h"
#include "scan/lost.h"
#include "scan/newborn.h"

/* A replacement leaves glibc's allocator in the process, so that comes last. */
static const struct layout *const layouts[] = {&jemalloc_layout, &tcmalloc_layout, &mimalloc_layout,
                                               &glibc_layout};

#ifdef __x86_64__
enum { MACHINE_IS_KNOWN = true };
#else
enum { MACHINE_IS_KNOWN = false };
#endif

#define MISMATCH "its heap is not laid out as heaptrend expects"

static uint32_t block_of(const struct atlas *atlas, const struct subject_sample *sample)
{
    /* The tracker overlooks small changes in place to a large block, which may also be padded. */
    enum { LARGE_BYTES = 16 << 10, SLACK_SHARE = 32 };
    uint32_t block = atlas_find(atlas, sample->address);
    if (!block)
        return 0;
    uint64_t size = atlas_bounds(atlas, block).end - sample->address;
    uint64_t slack = sample->size < LARGE_BYTES ? 0 : SUBJECT_PAGE + sample->size / SLACK_SHARE;
    return size <= sample->size + slack && size + slack >= sample->size ? block : 0;
}

static bool agrees(const struct atlas *atlas, const struct subject *subject)
{
    uint32_t count = subject->samples.count, strays = 0;
    FOR_EACH(sample, subject->samples)
        strays += !block_of(atlas, sample);
    /* A running process frees samples meanwhile. A stopped thread may be resizing one. */
    if (!subject->frozen)
        return strays <= count / 2;
    return strays <= subject->threads.count && strays <= (count + 14) / 16;
}

struct reading {
    struct subject subject; /* the caller's, but for the mappings of a running process */
    struct mappings renewed;
    const char *mismatch; /* why a layout that was in use did not serve */
};

static void renew_mappings(struct reading *reading)
{
    if (!reading->subject.threads.count)
        return;
    struct mappings fresh = procfs_mappings(reading->subject.threads.items->tid, "maps");
    if (!fresh.all.count) {
        mappings_release(&fresh);
        return;
    }
    mappings_release(&reading->renewed);
    reading->subject.mappings = reading->renewed = fresh;
}

static bool list_blocks(struct reading *reading, struct effort *effort, const struct layout *layout,
                        struct atlas *atlas)
{
    enum { TRIES_WHILE_RUNNING = 4 };
    bool frozen = reading->subject.frozen;
    for (int left = frozen ? 1 : TRIES_WHILE_RUNNING; left; left--) {
        if (!frozen)
            renew_mappings(reading);
        atlas_close(atlas);
        effort_forget(effort);
        if (!atlas_open(atlas, effort) || !layout->list(atlas) || effort->failure)
            return false;
        if (!atlas->flaws)
            return true;
        reading->mismatch =
            frozen ? MISMATCH : "its heap changed too fast to be read without a pause";
    }
    return false;
}

static const struct layout *find_layout(struct reading *reading, struct web *web)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (!list_blocks(reading, &web->effort, layouts[i], &web->atlas))
            continue;
        if (agrees(&web->atlas, &reading->subject))
            return layouts[i];
        reading->mismatch = MISMATCH;
    }
    effort_fail(&web->effort, reading->mismatch);
    return NULL;
}

static void ask(struct web *web, uint32_t block, uint32_t sample, uint64_t address)
{
    STORE_PUSH(&web->effort, web->asked, uint32_t, block);
    if (block)
        STORE_PUSH(&web->effort, web->watches, struct watch,
                   (struct watch){block, sample, .address = address});
}

/* One byte from each stride of the heap, at random within it so that no pattern keeps step. */
static void pick_probes(struct graph *graph, uint32_t wanted)
{
    struct web *web = graph->web;
    const struct atlas *atlas = &web->atlas;
    uint64_t stride = atlas->bytes / wanted ?: 1, strides = 0, passed = 0, next = stride / 2;
    unsigned short seed[3] = {0};
    uint32_t lines = STORED(atlas->lines, struct atlas_line);
    for (uint32_t place = 0; place / 64 < lines && !web->effort.failure; place += 64) {
        for (uint64_t left = atlas_line(atlas, place)->starts; left; left &= left - 1) {
            uint32_t block = place + (uint32_t)__builtin_ctzll(left);
            struct stretch bounds = atlas_bounds(atlas, block);
            uint64_t bytes = 0;
            for (passed += bounds.end - bounds.start; next < passed; bytes += stride)
                next = ++strides * stride + (uint64_t)(erand48(seed) * (double)stride);
            if (bytes && effort_charge(&web->effort, sizeof(struct probe))) {
                PUSH(graph->probes, (struct probe){bytes});
                ask(web, block, GRAPH_NO_SAMPLE, bounds.start);
            }
        }
    }
}

static bool conclude(struct graph *graph, struct error *error)
{
    const struct effort *effort = &graph->web->effort;
    graph->peak_bytes = effort->peak_bytes;
    return !effort->failure || fail(error, "%s", effort->failure);
}

static void read_heap(struct graph *graph, struct reading *reading, const struct layout *layout,
                      uint32_t probes)
{
    struct web *web = graph->web;
    const struct subject *subject = &reading->subject;
    graph->allocator = layout->name;
    graph->heap_blocks = web->atlas.blocks;
    graph->heap_bytes = web->atlas.bytes;
    for (uint32_t i = 0; i < subject->samples.count; i++)
        ask(web, block_of(&web->atlas, &subject->samples.items[i]), i,
            subject->samples.items[i].address);
    if (probes)
        pick_probes(graph, probes);
    web_index_watches(web);
    if (web->effort.failure)
        return;
    web_weave(web, layout->header_bytes);
    if (subject->frozen)
        return;
    struct atlas later = {0};
    if (list_blocks(reading, &web->effort, layout, &later))
        newborn_follow(web, &later);
    else
        effort_fail(&web->effort, reading->mismatch);
    /* A sample that was freed meanwhile may have lost its pointers before they were read. */
    for (uint32_t i = 0; i < subject->samples.count && !web->effort.failure; i++)
        if (!block_of(&later, &subject->samples.items[i]))
            ((uint32_t *)web->asked.items)[i] = 0;
    atlas_close(&later);
}

bool graph_read(struct graph *graph, const struct subject *subject, uint32_t probes,
                struct error *error)
{
    struct reading reading = {
        *subject, .mismatch = "it has no heap, or none in a layout that heaptrend knows"};
    struct web *web = xcalloc(1, sizeof *web);
    web->effort = (struct effort){&reading.subject, .most_bytes = subject->most_bytes};
    *graph = (struct graph){.web = web};
    EXTEND(graph->fates, subject->samples.count);
    if (!MACHINE_IS_KNOWN)
        effort_fail(&web->effort, "heaps are read only on x86-64");
    const struct layout *layout = find_layout(&reading, web);
    if (layout && effort_charge(&web->effort, graph->fates.room * sizeof(struct fate)))
        read_heap(graph, &reading, layout, probes);
    /* A copy that was killed half way reads as if it had nothing in it. */
    FOR_EACH(mapping, subject->mappings.all) {
        uint64_t word;
        if (equals(mapping->path, "[stack]") &&
            !subject_read(subject, mapping->end - sizeof word, &word, sizeof word))
            effort_fail(&web->effort, "its memory went away during the scan");
    }
    store_release(&web->effort, &web->effort.cache);
    web->effort.subject = NULL;
    mappings_release(&reading.renewed);
    return conclude(graph, error);
}

static void count_lost(struct graph *graph)
{
    const struct atlas *atlas = &graph->web->atlas;
    for (uint32_t place = 0; place / 64 < STORED(atlas->lines, struct atlas_line); place += 64) {
        const struct atlas_line *line = atlas_line(atlas, place);
        for (uint64_t left = line->starts & ~line->marks; left; left &= left - 1) {
            struct stretch bounds = atlas_bounds(atlas, place + (uint32_t)__builtin_ctzll(left));
            graph->lost_blocks++;
            graph->lost_bytes += bounds.end - bounds.start;
        }
    }
}

static void trace(struct web *web, const struct losses *losses, uint32_t block, struct fate *result)
{
    struct hop hops[GRAPH_MOST_HOPS];
    struct fate fate = {.hops = hops};
    const struct watch *watch = web_watch(web, block);
    if (watch->head)
        lost_trace(web, losses, watch, &fate);
    else
        held_trace(web, watch, &fate);
    size_t bytes = fate.hop_count * sizeof *hops;
    if (!effort_charge(&web->effort, bytes))
        return;
    fate.hops = memcpy(xmalloc(bytes), hops, bytes);
    *result = fate;
}

static struct fate *nth_fate(struct graph *graph, size_t number)
{
    return number < graph->fates.count ? &graph->fates.items[number]
                                       : &graph->probes.items[number - graph->fates.count].fate;
}

static void forget_fates(struct graph *graph)
{
    for (size_t i = 0; i < (size_t)graph->fates.count + graph->probes.count; i++) {
        free(nth_fate(graph, i)->hops);
        *nth_fate(graph, i) = (struct fate){0};
    }
}

bool graph_mark(struct graph *graph, struct error *error)
{
    struct web *web = graph->web;
    struct losses losses = {0};
    held_mark(web);
    if (!web->effort.failure)
        count_lost(graph);
    if (graph->lost_blocks)
        lost_group(web, &losses);
    const uint32_t *asked = web->asked.items;
    for (size_t i = 0; i < STORED(web->asked, uint32_t) && !web->effort.failure; i++)
        if (asked[i])
            trace(web, &losses, asked[i], nth_fate(graph, i));
    lost_release(web, &losses);
    bool whole = conclude(graph, error);
    if (!whole)
        forget_fates(graph);
    web_free(web);
    graph->web = NULL;
    return whole;
}

void graph_release(struct graph *graph)
{
    forget_fates(graph);
    free(graph->fates.items);
    free(graph->probes.items);
    web_free(graph->web);
    *graph = (struct graph){0};
}
