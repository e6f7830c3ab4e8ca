/*
 * How to list an allocator's live blocks, on x86-64 and without symbols. A thread may have been
 * stopped anywhere inside the allocator. Memory that a layout leaves alone becomes a root, which
 * can only hide a loss. But memory that it wrongly declares internal, or a block that it wrongly
 * removes, can make a false loss, so it needs proof for those.
 */
#pragma once

#include "scan/block_map.h"

struct layout {
    const char *name;
    uint32_t header_bytes; /* its own pointers point this far ahead of a block; 0 if blocks touch */
    /*
     * Adds the blocks, less those in its caches, and declares its free memory and its records
     * internal. It counts a flaw where these make no sense. False if this allocator is not in use.
     */
    bool (*list)(struct block_map *map);
};

extern const struct layout glibc_layout, jemalloc_layout, finer_jemalloc_layout, tcmalloc_layout,
    mimalloc_layout;

/*
 * Calls `visit` at each written page of anonymous memory whose address `alignment` divides. It
 * returns the size of what it has recognised there, which is then passed over, or 0.
 */
void layout_seek(struct scan_state *scan, uint64_t alignment,
                 uint64_t (*visit)(void *context, uint64_t address), void *context);

/* Adds `count` blocks that touch. */
void layout_add_row(struct block_map *map, uint64_t start, uint64_t size, uint64_t count);

/*
 * Removes blocks of this size along a list of plain links in their first words. `head` is the
 * address of the first link, whose low two bits may be flags.
 */
void layout_remove_list(struct block_map *map, uint64_t head, uint64_t size);
