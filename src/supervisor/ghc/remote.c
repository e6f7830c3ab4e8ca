#include "supervisor/ghc/remote.h"

#include <sys/uio.h>

struct remote *remote_new(pid_t pid)
{
    struct remote *remote = xcalloc(1, sizeof *remote);
    remote->pid = pid;
    return remote;
}

bool remote_read(void *pid, uint64_t address, void *copy, size_t size)
{
    struct iovec here = {copy, size}, there = {(void *)address, size};
    return process_vm_readv(*(pid_t *)pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool remote_fetch(struct remote *remote, uint64_t address)
{
    /* A collector lays a structure out in the order in which a trace meets it, or nearly. */
    enum { RUN = 4 };
    uint64_t start = address & -GHC_BLOCK;
    bool in_order = ghc_in_heap(start) && remote_page(remote, start)->address != start &&
                    (remote_page(remote, start - GHC_BLOCK)->address == start - GHC_BLOCK ||
                     remote_page(remote, start + GHC_BLOCK)->address == start + GHC_BLOCK);
    size_t count = in_order ? RUN : 1;
    start &= -(count * GHC_BLOCK);
    size_t first = (size_t)(remote_page(remote, start) - remote->pages);
    bool read = remote_read(&remote->pid, start, remote->words[first], count * GHC_BLOCK);
    remote->stamp++;
    for (size_t i = 0; i < count; i++)
        remote->pages[first + i] =
            (struct remote_page){read ? start + i * GHC_BLOCK : 0, remote->stamp};
    return read;
}

size_t remote_copy(struct remote *remote, uint64_t address, uint32_t stamp, uint64_t *words,
                   size_t count)
{
    size_t done = 0;
    for (const uint64_t *view; done < count && (view = remote_view(remote, address, stamp));) {
        size_t part = (GHC_BLOCK - address % GHC_BLOCK) / 8;
        part = part < count - done ? part : count - done;
        memcpy(words + done, view, part * 8);
        done += part;
        address += part * 8;
    }
    return done;
}
