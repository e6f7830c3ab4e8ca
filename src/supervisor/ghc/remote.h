/* Another process's memory, read through a cache of pages while that process runs on. */
#pragma once

#include <sys/types.h>

#include "base/base.h"
#include "heaptrend/ghc.h"

enum { REMOTE_PAGES = 4096 };

/* Each read from the kernel has the next stamp, so stamps say which copy is the later. */
struct remote {
    pid_t pid;
    uint32_t stamp;
    struct remote_page {
        uint64_t address; /* 0 if none */
        uint32_t stamp;
    } pages[REMOTE_PAGES];
    uint64_t words[REMOTE_PAGES][GHC_BLOCK / 8];
};

struct remote *remote_new(pid_t pid);

/* A ghc_reader that needs no cache. Its context points to the pid. */
bool remote_read(void *pid, uint64_t address, void *copy, size_t size);

/* The least stamp of any copy that is made from now on. */
static inline uint32_t remote_now(const struct remote *remote)
{
    return remote->stamp + 1;
}

bool remote_fetch(struct remote *remote, uint64_t address);

static inline const struct remote_page *remote_page(const struct remote *remote, uint64_t address)
{
    return &remote->pages[address / GHC_BLOCK % REMOTE_PAGES];
}

/*
 * The word at an aligned address and the rest of its page, in a copy no older than `stamp`, or
 * NULL. It lasts until the next call.
 */
static inline const uint64_t *remote_view(struct remote *remote, uint64_t address, uint32_t stamp)
{
    const struct remote_page *page = remote_page(remote, address);
    if ((page->address != (address & -GHC_BLOCK) || page->stamp < stamp || !page->address) &&
        !remote_fetch(remote, address))
        return NULL;
    return &remote->words[page - remote->pages][address % GHC_BLOCK / 8];
}

/* Copies up to `count` words through the cache, and returns how many could be read. */
size_t remote_copy(struct remote *remote, uint64_t address, uint32_t stamp, uint64_t *words,
                   size_t count);
