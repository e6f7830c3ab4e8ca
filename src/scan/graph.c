#include "scan/graph.h"

#include "scan/roots.h"
#include "scan/runtimes.h"

struct edge_reader {
    struct graph *graph;
    uint32_t header_bytes;
    const struct zone *zone;
    size_t internal; /* the first such stretch that does not end below the word at hand */
    uint32_t block;  /* the one that the last edge lay in */
    struct stretch bounds;
};

static uint32_t edge_count(const struct graph *graph)
{
    return STORED(graph->targets, uint32_t);
}

static bool add_edge(struct graph *graph, uint32_t target, enum edge_kind kind)
{
    uint32_t edge = edge_count(graph);
    if (edge == UINT32_MAX)
        return scan_fail(&graph->scan, "it has over four billion pointers");
    if ((edge % 4 == 0 && !store_add(&graph->scan, &graph->kinds, 1)) ||
        !store_add(&graph->scan, &graph->targets, sizeof target))
        return false;
    *graph_target(graph, edge) = target;
    graph_set_kind(graph, edge, kind);
    return true;
}

void graph_add_root(struct graph *graph, uint32_t target, enum edge_kind kind, enum root_kind root,
                    uint32_t thread)
{
    uint32_t edge = edge_count(graph);
    if (!add_edge(graph, target, kind))
        return;
    size_t runs = STORED(graph->roots, struct root_run);
    struct root_run *last = runs ? (struct root_run *)graph->roots.items + runs - 1 : NULL;
    if (last && last->edges.end == edge && last->kind == root && last->thread == thread)
        last->edges.end++;
    else
        STORE_PUSH(&graph->scan, graph->roots, struct root_run,
                   (struct root_run){{edge, edge + 1}, root, thread});
}

/*
 * Where blocks touch, the end of a full vector or of a deque's buffer is the start of a stranger.
 * Such a pointer comes with two others, and all three lie within the block before or at its end.
 */
static bool is_past_the_end(const struct block_map *map, const uint64_t *words, size_t at,
                            size_t count)
{
    uint64_t end = words[at];
    if (at + 1 < count && words[at + 1] == end)
        at++;
    if (at < 2 || words[at - 1] > end || words[at - 2] > end)
        return false;
    uint64_t lowest = words[at - 1] < words[at - 2] ? words[at - 1] : words[at - 2];
    uint32_t before = lowest && lowest < end ? block_map_find(map, end - 8) : 0;
    return before && block_map_address(map, before) <= lowest;
}

/* A program that is not position-independent has its heap where sizes and limits lie too. */
static bool is_round_number(uint64_t value)
{
    return value <= UINT32_MAX && (value % 65536 == 0 || value % 100000 == 0);
}

static bool is_weak(const struct edge_reader *reader, uint32_t target, const uint64_t *words,
                    size_t at, size_t count)
{
    const struct block_map *map = &reader->graph->map;
    uint64_t value = graph_untagged(words[at]);
    if (!reader->block && is_round_number(value))
        return true;
    if (value == block_map_address(map, target))
        return !reader->header_bytes && is_past_the_end(map, words, at, count);
    /* A header begins in the last word of the block before it. */
    return reader->header_bytes && value % 16 == 0 && !block_map_find(map, value + 8);
}

static bool is_internal(struct edge_reader *reader, uint64_t address)
{
    const struct store *store = &reader->graph->map.internal;
    const struct stretch *all = store->items;
    size_t count = STORED(*store, struct stretch);
    while (reader->internal < count && all[reader->internal].end <= address)
        reader->internal++;
    return reader->internal < count && all[reader->internal].start <= address;
}

static bool may_dangle(const struct edge_reader *reader, uint64_t source, uint64_t word)
{
    const struct graph *graph = reader->graph;
    /* Beyond their share of the memory, only holders' names are at stake. */
    if (graph->scan.scanned->frozen || word % 8 ||
        graph->dangling.used >= graph->scan.most_bytes / 16)
        return false;
    const struct mapping *mapping = scanned_mapping(graph->scan.scanned, word);
    return (!mapping || mapping->path[0] != '/') &&
           (reader->zone->kind != ROOT_MAPPING || block_map_find(&graph->map, source));
}

/*
 * A short string or an empty container points a few words away, into itself, and so an array of
 * them is pointed to all over. In a pool's list of small pieces, the next one points on as far.
 */
static bool is_within_one_object(uint64_t source, const uint64_t *words, size_t at, size_t count)
{
    enum { OBJECT_BYTES = 64 };
    int64_t distance = (int64_t)(words[at] - source);
    if (distance < -OBJECT_BYTES || distance > OBJECT_BYTES)
        return false;
    size_t next = at + distance / 8;
    return next == at || next >= count || words[next] != words[at] + distance;
}

static void note_piece(struct graph *graph, uint32_t target, uint64_t value)
{
    struct watch *watch =
        value == block_map_address(&graph->map, target) ? NULL : graph_watch(graph, target);
    if (watch)
        watch->pieces |= UINT64_C(1) << (value * UINT64_C(0x9e3779b97f4a7c15) >> 58);
}

static void take_word(struct edge_reader *reader, uint64_t source, const uint64_t *words, size_t at,
                      size_t count)
{
    struct graph *graph = reader->graph;
    struct block_map *map = &graph->map;
    uint32_t target = block_map_find(map, graph_untagged(words[at]));
    if (!target && !may_dangle(reader, source, words[at]))
        return;
    if (source >= reader->bounds.end) {
        reader->block = block_map_find(map, source);
        if (reader->block)
            reader->bounds = block_map_bounds(map, reader->block);
        else if (reader->zone->dead || is_internal(reader, source))
            return;
    }
    enum edge_kind kind = EDGE_PLAIN;
    if (target && !is_within_one_object(source, words, at, count))
        note_piece(graph, target, graph_untagged(words[at]));
    if (!target) {
        STORE_PUSH(&graph->scan, graph->dangling, struct dangling,
                   (struct dangling){words[at], edge_count(graph)});
    } else if (target == reader->block) {
        /* Short strings and empty lists point into their own blocks, and own nothing by it. */
        if (words[at] != reader->bounds.start || source < reader->bounds.start + 16)
            return;
        kind = EDGE_SELF;
    } else if (is_weak(reader, target, words, at, count)) {
        kind = EDGE_WEAK;
    } else if (reader->block &&
               block_map_has_size(map, target, reader->bounds.end - reader->bounds.start)) {
        kind = EDGE_LINK;
    }
    struct scan_runtime *runtime = graph->scan.scanned->runtime;
    if (runtime && target && reader->block &&
        !runtime->keeps_edge(runtime, &graph->scan, reader->bounds, source, &kind))
        return;
    uint32_t place = block_map_place(map, source);
    if (!place)
        return;
    block_map_line(map, place)->pointers |= block_map_bit(place);
    if (reader->block && kind == EDGE_PLAIN)
        block_map_line(map, target)->owned |= block_map_bit(target);
    if (reader->block)
        add_edge(graph, target, kind);
    else
        graph_add_root(graph, target, kind, reader->zone->kind, reader->zone->thread);
}

static void take_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    enum { ROUND = 128 };
    struct edge_reader *reader = context;
    const struct block_map *map = &reader->graph->map;
    bool frozen = map->scan->scanned->frozen;
    /* The lines that a round's words lead to are all fetched at once. */
    for (size_t first = 0; first < count && !reader->graph->scan.failure; first += ROUND) {
        uint32_t likely[ROUND], found = 0;
        for (size_t at = first; at < count && at < first + ROUND; at++) {
            const struct block_map_slot *slot = block_map_slot(map, graph_untagged(words[at]));
            if (!slot || (frozen && !(slot->sheet | slot->covering)))
                continue;
            block_map_prefetch(map, block_map_place_in(slot, words[at]));
            likely[found++] = at;
        }
        for (uint32_t i = 0; i < found; i++)
            take_word(reader, address + 8 * likely[i], words, likely[i], count);
    }
}

static void take_loose(struct graph *graph, uint64_t word, enum edge_kind kind, enum root_kind root,
                       uint32_t thread)
{
    uint32_t target = block_map_find(&graph->map, graph_untagged(word));
    if (target)
        graph_add_root(graph, target, kind, root, thread);
}

/* Inside realloc, a thread's only pointer to a block may be to the header before it. */
static void take_header(struct graph *graph, uint64_t word, uint32_t header_bytes, uint32_t thread)
{
    if (header_bytes && block_map_size_at(&graph->map, word + header_bytes))
        take_loose(graph, word + header_bytes, EDGE_WEAK, ROOT_REGISTER, thread);
}

static void take_registers(struct graph *graph, uint32_t number, uint32_t header_bytes)
{
    enum { ALLOCATOR_FRAMES_BYTES = 512 };
    const struct scanned_thread *thread = &graph->scan.scanned->threads.items[number];
    for (size_t i = 0; i < COUNT_OF(thread->registers); i++) {
        take_loose(graph, thread->registers[i], EDGE_PLAIN, ROOT_REGISTER, number);
        take_header(graph, thread->registers[i], header_bytes, number);
    }
    for (size_t i = 0; i < COUNT_OF(thread->vectors); i++)
        take_loose(graph, thread->vectors[i], EDGE_WEAK, ROOT_REGISTER, number);
    for (uint64_t offset = 0; offset < ALLOCATOR_FRAMES_BYTES; offset += 8)
        take_header(graph, scan_word(&graph->scan, thread->stack_pointer + offset), header_bytes,
                    number);
}

void graph_read_edges(struct graph *graph, uint32_t header_bytes)
{
    struct scan_state *scan = &graph->scan;
    struct store zones = {0}, *internal = &graph->map.internal;
    stretch_sort(internal);
    roots_list(scan, &zones);
    struct edge_reader reader = {graph, header_bytes};
    FOR_EACH_STORED(struct zone, zone, zones) {
        reader.zone = zone;
        scan_sweep(scan, zone->stretch, take_words, &reader);
    }
    store_release(scan, &zones);
    store_release(scan, internal);
    block_map_number_edges(&graph->map);
    graph_mark(graph, 0);
    /* These have no address, and so come last. */
    for (uint32_t i = 0; i < scan->scanned->threads.count; i++)
        take_registers(graph, i, header_bytes);
    FOR_EACH(word, scan->scanned->kernel_words)
        take_loose(graph, *word, EDGE_PLAIN, ROOT_KERNEL, 0);
}

static uint32_t filter_hash(uint32_t block)
{
    return block * 0x9e3779b1U >> (32 - GRAPH_FILTER_BITS);
}

static int by_block(const void *one, const void *other)
{
    return ORDER(((const struct watch *)one)->block, ((const struct watch *)other)->block);
}

void graph_index_watches(struct graph *graph)
{
    struct watch *all = graph->watches.items;
    size_t count = STORED(graph->watches, struct watch), kept = 0;
    uint8_t *filter = store_add(&graph->scan, &graph->filter, (1 << GRAPH_FILTER_BITS) / 8);
    if (!filter || !count)
        return;
    qsort(all, count, sizeof *all, by_block);
    for (size_t i = 0; i < count; i++) {
        if (!kept || all[kept - 1].block != all[i].block)
            all[kept++] = all[i];
        else if (all[i].sample < all[kept - 1].sample)
            all[kept - 1] = all[i];
        filter[filter_hash(all[i].block) / 8] |= 1 << filter_hash(all[i].block) % 8;
    }
    graph->watches.used = kept * sizeof *all;
}

struct watch *graph_watch(const struct graph *graph, uint32_t block)
{
    uint32_t hash = filter_hash(block);
    if (!(((uint8_t *)graph->filter.items)[hash / 8] >> hash % 8 & 1))
        return NULL;
    return bsearch(&(struct watch){block}, graph->watches.items,
                   STORED(graph->watches, struct watch), sizeof(struct watch), by_block);
}

struct hop graph_hop(const struct graph *graph, uint32_t block, uint64_t source)
{
    struct stretch bounds = block_map_bounds(&graph->map, block);
    const struct watch *watch = graph_watch(graph, block);
    if (watch && (!source || source >= watch->address))
        bounds.start = watch->address;
    return (struct hop){bounds.start, bounds.end - bounds.start, source ? source - bounds.start : 0,
                        watch ? watch->sample : MARKING_NO_SAMPLE};
}

void graph_free(struct graph *graph)
{
    if (!graph)
        return;
    struct store *stores[] = {&graph->targets, &graph->kinds,  &graph->roots, &graph->dangling,
                              &graph->watches, &graph->filter, &graph->asked};
    for (size_t i = 0; i < COUNT_OF(stores); i++)
        store_release(&graph->scan, stores[i]);
    block_map_close(&graph->map);
    free(graph);
}
