/*
 * The fix for a lost structure is at its head: a block to which no other lost block points, or one
 * on a cycle to which nothing else points. Listing strongly connected components would take several
 * words for each block. Two floods find the heads with two bits. The first starts afresh at each
 * block that it has not yet reached. No start can be reached from an earlier one, so when the
 * second takes them backwards, each that is still unreached is a head.
 *
 * Weak edges are ignored, since they would tie neighbours together.
 */
#include "scan/lost.h"

enum { CYCLE_SEARCH_BLOCKS = 48, CYCLE_SEARCH_EDGES = 32 };

static uint64_t *bits_at(const struct store *bitmap, uint32_t place)
{
    return (uint64_t *)bitmap->items + place / 64;
}

static bool has(const struct store *bitmap, uint32_t place)
{
    return *bits_at(bitmap, place) & block_map_bit(place);
}

static bool joins(const struct graph *graph, uint32_t edge)
{
    return graph_kind(graph, edge) == EDGE_PLAIN || graph_kind(graph, edge) == EDGE_LINK;
}

/* Whether the block is new to this flood. */
static bool enter(struct graph *graph, struct losses *losses, uint32_t block, uint32_t head)
{
    if (graph_is_marked(graph, block) || (!head && has(&losses->lost, block)))
        return false;
    if (!head) {
        *bits_at(&losses->lost, block) |= block_map_bit(block);
        return true;
    }
    graph_mark(graph, block);
    struct watch *watch = graph_watch(graph, block);
    if (watch)
        watch->head = head;
    return true;
}

/* `head` is 0 in the first flood, and `start` in the second. */
static void flood(struct graph *graph, struct losses *losses, uint32_t start, uint32_t head)
{
    if (!enter(graph, losses, start, head))
        return;
    bool returns = false;
    STORE_PUSH(&graph->scan, losses->stack, uint32_t, start);
    while (losses->stack.used && !graph->scan.failure) {
        uint32_t block = STORE_POP(losses->stack, uint32_t);
        struct edge_range edges = block_map_edges(&graph->map, block);
        for (uint32_t edge = edges.first; edge < edges.end; edge++) {
            uint32_t target = *graph_target(graph, edge);
            returns |= joins(graph, edge) && target == head;
            if (joins(graph, edge) && enter(graph, losses, target, head))
                STORE_PUSH(&graph->scan, losses->stack, uint32_t, target);
        }
    }
    *bits_at(&losses->heads, start) &= ~block_map_bit(start);
    *bits_at(&losses->heads, start) |= !head || returns ? block_map_bit(start) : 0;
}

void lost_group(struct graph *graph, struct losses *losses)
{
    uint32_t lines = STORED(graph->map.lines, struct block_map_line);
    if (!store_add(&graph->scan, &losses->lost, lines * sizeof(uint64_t)) ||
        !store_add(&graph->scan, &losses->heads, lines * sizeof(uint64_t)))
        return;
    for (uint32_t place = 0; place / 64 < lines && !graph->scan.failure; place += 64) {
        const struct block_map_line *line = block_map_line(&graph->map, place);
        for (uint64_t left = line->starts & ~line->marks; left; left &= left - 1)
            flood(graph, losses, place + (uint32_t)__builtin_ctzll(left), 0);
    }
    for (uint32_t place = lines * 64; place && !graph->scan.failure;) {
        place -= 64;
        for (uint64_t left = *bits_at(&losses->heads, place); left;) {
            uint32_t start = place + 63 - (uint32_t)__builtin_clzll(left);
            left &= ~block_map_bit(start);
            flood(graph, losses, start, start);
        }
    }
}

struct cycle_step {
    uint32_t block, edge; /* `edge` lies in the block of the step `from` */
    uint32_t from, depth;
};

static uint32_t write_cycle(const struct graph *graph, const struct cycle_step *steps,
                            uint32_t last, uint32_t edge, struct hop *hops)
{
    for (const struct cycle_step *step = &steps[last];; step = &steps[step->from]) {
        hops[step->depth] = graph_hop(graph, step->block, block_map_source(&graph->map, edge));
        edge = step->edge;
        if (!step->depth)
            return steps[last].depth + 1;
    }
}

/* The length of the shortest cycle through the block that a small search finds, or 0. */
static uint32_t find_cycle(const struct graph *graph, const struct losses *losses, uint32_t block,
                           struct hop *hops)
{
    struct cycle_step steps[CYCLE_SEARCH_BLOCKS] = {{block}};
    for (uint32_t at = 0, count = 1; at < count && steps[at].depth < MARKING_MOST_HOPS; at++) {
        struct edge_range edges = block_map_edges(&graph->map, steps[at].block);
        for (uint32_t edge = edges.first;
             edge < edges.end && edge - edges.first < CYCLE_SEARCH_EDGES; edge++) {
            uint32_t target = *graph_target(graph, edge), known = 0;
            if (!joins(graph, edge) || !has(&losses->lost, target))
                continue;
            if (target == block)
                return write_cycle(graph, steps, at, edge, hops);
            while (known < count && steps[known].block != target)
                known++;
            if (known == count && count < CYCLE_SEARCH_BLOCKS)
                steps[count++] = (struct cycle_step){target, edge, at, steps[at].depth + 1};
        }
    }
    return 0;
}

static uint32_t find_head_cycle(const struct graph *graph, const struct losses *losses,
                                uint32_t head, struct hop *hops)
{
    if (has(&losses->heads, head)) {
        uint32_t count = find_cycle(graph, losses, head, hops);
        if (!count) {
            hops[count++] = graph_hop(graph, head, 0);
            hops->after_gap = true;
        }
        return count;
    }
    /* An object that owns itself, as one from make_shared can. */
    struct edge_range edges = block_map_edges(&graph->map, head);
    for (uint32_t edge = edges.first; edge < edges.end && edge - edges.first < CYCLE_SEARCH_EDGES;
         edge++)
        if (graph_kind(graph, edge) == EDGE_SELF)
            return write_cycle(graph, &(struct cycle_step){head}, 0, edge, hops);
    return 0;
}

void lost_trace(const struct graph *graph, const struct losses *losses, const struct watch *watch,
                struct fate *fate)
{
    fate->kind = FATE_LOST;
    fate->head = graph_hop(graph, watch->head, 0);
    fate->hop_count = find_cycle(graph, losses, watch->block, fate->hops);
    fate->on_cycle = fate->hop_count;
    if (!fate->on_cycle) {
        fate->hop_count = find_head_cycle(graph, losses, watch->head, fate->hops);
        fate->on_cycle = fate->hop_count && watch->head == watch->block;
    }
}

void lost_release(struct graph *graph, struct losses *losses)
{
    store_release(&graph->scan, &losses->lost);
    store_release(&graph->scan, &losses->heads);
    store_release(&graph->scan, &losses->stack);
}
