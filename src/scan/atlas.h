/*
 * Where the live blocks begin and end, and which words hold pointers to them.
 *
 * A table of blocks would outweigh a heap of small ones, so this is bitmaps: one bit a word, in
 * lines of 64 words, which cost 9% of what they describe. Lines come in sheets of 64 kB of the
 * target, made only where a block begins or ends or a pointer lies. A word of a sheet has a 32-bit
 * "place", and a block is known by the place of its first word. No word has place 0.
 */
#pragma once

#include "scan/effort.h"

enum {
    ATLAS_ADDRESS_BITS = 47,
    ATLAS_LEAF_BITS = 30,
    ATLAS_SHEET_BITS = 16,
    ATLAS_SHEET_WORDS = 1 << (ATLAS_SHEET_BITS - 3),
    ATLAS_LEAF_SLOTS = 1 << (ATLAS_LEAF_BITS - ATLAS_SHEET_BITS),
};

struct atlas_line {
    uint64_t starts, ends; /* blocks' first and last words */
    uint64_t pointers;
    uint64_t owned;      /* at the first words of blocks that a block of another size points to */
    uint64_t marks;      /* at blocks' first words */
    uint32_t carried;    /* the block that reaches in from the line before, or 0 */
    uint32_t first_edge; /* how many pointers lie at lower addresses */
};

struct atlas_slot {
    uint32_t sheet;   /* or 0 */
    uint32_t carried; /* if it has no sheet: the block that covers it all, or 0 */
};

struct atlas {
    struct effort *effort;
    struct store top;       /* uint32_t for each gigabyte: one more than its leaf's number, or 0 */
    struct store slots;     /* the leaves */
    struct store lines;     /* by place / 64 */
    struct store bases;     /* uint64_t: each sheet's address */
    struct store order;     /* uint32_t: the sheets by address, once atlas_number has run */
    struct store disowned;  /* stretches of the allocator's, in which only blocks hold anything */
    struct store withdrawn; /* working room for a layout */
    uint64_t blocks, bytes;
    uint64_t flaws; /* blocks that could not be, and structures that made no sense */
};

MUST_CHECK bool atlas_open(struct atlas *atlas, struct effort *effort);
void atlas_close(struct atlas *atlas);

/* One that overlaps another is left out, and in a frozen process is a flaw. */
void atlas_add(struct atlas *atlas, uint64_t start, uint64_t size);

/* Takes out the block that starts here, which is free after all. False if there is none. */
bool atlas_withdraw(struct atlas *atlas, uint64_t start);

void atlas_disown(struct atlas *atlas, uint64_t start, uint64_t size);

/* Makes its sheet if need be. 0 on failure. */
uint32_t atlas_place(struct atlas *atlas, uint64_t address);

/* Numbers the pointers by address, once all are in. */
void atlas_number(struct atlas *atlas);

/* Where the pointer with this number lies. */
uint64_t atlas_source(const struct atlas *atlas, uint32_t edge);

static inline struct atlas_line *atlas_line(const struct atlas *atlas, uint32_t place)
{
    return (struct atlas_line *)atlas->lines.items + place / 64;
}

/* A small block may end in the next line. */
PREFETCHER atlas_prefetch(const struct atlas *atlas, uint32_t place)
{
    const struct atlas_line *line = atlas_line(atlas, place);
    __builtin_prefetch(line);
    __builtin_prefetch(&line->first_edge);
    __builtin_prefetch((const char *)line + 2 * sizeof *line - 1);
}

static inline uint64_t atlas_bit(uint32_t place)
{
    return UINT64_C(1) << place % 64;
}

static inline uint64_t atlas_address(const struct atlas *atlas, uint32_t place)
{
    return ((uint64_t *)atlas->bases.items)[place / ATLAS_SHEET_WORDS] +
           place % ATLAS_SHEET_WORDS * 8;
}

static inline struct atlas_slot *atlas_slot(const struct atlas *atlas, uint64_t address)
{
    size_t leaf = address >> ATLAS_ADDRESS_BITS
                      ? 0
                      : ((uint32_t *)atlas->top.items)[address >> ATLAS_LEAF_BITS];
    if (!leaf)
        return NULL;
    return (struct atlas_slot *)atlas->slots.items + (leaf - 1) * ATLAS_LEAF_SLOTS +
           (address >> ATLAS_SHEET_BITS) % ATLAS_LEAF_SLOTS;
}

static inline uint32_t atlas_place_in(const struct atlas_slot *slot, uint64_t address)
{
    return slot->sheet * ATLAS_SHEET_WORDS + address / 8 % ATLAS_SHEET_WORDS;
}

/* The block that has this address in it, or 0. */
static inline uint32_t atlas_find(const struct atlas *atlas, uint64_t address)
{
    const struct atlas_slot *slot = atlas_slot(atlas, address);
    if (!slot || !slot->sheet)
        return slot ? slot->carried : 0;
    uint32_t place = atlas_place_in(slot, address);
    const struct atlas_line *line = atlas_line(atlas, place);
    uint64_t below = atlas_bit(place) - 1;
    uint64_t starts = line->starts & (below | atlas_bit(place)), ends = line->ends & below;
    if (!starts)
        return ends ? 0 : line->carried;
    unsigned first = 63 - (unsigned)__builtin_clzll(starts);
    return ends >> first ? 0 : place - place % 64 + first;
}

uint32_t atlas_far_last(const struct atlas *atlas, uint32_t block);

/* The place of a block's last word. */
static inline uint32_t atlas_last(const struct atlas *atlas, uint32_t block)
{
    uint64_t ends = atlas_line(atlas, block)->ends >> block % 64;
    return ends ? block + (uint32_t)__builtin_ctzll(ends) : atlas_far_last(atlas, block);
}

static inline struct stretch atlas_bounds(const struct atlas *atlas, uint32_t block)
{
    return (struct stretch){atlas_address(atlas, block),
                            atlas_address(atlas, atlas_last(atlas, block)) + 8};
}

/* The size of the block that starts just here, or 0. */
uint64_t atlas_size_at(const struct atlas *atlas, uint64_t start);

static inline bool atlas_has_size(const struct atlas *atlas, uint32_t block, uint64_t size)
{
    /* This costs the same however large the block is. */
    uint64_t end = atlas_address(atlas, block) + size;
    return atlas_find(atlas, end - 8) == block && atlas_find(atlas, end) != block;
}

/* The numbers of the pointers in a block. */
struct edge_range {
    uint32_t first, end;
};

static inline uint32_t atlas_first_edge(const struct atlas *atlas, uint32_t block)
{
    const struct atlas_line *line = atlas_line(atlas, block);
    return line->first_edge + __builtin_popcountll(line->pointers & (atlas_bit(block) - 1));
}

static inline struct edge_range atlas_edges(const struct atlas *atlas, uint32_t block)
{
    uint32_t last = atlas_last(atlas, block);
    const struct atlas_line *high = atlas_line(atlas, last);
    return (struct edge_range){atlas_first_edge(atlas, block),
                               high->first_edge +
                                   __builtin_popcountll(high->pointers << (63 - last % 64))};
}
