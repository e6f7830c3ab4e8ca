/*
 * A running process allocates blocks after they were listed. A list that grows at its front is held
 * through such new nodes, and would seem lost as a whole. So whatever a new block points to counts
 * as held, by a weak edge. And an edge that leads to a new block is pointed at the old node beyond
 * the new ones, which keeps the holder's name.
 */
#include "scan/new_blocks.h"

struct search {
    struct graph *graph;
    struct block_map *later;
    struct store stack; /* new blocks, by their places in `later` */
    uint64_t size;      /* of the one at hand */
    uint32_t found;     /* the old block at which the edge is to be pointed */
    bool found_alike;
};

static bool is_new(const struct search *search, uint32_t block)
{
    struct stretch bounds = block_map_bounds(search->later, block);
    return block_map_size_at(&search->graph->map, bounds.start) != bounds.end - bounds.start;
}

static void enter(struct search *search, uint32_t block)
{
    struct block_map_line *line = block_map_line(search->later, block);
    if (!block || line->marks & block_map_bit(block) || !is_new(search, block))
        return;
    line->marks |= block_map_bit(block);
    STORE_PUSH(&search->graph->scan, search->stack, uint32_t, block);
}

static void take_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct search *search = context;
    (void)address;
    for (size_t i = 0; i < count; i++) {
        enter(search, block_map_find(search->later, graph_untagged(words[i])));
        uint32_t old = block_map_find(&search->graph->map, graph_untagged(words[i]));
        if (!old)
            continue;
        graph_add_root(search->graph, old, EDGE_WEAK, ROOT_REGISTER, 0);
        bool alike = block_map_has_size(&search->graph->map, old, search->size);
        if (!search->found || alike > search->found_alike) {
            search->found = old;
            search->found_alike = alike;
        }
    }
}

static uint32_t search_from(struct search *search, uint32_t start)
{
    struct scan_state *scan = &search->graph->scan;
    search->found = 0;
    enter(search, start);
    while (search->stack.used && !scan->failure) {
        struct stretch bounds = block_map_bounds(search->later, STORE_POP(search->stack, uint32_t));
        search->size = bounds.end - bounds.start;
        if (search->size > SCANNED_PAGE) {
            scan_sweep(scan, bounds, take_words, search);
            continue;
        }
        for (uint64_t at = bounds.start; at < bounds.end; at += 8)
            take_words(search, at, &(uint64_t){scan_word(scan, at)}, 1);
    }
    return search->found;
}

void new_blocks_follow(struct graph *graph, struct block_map *later)
{
    struct search search = {graph, later};
    FOR_EACH_STORED(struct dangling, dangling, graph->dangling) {
        uint32_t found = search_from(&search, block_map_find(later, dangling->value));
        *graph_target(graph, dangling->edge) = found;
    }
    for (uint32_t place = 0; place / 64 < STORED(later->lines, struct block_map_line); place += 64)
        for (uint64_t left = block_map_line(later, place)->starts; left; left &= left - 1)
            search_from(&search, place + (uint32_t)__builtin_ctzll(left));
    store_release(&graph->scan, &search.stack);
    store_release(&graph->scan, &graph->dangling);
}
