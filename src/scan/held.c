/*
 * Any order of marking finds the same blocks, but the first way to a block is the one that gets
 * named, and many ways are stale pointers in unwritten parts of live blocks. So:
 *
 * - Globals, TLS and stacks start together, and the search goes by breadth: short ways are seldom
 *   stale. Registers come next, then other mappings, and weak edges last.
 * - Links cost nothing, and are followed at once. Otherwise a stale pointer into the middle of a
 *   long list would be nearer to most of it than its head is.
 *
 * A parent for each block would cost as much as all the edges. Instead, once a block's edges have
 * been followed, the first of them is overwritten with the edge by which the block was reached.
 * Deep in a list, a node takes over its parent's, so that a chain is short before anyone walks it.
 */
#include "scan/held.h"

enum { LINKS_KEPT = 2 };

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

static void follow_links(struct search *search)
{
    struct web *web = search->web;
    while (search->stack.used && effort_goes_on(&web->effort, 4)) {
        search->stack.used -= sizeof(struct visit);
        struct visit visit =
            ((struct visit *)search->stack.items)[STORED(search->stack, struct visit)];
        struct edge_range edges = atlas_edges(&web->atlas, visit.block);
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
    for (uint32_t edge = edges.first; edge < edges.end && effort_goes_on(&web->effort, 1); edge++) {
        if (edges.end - edge > PREFETCH_AHEAD)
            __builtin_prefetch(atlas_line(&web->atlas, *web_target(web, edge + PREFETCH_AHEAD)));
        take(search, from, edge);
        follow_links(search);
    }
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
            struct edge_range edges = atlas_edges(&web->atlas, visit->block);
            take_all(search, visit, edges);
            settle(web, visit, edges);
        }
    }
}

void held_mark(struct web *web)
{
    static const int turns[] = {[ROOT_GLOBAL] = 0,   [ROOT_STACK] = 0,  [ROOT_TLS] = 0,
                                [ROOT_REGISTER] = 1, [ROOT_KERNEL] = 1, [ROOT_MAPPING] = 2};
    struct effort *effort = &web->effort;
    struct search search = {web, .widest = (effort->most_bytes - effort->bytes) / 4};
    for (int turn = 0; turn <= turns[ROOT_MAPPING]; turn++) {
        FOR_EACH_STORED(struct root_run, run, web->roots)
            if (turns[run->kind] == turn)
                take_all(&search, &(struct visit){0}, run->edges);
        spread(&search);
    }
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
    fate->hop_count = fate->hops + GRAPH_MOST_HOPS - first;
    memmove(fate->hops, first, fate->hop_count * sizeof *first);
}
