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

/* An object is pointed to at its start, its bases and a few members, and a buffer at its cursors.
 */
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
    struct web *web;
    struct store stack; /* marked, with links yet to follow */
    struct store level; /* with their plain edges yet to follow */
    struct store last_level;
    struct store postponed;
    size_t widest; /* bytes of a level, beyond which the search goes by depth to save room */
};

static struct visit follow(const struct web *web, const struct visit *from, uint32_t edge)
{
    enum edge_kind kind = web_kind(web, edge);
    struct visit visit = {*web_target(web, edge),
                          edge,
                          from->depth + 1,
                          kind == EDGE_LINK ? from->links + 1 : 0,
                          false,
                          from->doubtful || kind == EDGE_WEAK};
    if (visit.links > LINKS_KEPT || visit.depth >= GRAPH_MOST_HOPS) {
        visit.via = from->via;
        visit.depth = from->depth;
        visit.links = visit.links > LINKS_KEPT ? LINKS_KEPT : visit.links;
        visit.after_gap = true;
    }
    return visit;
}

static void reach(struct search *search, struct visit visit, uint32_t edge)
{
    web_mark(search->web, visit.block);
    struct watch *watch = web_watch(search->web, visit.block);
    if (watch) {
        watch->via = edge;
        watch->doubtful = visit.doubtful;
    }
    STORE_PUSH(&search->web->effort, search->stack, struct visit, visit);
}

static void take(struct search *search, const struct visit *from, uint32_t edge)
{
    struct web *web = search->web;
    atlas_prefetch(&web->atlas, *web_target(web, edge));
    if (web_is_marked(web, *web_target(web, edge)))
        return;
    if (web_kind(web, edge) == EDGE_WEAK)
        STORE_PUSH(&web->effort, search->postponed, struct postponed,
                   (struct postponed){follow(web, from, edge), edge});
    else
        reach(search, follow(web, from, edge), edge);
}

static void settle(struct web *web, const struct visit *visit, struct edge_range edges)
{
    *web_target(web, edges.first) = visit->via;
    web_set_kind(web, edges.first, visit->after_gap);
}

static bool is_owned(const struct web *web, uint32_t block)
{
    return atlas_line(&web->atlas, block)->owned & atlas_bit(block);
}

/*
 * A block that has not been written still has the allocator's link to the next free one. Unlike the
 * nodes of a list, each of the two then has an owner of its own.
 */
static bool starts_with_leftover(const struct web *web, uint32_t block, struct edge_range edges)
{
    return atlas_line(&web->atlas, block)->pointers & atlas_bit(block) &&
           web_kind(web, edges.first) == EDGE_LINK && is_owned(web, block) &&
           is_owned(web, *web_target(web, edges.first));
}

static void follow_links(struct search *search)
{
    struct web *web = search->web;
    while (search->stack.used && !web->effort.failure) {
        struct visit visit = STORE_POP(search->stack, struct visit);
        struct edge_range edges = atlas_edges(&web->atlas, visit.block);
        if (starts_with_leftover(web, visit.block, edges))
            web_set_kind(web, edges.first, EDGE_WEAK);
        bool has_others = false;
        for (uint32_t edge = edges.first; edge < edges.end; edge++) {
            if (web_kind(web, edge) == EDGE_LINK)
                take(search, &visit, edge);
            else
                has_others = true;
        }
        /* A few edges at a time keep the stack low. An array's are better left where they are. */
        if (has_others && (search->level.used < search->widest || edges.end - edges.first > 64)) {
            STORE_PUSH(&web->effort, search->level, struct visit, visit);
            continue;
        }
        for (uint32_t edge = edges.first; has_others && edge < edges.end; edge++)
            take(search, &visit, edge);
        if (edges.first < edges.end)
            settle(web, &visit, edges);
    }
}

static void take_all(struct search *search, const struct visit *from, struct edge_range edges)
{
    struct web *web = search->web;
    for (uint32_t edge = edges.first; edge < edges.end && !web->effort.failure; edge++) {
        if (edges.end - edge > PREFETCH_AHEAD)
            atlas_prefetch(&web->atlas, *web_target(web, edge + PREFETCH_AHEAD));
        take(search, from, edge);
        follow_links(search);
    }
}

/* A visit needs its line, then its edges, then their lines. Each is asked for in its turn. */
PREFETCHER prefetch_visits(const struct web *web, const struct visit *visits)
{
    enum { FEW_EDGES = 4 };
    atlas_prefetch(&web->atlas, visits[3 * PREFETCH_AHEAD].block);
    uint32_t first = atlas_first_edge(&web->atlas, visits[2 * PREFETCH_AHEAD].block);
    __builtin_prefetch(web_target(web, first));
    __builtin_prefetch((uint8_t *)web->kinds.items + first / 4);
    struct edge_range edges = atlas_edges(&web->atlas, visits[PREFETCH_AHEAD].block);
    for (uint32_t edge = edges.first; edge < edges.end && edge - edges.first < FEW_EDGES; edge++)
        atlas_prefetch(&web->atlas, *web_target(web, edge));
}

static void spread(struct search *search)
{
    struct web *web = search->web;
    while (search->level.used && !web->effort.failure) {
        struct store level = search->level;
        search->level = search->last_level;
        search->level.used = 0;
        search->last_level = level;
        FOR_EACH_STORED(struct visit, visit, level) {
            if ((struct visit *)level.items + STORED(level, struct visit) - visit >
                3 * PREFETCH_AHEAD)
                prefetch_visits(web, visit);
            struct edge_range edges = atlas_edges(&web->atlas, visit->block);
            take_all(search, visit, edges);
            settle(web, visit, edges);
        }
    }
}

static void take_roots(struct search *search, enum root_kind kind)
{
    const struct visit root = {0};
    FOR_EACH_STORED(struct root_run, run, search->web->roots) {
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

void held_mark(struct web *web)
{
    struct effort *effort = &web->effort;
    struct search search = {web, .widest = (effort->most_bytes - effort->bytes) / 4};
    take_roots(&search, ROOT_GLOBAL);
    take_roots(&search, ROOT_TLS);
    spread(&search);
    take_roots(&search, ROOT_STACK);
    spread(&search);
    take_roots(&search, ROOT_KERNEL);
    take_roots(&search, ROOT_REGISTER);
    spread(&search);
    take_roots(&search, ROOT_MAPPING);
    spread(&search);
    for (size_t i = 0; i < STORED(search.postponed, struct postponed) && !effort->failure; i++) {
        struct postponed weak = ((struct postponed *)search.postponed.items)[i];
        if (web_is_marked(web, weak.visit.block))
            continue;
        reach(&search, weak.visit, weak.edge);
        follow_links(&search);
        spread(&search);
    }
    store_release(effort, &search.stack);
    store_release(effort, &search.level);
    store_release(effort, &search.last_level);
    store_release(effort, &search.postponed);
}

static int against_run(const void *edge, const void *run)
{
    struct edge_range edges = ((const struct root_run *)run)->edges;
    return *(const uint32_t *)edge < edges.first ? -1 : *(const uint32_t *)edge >= edges.end;
}

void held_trace(const struct web *web, const struct watch *watch, struct fate *fate)
{
    struct hop *first = fate->hops + GRAPH_MOST_HOPS;
    *--first = web_hop(web, watch->block, 0);
    uint32_t via = watch->via;
    const struct root_run *run;
    while (!(run = bsearch(&via, web->roots.items, STORED(web->roots, struct root_run), sizeof *run,
                           against_run))) {
        uint64_t source = atlas_source(&web->atlas, via);
        uint32_t block = atlas_find(&web->atlas, source),
                 edge = atlas_edges(&web->atlas, block).first;
        *--first = web_hop(web, block, source);
        first->after_gap = web_kind(web, edge);
        via = *web_target(web, edge);
    }
    bool has_address = run->kind != ROOT_REGISTER && run->kind != ROOT_KERNEL;
    fate->kind = FATE_HELD;
    fate->root =
        (struct root){run->kind, run->thread, has_address ? atlas_source(&web->atlas, via) : 0};
    fate->doubtful = watch->doubtful;
    fate->is_pool = __builtin_popcountll(watch->pieces) >= LEAST_POOL_PIECES;
    fate->hop_count = fate->hops + GRAPH_MOST_HOPS - first;
    memmove(fate->hops, first, fate->hop_count * sizeof *first);
}
