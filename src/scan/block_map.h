/*
 * Where the live blocks begin and end, and which words hold pointers to them.
 *
 * A table of blocks would outweigh a heap of small ones, so this is bitmaps: one bit a word, in
 * lines of 64 words, which cost 9% of what they describe. Lines come in sheets of 64 kB of the
 * target, made only where a block begins or ends or a pointer lies. A word of a sheet has a 32-bit
 * "place", and a block is known by the place of its first word. No word has place 0.
 */
#pragma once

#include "scan/state.h"

enum {
    BLOCK_MAP_ADDRESS_BITS = 47,
    BLOCK_MAP_LEAF_BITS = 30,
    BLOCK_MAP_SHEET_BITS = 16,
    BLOCK_MAP_SHEET_WORDS = 1 << (BLOCK_MAP_SHEET_BITS - 3),
    BLOCK_MAP_LEAF_SLOTS = 1 << (BLOCK_MAP_LEAF_BITS - BLOCK_MAP_SHEET_BITS),
};

struct block_map_line {
    uint64_t starts, ends; /* blocks' first and last words */
    uint64_t pointers;
    uint64_t owned;      /* at the first words of blocks that a block of another size points to */
    uint64_t marks;      /* at blocks' first words */
    uint32_t covering;   /* the block that reaches in from the line before, or 0 */
    uint32_t first_edge; /* how many pointers lie at lower addresses */
};

struct block_map_slot {
    uint32_t sheet;    /* or 0 */
    uint32_t covering; /* if it has no sheet: the block that covers it all, or 0 */
};

struct block_map {
    struct scan_state *scan;
    struct store top;   /* uint32_t for each gigabyte: one more than its leaf's number, or 0 */
    struct store slots; /* the leaves */
    struct store lines; /* by place / 64 */
    struct store bases; /* uint64_t: each sheet's address */
    struct store order; /* uint32_t: the sheets by address, once block_map_number_edges has run */
    struct store sheet_edges; /* an edge_range for each sheet, from then on too */
    struct store internal;    /* stretches of the allocator's, in which only blocks hold anything */
    struct store removed;     /* working room for a layout */
    uint64_t count, bytes;    /* of the blocks */
    uint64_t flaws;           /* blocks that could not be, and structures that made no sense */
};

MUST_CHECK bool block_map_open(struct block_map *map, struct scan_state *scan);
void block_map_close(struct block_map *map);

/* Adds a block. One that overlaps another is left out, and in a frozen process is a flaw. */
void block_map_add(struct block_map *map, uint64_t start, uint64_t size);

/* Takes out the block that starts here, which is free after all. False if there is none. */
bool block_map_remove(struct block_map *map, uint64_t start);

/* Declares memory to be the allocator's own: outside its blocks, no pointer in it is a root. */
void block_map_add_internal(struct block_map *map, uint64_t start, uint64_t size);

/* block_map_place, for an address that has no sheet yet. */
uint32_t block_map_new_place(struct block_map *map, uint64_t address);

/* Numbers the pointers by address, once all are in. */
void block_map_number_edges(struct block_map *map);

/* Where the pointer with this number lies. */
uint64_t block_map_source(const struct block_map *map, uint32_t edge);

static inline struct block_map_line *block_map_line(const struct block_map *map, uint32_t place)
{
    return (struct block_map_line *)map->lines.items + place / 64;
}

/* A small block may end in the next line. */
PREFETCHER block_map_prefetch(const struct block_map *map, uint32_t place)
{
    const struct block_map_line *line = block_map_line(map, place);
    __builtin_prefetch(line);
    __builtin_prefetch(&line->first_edge);
    __builtin_prefetch((const char *)line + 2 * sizeof *line - 1);
}

static inline uint64_t block_map_bit(uint32_t place)
{
    return UINT64_C(1) << place % 64;
}

static inline uint64_t block_map_address(const struct block_map *map, uint32_t place)
{
    return ((uint64_t *)map->bases.items)[place / BLOCK_MAP_SHEET_WORDS] +
           place % BLOCK_MAP_SHEET_WORDS * 8;
}

static inline struct block_map_slot *block_map_slot(const struct block_map *map, uint64_t address)
{
    size_t leaf = address >> BLOCK_MAP_ADDRESS_BITS
                      ? 0
                      : ((uint32_t *)map->top.items)[address >> BLOCK_MAP_LEAF_BITS];
    if (!leaf)
        return NULL;
    return (struct block_map_slot *)map->slots.items + (leaf - 1) * BLOCK_MAP_LEAF_SLOTS +
           (address >> BLOCK_MAP_SHEET_BITS) % BLOCK_MAP_LEAF_SLOTS;
}

static inline uint32_t block_map_place_in(const struct block_map_slot *slot, uint64_t address)
{
    return slot->sheet * BLOCK_MAP_SHEET_WORDS + address / 8 % BLOCK_MAP_SHEET_WORDS;
}

/* The place of an address. It makes the sheet if need be, and returns 0 on failure. */
static inline uint32_t block_map_place(struct block_map *map, uint64_t address)
{
    const struct block_map_slot *slot = block_map_slot(map, address);
    return slot && slot->sheet ? block_map_place_in(slot, address)
                               : block_map_new_place(map, address);
}

/* The block that has this place in it, or 0. */
static inline uint32_t block_map_find_place(const struct block_map *map, uint32_t place)
{
    const struct block_map_line *line = block_map_line(map, place);
    uint64_t below = block_map_bit(place) - 1;
    uint64_t starts = line->starts & (below | block_map_bit(place)), ends = line->ends & below;
    if (!starts)
        return ends ? 0 : line->covering;
    unsigned first = 63 - (unsigned)__builtin_clzll(starts);
    return ends >> first ? 0 : place - place % 64 + first;
}

/* The block that has this address in it, or 0. */
static inline uint32_t block_map_find(const struct block_map *map, uint64_t address)
{
    const struct block_map_slot *slot = block_map_slot(map, address);
    if (!slot || !slot->sheet)
        return slot ? slot->covering : 0;
    return block_map_find_place(map, block_map_place_in(slot, address));
}

/* block_map_last, for a block that does not end in its first line. */
uint32_t block_map_far_last(const struct block_map *map, uint32_t block);

/* The place of a block's last word if that is in its first two lines and its first sheet, or 0. */
static inline uint32_t block_map_near_last(const struct block_map *map, uint32_t block)
{
    const struct block_map_line *line = block_map_line(map, block);
    uint32_t next = (block | 63) + 1;
    if (line->ends >> block % 64)
        return block + (uint32_t)__builtin_ctzll(line->ends >> block % 64);
    return next % BLOCK_MAP_SHEET_WORDS && line[1].ends
               ? next + (uint32_t)__builtin_ctzll(line[1].ends)
               : 0;
}

/* The place of a block's last word. */
static inline uint32_t block_map_last(const struct block_map *map, uint32_t block)
{
    return block_map_near_last(map, block) ?: block_map_far_last(map, block);
}

static inline struct stretch block_map_bounds(const struct block_map *map, uint32_t block)
{
    return (struct stretch){block_map_address(map, block),
                            block_map_address(map, block_map_last(map, block)) + 8};
}

/* The size of the block that starts just here, or 0. */
uint64_t block_map_size_at(const struct block_map *map, uint64_t start);

static inline bool block_map_has_size(const struct block_map *map, uint32_t block, uint64_t size)
{
    uint32_t last = block_map_near_last(map, block);
    if (last)
        return (last - block + 1) * 8 == size;
    /* This costs the same however large the block is. */
    uint64_t end = block_map_address(map, block) + size;
    return block_map_find(map, end - 8) == block && block_map_find(map, end) != block;
}

/* The numbers of the pointers in a block. */
struct edge_range {
    uint32_t first, end;
};

/* Where the compiler may not assume the instruction, its builtin is a call into a library. */
static inline uint32_t count_bits(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* Near its first edge if its sheet's pointers are spread evenly. It does not wait for its line. */
static inline uint32_t block_map_likely_edge(const struct block_map *map, uint32_t block)
{
    struct edge_range edges =
        ((struct edge_range *)map->sheet_edges.items)[block / BLOCK_MAP_SHEET_WORDS];
    return edges.first +
           (edges.end - edges.first) * (block % BLOCK_MAP_SHEET_WORDS) / BLOCK_MAP_SHEET_WORDS;
}

static inline uint32_t block_map_first_edge(const struct block_map *map, uint32_t block)
{
    const struct block_map_line *line = block_map_line(map, block);
    return line->first_edge + count_bits(line->pointers & (block_map_bit(block) - 1));
}

static inline struct edge_range block_map_edges(const struct block_map *map, uint32_t block)
{
    uint32_t last = block_map_last(map, block);
    const struct block_map_line *high = block_map_line(map, last);
    return (struct edge_range){block_map_first_edge(map, block),
                               high->first_edge + count_bits(high->pointers << (63 - last % 64))};
}
