/*
 * A page that the kernel wipes in every child says it at the cost of a load. Where that is refused,
 * as by gVisor, a page that children do not inherit says it at the cost of a system call.
 */
#include "forks.h"

#include <sys/mman.h>

/* A child may have mapped something else where the page was. */
#define SIGNATURE UINT64_C(0x8e1f6b27c90d54a3)

volatile bool *forks_none;

static bool never;
static const uint64_t *uninherited;

bool forks_watch(void)
{
    if (forks_none && forks_none != &never)
        return *forks_none = true;
    forks_none = &never;
    uninherited = NULL;
    long page = raw_syscall(SYS_mmap, 0, (long)PAGE_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page < 0)
        return false;
    if (madvise((void *)page, PAGE_BYTES, MADV_WIPEONFORK) == 0) {
        *(bool *)page = true;
        forks_none = (bool *)page;
        return true;
    }
    *(uint64_t *)page = SIGNATURE;
    if (madvise((void *)page, PAGE_BYTES, MADV_DONTFORK) == 0)
        uninherited = (const uint64_t *)page;
    return uninherited;
}

bool forks_happened(void)
{
    if (forks_none != &never)
        return !*forks_none;
    return uninherited && (!is_readable((uintptr_t)uninherited) || *uninherited != SIGNATURE);
}

void forks_ignore(void)
{
    uninherited = NULL;
    if (forks_none && forks_none != &never)
        *forks_none = true;
}
