/*
 * The runtime blocks signals around each collection, so the wrapper of sigprocmask gets a look just
 * before one begins. The hook is taken out only if that wrapper is seen to be called.
 */
#include "rest.h"

#include <signal.h>

#include "../next.h"
#include "runtime.h"

enum {
    FAST_NS = 1000000, /* between collections */
    /* The hook still runs now and then, to report the heap's size and to force collections. */
    CALLS_AT_REST = 64,
    FIRST_WARINESS_NS = 1000000000,
};

static struct {
    _Atomic(const struct ghc_generation *) oldest; /* NULL unless the wrapper has work to do */
    _Atomic uint32_t calls;                        /* since the hook last ran */
    ghc_hook *hook;
    uint32_t majors;
    uint64_t last_ns, wary_until_ns, wariness_ns;
} rest;

static __attribute__((noinline)) void look(const struct ghc_generation *oldest)
{
    /* A stack walk must learn of every collection. */
    atomic_fetch_add(&ghc_runtime.collections, 1);
    if (atomic_fetch_add(&rest.calls, 1) >= CALLS_AT_REST ||
        oldest->blocks + oldest->large_blocks + oldest->compact_blocks > oldest->max_blocks)
        __atomic_store_n(ghc_runtime.is.hook, rest.hook, __ATOMIC_RELEASE);
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *oset)
{
    const struct ghc_generation *oldest = load_acquire(&rest.oldest);
    if (unlikely(oldest))
        look(oldest);
    return NEXT(sigprocmask)(how, set, oset);
}

void rest_consider(const struct ghc_generation *oldest, bool was_major)
{
    uint64_t now_ns = clock_now_ns();
    uint32_t calls = atomic_exchange(&rest.calls, 0);
    /* Nothing announces a major collection that the program asks for, or that idleness brings. */
    if (rest.hook && oldest->collections != rest.majors + was_major) {
        rest.wariness_ns = 2 * rest.wariness_ns ?: FIRST_WARINESS_NS;
        rest.wary_until_ns = now_ns + rest.wariness_ns;
    }
    rest.majors = oldest->collections;
    rest.hook = rest.hook ?: *ghc_runtime.is.hook;
    store_release(&rest.oldest, oldest);
    if (calls >= 2 && now_ns - rest.last_ns < (uint64_t)FAST_NS * (calls / 2) &&
        now_ns >= rest.wary_until_ns)
        __atomic_store_n(ghc_runtime.is.hook, NULL, __ATOMIC_RELEASE);
    rest.last_ns = now_ns;
}
