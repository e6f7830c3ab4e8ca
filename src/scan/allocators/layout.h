/*
 * How to list an allocator's live blocks, on x86-64 and without symbols.
 *
 * The two mistakes are not alike. What a layout leaves alone becomes a root, which can only hide a
 * loss. What it disowns or withdraws by mistake can make a false one, so it needs proof for those.
 * A thread may have been stopped anywhere inside the allocator.
 */
#pragma once

#include "scan/atlas.h"

struct layout {
    const char *name;
    uint32_t header_bytes; /* its own pointers point this far ahead of a block; 0 if blocks touch */
    /*
     * Adds the blocks, less those in its caches, and disowns its free memory and its records. It
     * counts a flaw where these make no sense. False if this allocator is not in use.
     */
    bool (*list)(struct atlas *atlas);
};

extern const struct layout glibc_layout, jemalloc_layout, tcmalloc_layout, mimalloc_layout;

/*
 * Calls `visit` at each written page of anonymous memory whose address `alignment` divides. It
 * returns the size of what it has recognised there, which is then passed over, or 0.
 */
void layout_probe(struct effort *effort, uint64_t alignment,
                  uint64_t (*visit)(void *context, uint64_t address), void *context);

/* Adds `count` blocks that touch. */
void layout_add_row(struct atlas *atlas, uint64_t start, uint64_t size, uint64_t count);

/*
 * Withdraws blocks of this size along a list of plain links in their first words. `head` is the
 * address of the first link, whose low two bits may be flags.
 */
void layout_withdraw_list(struct atlas *atlas, uint64_t head, uint64_t size);
