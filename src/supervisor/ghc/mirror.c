#include "supervisor/ghc/mirror.h"

#include <sys/uio.h>

struct mirror *mirror_new(pid_t pid)
{
    /* A page's words are read only once fetched. Clearing them all costs more than most traces. */
    struct mirror *mirror = xmalloc(sizeof *mirror);
    memset(mirror, 0, offsetof(struct mirror, words));
    mirror->pid = pid;
    return mirror;
}

bool mirror_read(void *pid, uint64_t address, void *copy, size_t size)
{
    struct iovec here = {copy, size}, there = {(void *)address, size};
    return process_vm_readv(*(pid_t *)pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool mirror_fetch(struct mirror *mirror, uint64_t address)
{
    /* A collector lays a structure out in the order in which a trace meets it, or nearly. */
    enum { RUN = 4 };
    uint64_t start = address & -GHC_BLOCK;
    bool in_order = ghc_in_heap(start) && mirror_page(mirror, start)->address != start &&
                    (mirror_page(mirror, start - GHC_BLOCK)->address == start - GHC_BLOCK ||
                     mirror_page(mirror, start + GHC_BLOCK)->address == start + GHC_BLOCK);
    size_t count = in_order ? RUN : 1;
    start &= -(count * GHC_BLOCK);
    size_t first = (size_t)(mirror_page(mirror, start) - mirror->pages);
    bool read = mirror_read(&mirror->pid, start, mirror->words[first], count * GHC_BLOCK);
    mirror->stamp++;
    for (size_t i = 0; i < count; i++)
        mirror->pages[first + i] =
            (struct mirror_page){read ? start + i * GHC_BLOCK : 0, mirror->stamp};
    return read;
}

size_t mirror_copy(struct mirror *mirror, uint64_t address, uint32_t stamp, uint64_t *words,
                   size_t count)
{
    size_t done = 0;
    for (const uint64_t *view; done < count && (view = mirror_view(mirror, address, stamp));) {
        size_t part = (GHC_BLOCK - address % GHC_BLOCK) / 8;
        part = part < count - done ? part : count - done;
        memcpy(words + done, view, part * 8);
        done += part;
        address += part * 8;
    }
    return done;
}
