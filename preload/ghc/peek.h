/* Reads memory that GHC's runtime may have unmapped or protected. */
#pragma once

#include <string.h>

#include "../base.h"
#include "heaptrend/ghc.h"

/* The last page of the heap, and of anything else, that was found readable. All zero is none. */
struct peeker {
    uintptr_t checked[2];
};

static inline bool peek_page(struct peeker *peeker, uintptr_t address)
{
    uintptr_t *checked = &peeker->checked[ghc_in_heap(address)], page = address / PAGE_BYTES;
    /* The check takes null for no address at all. */
    if (*checked != page + 1 && (!page || !is_readable(page * PAGE_BYTES)))
        return false;
    *checked = page + 1;
    return true;
}

/* A ghc_reader, for up to a page. */
static inline bool peek(void *peeker, uint64_t address, void *copy, size_t size)
{
    if (address % 8 || !peek_page(peeker, address) || !peek_page(peeker, address + size - 1))
        return false;
    memcpy(copy, (const void *)address, size);
    return true;
}

/* 0 if it cannot be read. */
static inline uint64_t peek_word(struct peeker *peeker, uint64_t address)
{
    uint64_t word;
    return peek(peeker, address, &word, sizeof word) ? word : 0;
}
