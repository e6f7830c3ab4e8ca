/* Another process's memory, read through a cache of pages while that process runs on. */
#pragma once

#include <sys/types.h>

#include "base/base.h"
#include "heaptrend/ghc.h"

enum { MIRROR_PAGES = 4096 };

/* Each read from the kernel has the next stamp, so stamps say which copy is the later. */
struct mirror {
    pid_t pid;
    uint32_t stamp;
    struct mirror_page {
        uint64_t address; /* 0 if none */
        uint32_t stamp;
    } pages[MIRROR_PAGES];
    uint64_t words[MIRROR_PAGES][GHC_BLOCK / 8];
};

struct mirror *mirror_new(pid_t pid);

/* A ghc_reader that needs no cache. Its context points to the pid. */
bool mirror_read(void *pid, uint64_t address, void *copy, size_t size);

/* The least stamp of any copy that is made from now on. */
static inline uint32_t mirror_now(const struct mirror *mirror)
{
    return mirror->stamp + 1;
}

bool mirror_fetch(struct mirror *mirror, uint64_t address);

static inline const struct mirror_page *mirror_page(const struct mirror *mirror, uint64_t address)
{
    return &mirror->pages[address / GHC_BLOCK % MIRROR_PAGES];
}

/*
 * The word at an address and the rest of its page, in a copy no older than `stamp`, or NULL. It
 * lasts until the next call.
 */
static inline const uint64_t *mirror_view(struct mirror *mirror, uint64_t address, uint32_t stamp)
{
    const struct mirror_page *page = mirror_page(mirror, address);
    /* Any pointer may be stale. From an unaligned one, a copy never reaches the page's end. */
    if (address % 8)
        return NULL;
    if ((page->address != (address & -GHC_BLOCK) || page->stamp < stamp || !page->address) &&
        !mirror_fetch(mirror, address))
        return NULL;
    return &mirror->words[page - mirror->pages][address % GHC_BLOCK / 8];
}

/* Copies up to `count` words through the cache, and returns how many could be read. */
size_t mirror_copy(struct mirror *mirror, uint64_t address, uint32_t stamp, uint64_t *words,
                   size_t count);
