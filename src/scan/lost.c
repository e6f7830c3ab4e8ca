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
    return *bits_at(bitmap, place) & atlas_bit(place);
}

static bool joins(const struct web *web, uint32_t edge)
{
    return web_kind(web, edge) == EDGE_PLAIN || web_kind(web, edge) == EDGE_LINK;
}

/* Whether the block is new to this flood. */
static bool enter(struct web *web, struct losses *losses, uint32_t block, uint32_t head)
{
    if (web_is_marked(web, block) || (!head && has(&losses->lost, block)))
        return false;
    if (!head) {
        *bits_at(&losses->lost, block) |= atlas_bit(block);
        return true;
    }
    web_mark(web, block);
    struct watch *watch = web_watch(web, block);
    if (watch)
        watch->head = head;
    return true;
}

/* `head` is 0 in the first flood, and `start` in the second. */
static void flood(struct web *web, struct losses *losses, uint32_t start, uint32_t head)
{
    if (!enter(web, losses, start, head))
        return;
    bool returns = false;
    STORE_PUSH(&web->effort, losses->stack, uint32_t, start);
    while (losses->stack.used && !web->effort.failure) {
        uint32_t block = STORE_POP(losses->stack, uint32_t);
        struct edge_range edges = atlas_edges(&web->atlas, block);
        for (uint32_t edge = edges.first; edge < edges.end; edge++) {
            uint32_t target = *web_target(web, edge);
            returns |= joins(web, edge) && target == head;
            if (joins(web, edge) && enter(web, losses, target, head))
                STORE_PUSH(&web->effort, losses->stack, uint32_t, target);
        }
    }
    *bits_at(&losses->heads, start) &= ~atlas_bit(start);
    *bits_at(&losses->heads, start) |= !head || returns ? atlas_bit(start) : 0;
}

void lost_group(struct web *web, struct losses *losses)
{
    uint32_t lines = STORED(web->atlas.lines, struct atlas_line);
    if (!store_add(&web->effort, &losses->lost, lines * sizeof(uint64_t)) ||
        !store_add(&web->effort, &losses->heads, lines * sizeof(uint64_t)))
        return;
    for (uint32_t place = 0; place / 64 < lines && !web->effort.failure; place += 64) {
        const struct atlas_line *line = atlas_line(&web->atlas, place);
        for (uint64_t left = line->starts & ~line->marks; left; left &= left - 1)
            flood(web, losses, place + (uint32_t)__builtin_ctzll(left), 0);
    }
    for (uint32_t place = lines * 64; place && !web->effort.failure;) {
        place -= 64;
        for (uint64_t left = *bits_at(&losses->heads, place); left;) {
            uint32_t start = place + 63 - (uint32_t)__builtin_clzll(left);
            left &= ~atlas_bit(start);
            flood(web, losses, start, start);
        }
    }
}

struct lead {
    uint32_t block, edge; /* `edge` lies in the block of the lead `from` */
    uint32_t from, depth;
};

static uint32_t write_cycle(const struct web *web, const struct lead *leads, uint32_t last,
                            uint32_t edge, struct hop *hops)
{
    for (const struct lead *lead = &leads[last];; lead = &leads[lead->from]) {
        hops[lead->depth] = web_hop(web, lead->block, atlas_source(&web->atlas, edge));
        edge = lead->edge;
        if (!lead->depth)
            return leads[last].depth + 1;
    }
}

/* The length of the shortest cycle through the block that a small search finds, or 0. */
static uint32_t find_cycle(const struct web *web, const struct losses *losses, uint32_t block,
                           struct hop *hops)
{
    struct lead leads[CYCLE_SEARCH_BLOCKS] = {{block}};
    for (uint32_t at = 0, count = 1; at < count && leads[at].depth < GRAPH_MOST_HOPS; at++) {
        struct edge_range edges = atlas_edges(&web->atlas, leads[at].block);
        for (uint32_t edge = edges.first;
             edge < edges.end && edge - edges.first < CYCLE_SEARCH_EDGES; edge++) {
            uint32_t target = *web_target(web, edge), known = 0;
            if (!joins(web, edge) || !has(&losses->lost, target))
                continue;
            if (target == block)
                return write_cycle(web, leads, at, edge, hops);
            while (known < count && leads[known].block != target)
                known++;
            if (known == count && count < CYCLE_SEARCH_BLOCKS)
                leads[count++] = (struct lead){target, edge, at, leads[at].depth + 1};
        }
    }
    return 0;
}

static uint32_t find_head_cycle(const struct web *web, const struct losses *losses, uint32_t head,
                                struct hop *hops)
{
    if (has(&losses->heads, head)) {
        uint32_t count = find_cycle(web, losses, head, hops);
        if (!count) {
            hops[count++] = web_hop(web, head, 0);
            hops->after_gap = true;
        }
        return count;
    }
    /* An object that owns itself, as one from make_shared can. */
    struct edge_range edges = atlas_edges(&web->atlas, head);
    for (uint32_t edge = edges.first; edge < edges.end && edge - edges.first < CYCLE_SEARCH_EDGES;
         edge++)
        if (web_kind(web, edge) == EDGE_SELF)
            return write_cycle(web, &(struct lead){head}, 0, edge, hops);
    return 0;
}

void lost_trace(const struct web *web, const struct losses *losses, const struct watch *watch,
                struct fate *fate)
{
    fate->kind = FATE_LOST;
    fate->head = web_hop(web, watch->head, 0);
    fate->hop_count = find_cycle(web, losses, watch->block, fate->hops);
    fate->on_cycle = fate->hop_count;
    if (!fate->on_cycle) {
        fate->hop_count = find_head_cycle(web, losses, watch->head, fate->hops);
        fate->on_cycle = fate->hop_count && watch->head == watch->block;
    }
}

void lost_release(struct web *web, struct losses *losses)
{
    store_release(&web->effort, &losses->lost);
    store_release(&web->effort, &losses->heads);
    store_release(&web->effort, &losses->stack);
}
