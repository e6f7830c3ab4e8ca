/*
 * A lock that nobody waits for long. Its holder may have been stopped by the thread that waits, may
 * be that thread beneath a signal handler, or may have left by a way that could not be foreseen.
 */
#pragma once

#include "base.h"

/* All zero is free. */
struct lock {
    _Atomic(const void *) holder;
    _Atomic uint32_t releases;
    /* The holding that was last given up on: its number plus 1, how often, and since when. */
    _Atomic uint32_t stuck, refusals;
    _Atomic uint64_t stuck_ns;
};

static inline bool lock_try(struct lock *lock)
{
    return !load_relaxed(&lock->holder) &&
           atomic_compare_exchange_strong_explicit(&lock->holder, &(const void *){NULL},
                                                   __builtin_thread_pointer(), memory_order_acquire,
                                                   memory_order_relaxed);
}

/* Gives up after some 20 ms, or at once if waiting is of no use. */
bool lock_wait(struct lock *lock);

/* Whether it has been held for so long that it is no longer waited for. */
bool lock_is_abandoned(struct lock *lock);

static inline void lock_release(struct lock *lock)
{
    add_alone(&lock->releases, 1);
    store_release(&lock->holder, NULL);
}
