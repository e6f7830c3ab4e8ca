/*
 * Any order of marking finds the same blocks, but the first way to a block is the one that gets
 * named, and many ways are stale pointers in unwritten parts of live blocks. So:
 *
 * - Globals and TLS start together, and the search goes by breadth: short ways are seldom stale.
 *   Stacks come next, since what a global reaches is only borrowed there, or left behind. Then come
 *   the kernel and registers, then other mappings, and weak edges last.
 * - Links cost nothing, and are followed at once. Otherwise a stale pointer into the middle of a
 *   long list would be nearer to most of it than its head is.
 *
 * A parent for each block would cost as much as all the edges. Instead, once a block's edges have
 * been followed, the first of them is overwritten with the edge by which the block was reached.
 * Deep in a list, a node takes over its parent's, so that a chain is short before anyone walks it.
 */
#include "scan/held.h"

enum { LINKS_KEPT = 2 };

/* An ordinary block is pointed to in fewer places: its start, base classes and cursors. */
enum { LEAST_POOL_PIECES = 12 };

struct visit {
    uint32_t block, via;
    uint8_t depth; /* hops in its chain */
    uint8_t links; /* followed in a row, up to LINKS_KEPT */
    bool after_gap, doubtful;
};

/* A weak edge that has yet to be followed. */
struct postponed {
    struct visit visit;
    uint32_t edge;
};

struct search {
    struct graph *graph;
    struct store stack; /* marked, with links yet to follow */
    struct store level; /* with their plain edges yet to follow */
    struct store last_level;
    struct store postponed;
    size_t widest; /* bytes of a level, beyond which the search goes by depth to save room */
};

/* The visit that an edge leads to. Deep in a list or a chain, it takes its parent's place. */
static struct visit follow(const struct graph *graph, const struct visit *from, uint32_t edge)
{
    enum edge_kind kind = graph_kind(graph, edge);
    struct visit visit = {*graph_target(graph, edge),
                          edge,
                          from->depth + 1,
                          kind == EDGE_LINK ? from->links + 1 : 0,
                          false,
                          from->doubtful || kind == EDGE_WEAK};
    if (visit.links > LINKS_KEPT || visit.depth >= MARKING_MOST_HOPS) {
        visit.via = from->via;
        visit.depth = from->depth;
        visit.links = visit.links > LINKS_KEPT ? LINKS_KEPT : visit.links;
        visit.after_gap = true;
    }
    return visit;
}

static void reach(struct search *search, struct visit visit, uint32_t edge)
{
    graph_mark(search->graph, visit.block);
    struct watch *watch = graph_watch(search->graph, visit.block);
    if (watch) {
        watch->via = edge;
        watch->doubtful = visit.doubtful;
    }
    STORE_PUSH(&search->graph->scan, search->stack, struct visit, visit);
}

static void take(struct search *search, const struct visit *from, uint32_t edge)
{
    struct graph *graph = search->graph;
    if (graph_is_marked(graph, *graph_target(graph, edge)))
        return;
    if (graph_kind(graph, edge) == EDGE_WEAK)
        STORE_PUSH(&graph->scan, search->postponed, struct postponed,
                   (struct postponed){follow(graph, from, edge), edge});
    else
        reach(search, follow(graph, from, edge), edge);
}

/* Once a block's edges have been followed, its first one is reused for the way back. */
static void store_parent(struct graph *graph, const struct visit *visit, struct edge_range edges)
{
    *graph_target(graph, edges.first) = visit->via;
    graph_set_kind(graph, edges.first, visit->after_gap);
}

static bool is_owned(const struct graph *graph, uint32_t block)
{
    return block_map_line(&graph->map, block)->owned & block_map_bit(block);
}

/*
 * A block that has not been written still has the allocator's link to the next free one. Unlike the
 * nodes of a list, each of the two then has an owner of its own.
 */
static bool starts_with_leftover(const struct graph *graph, uint32_t block, struct edge_range edges)
{
    return block_map_line(&graph->map, block)->pointers & block_map_bit(block) &&
           graph_kind(graph, edges.first) == EDGE_LINK && is_owned(graph, block) &&
           is_owned(graph, *graph_target(graph, edges.first));
}

/* A list is followed one node at a time, so a node's line and its edges are fetched together. */
PREFETCHER prefetch_node(const struct graph *graph, uint32_t block)
{
    block_map_prefetch(&graph->map, block);
    graph_prefetch_edge(graph, block_map_likely_edge(&graph->map, block));
}

static void follow_links(struct search *search)
{
    struct graph *graph = search->graph;
    while (search->stack.used && !graph->scan.failure) {
        struct visit visit = STORE_POP(search->stack, struct visit);
        struct edge_range edges = block_map_edges(&graph->map, visit.block);
        if (edges.first == edges.end)
            continue;
        if (starts_with_leftover(graph, visit.block, edges))
            graph_set_kind(graph, edges.first, EDGE_WEAK);
        bool has_others = false;
        for (uint32_t edge = edges.first; edge < edges.end; edge++) {
            if (graph_kind(graph, edge) != EDGE_LINK) {
                has_others = true;
                continue;
            }
            prefetch_node(graph, *graph_target(graph, edge));
            take(search, &visit, edge);
        }
        /*
         * Once a level is too wide, small blocks are followed by depth. An array would fill the
         * stack.
         */
        if (has_others && (search->level.used < search->widest || edges.end - edges.first > 64)) {
            STORE_PUSH(&graph->scan, search->level, struct visit, visit);
            continue;
        }
        for (uint32_t edge = edges.first; has_others && edge < edges.end; edge++)
            take(search, &visit, edge);
        store_parent(graph, &visit, edges);
    }
}

/* What follow_links will look at first, of a block whose line and edges have arrived. */
PREFETCHER prefetch_next_node(const struct graph *graph, uint32_t block)
{
    if (block_map_line(&graph->map, block)->pointers & block_map_bit(block) &&
        !graph_is_marked(graph, block))
        prefetch_node(graph, *graph_target(graph, block_map_first_edge(&graph->map, block)));
}

static void take_all(struct search *search, const struct visit *from, struct edge_range edges)
{
    struct graph *graph = search->graph;
    for (uint32_t edge = edges.first; edge < edges.end && !graph->scan.failure; edge++) {
        if (edges.end - edge > 2 * PREFETCH_AHEAD) {
            prefetch_node(graph, *graph_target(graph, edge + 2 * PREFETCH_AHEAD));
            prefetch_next_node(graph, *graph_target(graph, edge + PREFETCH_AHEAD));
        }
        take(search, from, edge);
        follow_links(search);
    }
}

/* A visit needs its line, then its edges, then their lines. Each is asked for in its turn. */
PREFETCHER prefetch_visits(const struct graph *graph, const struct visit *visits)
{
    enum { FEW_EDGES = 4 };
    block_map_prefetch(&graph->map, visits[3 * PREFETCH_AHEAD].block);
    uint32_t first = block_map_first_edge(&graph->map, visits[2 * PREFETCH_AHEAD].block);
    graph_prefetch_edge(graph, first);
    struct edge_range edges = block_map_edges(&graph->map, visits[PREFETCH_AHEAD].block);
    for (uint32_t edge = edges.first; edge < edges.end && edge - edges.first < FEW_EDGES; edge++)
        block_map_prefetch(&graph->map, *graph_target(graph, edge));
}

static void follow_levels(struct search *search)
{
    struct graph *graph = search->graph;
    while (search->level.used && !graph->scan.failure) {
        struct store level = search->level;
        search->level = search->last_level;
        search->level.used = 0;
        search->last_level = level;
        FOR_EACH_STORED(struct visit, visit, level) {
            if ((struct visit *)level.items + STORED(level, struct visit) - visit >
                3 * PREFETCH_AHEAD)
                prefetch_visits(graph, visit);
            struct edge_range edges = block_map_edges(&graph->map, visit->block);
            take_all(search, visit, edges);
            store_parent(graph, visit, edges);
        }
    }
}

static void take_roots(struct search *search, enum root_kind kind)
{
    const struct visit root = {0};
    FOR_EACH_STORED(struct root_run, run, search->graph->roots) {
        if (run->kind != kind)
            continue;
        if (kind != ROOT_STACK) {
            take_all(search, &root, run->edges);
            continue;
        }
        /* Outer frames own what inner ones borrow, or have left behind. */
        for (uint32_t edge = run->edges.end; edge > run->edges.first; edge--)
            take_all(search, &root, (struct edge_range){edge - 1, edge});
    }
}

void held_mark(struct graph *graph)
{
    struct scan_state *scan = &graph->scan;
    struct search search = {graph, .widest = (scan->most_bytes - scan->bytes) / 4};
    take_roots(&search, ROOT_SCRIPT_GLOBAL);
    follow_levels(&search);
    take_roots(&search, ROOT_SCRIPT_LOCAL);
    follow_levels(&search);
    take_roots(&search, ROOT_GLOBAL);
    take_roots(&search, ROOT_TLS);
    follow_levels(&search);
    take_roots(&search, ROOT_STACK);
    follow_levels(&search);
    take_roots(&search, ROOT_KERNEL);
    take_roots(&search, ROOT_REGISTER);
    follow_levels(&search);
    take_roots(&search, ROOT_MAPPING);
    follow_levels(&search);
    for (size_t i = 0; i < STORED(search.postponed, struct postponed) && !scan->failure; i++) {
        struct postponed weak = ((struct postponed *)search.postponed.items)[i];
        if (graph_is_marked(graph, weak.visit.block))
            continue;
        reach(&search, weak.visit, weak.edge);
        follow_links(&search);
        follow_levels(&search);
    }
    store_release(scan, &search.stack);
    store_release(scan, &search.level);
    store_release(scan, &search.last_level);
    store_release(scan, &search.postponed);
}

static int against_run(const void *edge, const void *run)
{
    struct edge_range edges = ((const struct root_run *)run)->edges;
    return *(const uint32_t *)edge < edges.first ? -1 : *(const uint32_t *)edge >= edges.end;
}

void held_trace(const struct graph *graph, const struct watch *watch, struct fate *fate)
{
    struct hop *first = fate->hops + MARKING_MOST_HOPS;
    *--first = graph_hop(graph, watch->block, 0);
    uint32_t via = watch->via;
    const struct root_run *run;
    while (!(run = bsearch(&via, graph->roots.items, STORED(graph->roots, struct root_run),
                           sizeof *run, against_run))) {
        uint64_t source = block_map_source(&graph->map, via);
        uint32_t block = block_map_find(&graph->map, source),
                 edge = block_map_edges(&graph->map, block).first;
        *--first = graph_hop(graph, block, source);
        first->after_gap = graph_kind(graph, edge);
        via = *graph_target(graph, edge);
    }
    bool has_address =
        run->kind != ROOT_REGISTER && run->kind != ROOT_KERNEL && run->kind < ROOT_SCRIPT_GLOBAL;
    fate->kind = FATE_HELD;
    fate->root =
        (struct root){run->kind, run->thread, has_address ? block_map_source(&graph->map, via) : 0};
    fate->doubtful = watch->doubtful;
    fate->is_pool = __builtin_popcountll(watch->pieces) >= LEAST_POOL_PIECES;
    fate->hop_count = fate->hops + MARKING_MOST_HOPS - first;
    memmove(fate->hops, first, fate->hop_count * sizeof *first);
}
