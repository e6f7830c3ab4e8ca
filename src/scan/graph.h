/*
 * The heap's pointers, kept so that the target's memory is read once and its copy can go early.
 * An edge is a word that points into a live block. Edges are numbered by their own addresses, so a
 * block's are consecutive, and each costs four bytes and two bits.
 */
#pragma once

#include "scan/block_map.h"
#include "scan/marking.h"

enum edge_kind {
    EDGE_PLAIN,
    EDGE_LINK, /* to a block of the same size: probably the next node of a list or a tree */
    EDGE_WEAK, /* probably a number, the end of the block before, or the allocator's leftover */
    EDGE_SELF, /* to the start of its own block */
};

/* Consecutive edges that lie in no block. */
struct root_run {
    struct edge_range edges;
    enum root_kind kind;
    uint32_t thread;
};

/* A block whose fate is asked for. */
struct watch {
    uint32_t block;
    uint32_t sample; /* or MARKING_NO_SAMPLE */
    uint32_t via;    /* if it is held: the edge by which it was reached */
    uint32_t head;   /* if it is lost: the block that it hangs from */
    bool doubtful;
    uint64_t address; /* as the program knows it, which alignment may put past the block's start */
    uint64_t pieces;  /* a bit for each hash of an address inside it that is pointed to */
};

/* An edge of a running process that may lead to a block which is newer than the listing. */
struct dangling {
    uint64_t value;
    uint32_t edge;
};

enum { GRAPH_FILTER_BITS = 20 };

struct graph {
    struct scan_state scan;
    struct block_map map;
    struct store targets; /* uint32_t for each edge: a block, or 0, which counts as marked */
    struct store kinds;
    struct store roots;
    struct store dangling;
    struct store watches; /* by block, one for each */
    struct store filter;  /* a bit for each hash of a watched block */
    struct store asked;   /* uint32_t: each sample's block or 0, and then each probe's */
};

/* Reads every edge, once the watches are indexed. `header_bytes` is how far ahead of its blocks the
 * allocator's pointers point.
 */
void graph_read_edges(struct graph *graph, uint32_t header_bytes);

/* Adds an edge that lies in no block. After graph_read_edges, it must be of a kind that has no
 * address. */
void graph_add_root(struct graph *graph, uint32_t target, enum edge_kind kind, enum root_kind root,
                    uint32_t thread);

/* Tags, and the exponent of a boxed NaN, lie above the address. Low tags make interior pointers. */
static inline uint64_t graph_untagged(uint64_t word)
{
    return word & ((UINT64_C(1) << BLOCK_MAP_ADDRESS_BITS) - 1);
}

static inline uint32_t *graph_target(const struct graph *graph, uint32_t edge)
{
    return (uint32_t *)graph->targets.items + edge;
}

static inline enum edge_kind graph_kind(const struct graph *graph, uint32_t edge)
{
    return ((uint8_t *)graph->kinds.items)[edge / 4] >> edge % 4 * 2 & 3;
}

PREFETCHER graph_prefetch_edge(const struct graph *graph, uint32_t edge)
{
    __builtin_prefetch(graph_target(graph, edge));
    __builtin_prefetch((uint8_t *)graph->kinds.items + edge / 4);
}

static inline void graph_set_kind(struct graph *graph, uint32_t edge, unsigned kind)
{
    uint8_t *byte = (uint8_t *)graph->kinds.items + edge / 4;
    *byte = (*byte & ~(3 << edge % 4 * 2)) | kind << edge % 4 * 2;
}

static inline bool graph_is_marked(const struct graph *graph, uint32_t block)
{
    return block_map_line(&graph->map, block)->marks & block_map_bit(block);
}

static inline void graph_mark(struct graph *graph, uint32_t block)
{
    block_map_line(&graph->map, block)->marks |= block_map_bit(block);
}

/* Sorts the watches once all are in, and keeps one for each block. */
void graph_index_watches(struct graph *graph);

/* NULL if the block is not watched. */
struct watch *graph_watch(const struct graph *graph, uint32_t block);

/* `source` is the address of the pointer in it that leads on, or 0. */
struct hop graph_hop(const struct graph *graph, uint32_t block, uint64_t source);

void graph_free(struct graph *graph);
