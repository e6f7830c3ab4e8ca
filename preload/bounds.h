/*
 * Which pages a walk may read. Those of the thread's own stack last as long as it does, so each is
 * checked once. Any other stack, such as a coroutine's, may be unmapped between two walks.
 */
#pragma once

#include "base.h"

/* Pages that are known to be readable. All zero is none. */
struct bounds {
    uintptr_t low, high;
};

static inline bool bounds_hold(struct bounds bounds, uintptr_t address)
{
    return address >= bounds.low && address < bounds.high;
}

/* Whether the address is in the calling thread's own stack, which `own` then covers from there up.
 */
bool bounds_reach_down(struct bounds *own, uintptr_t address);

/* The same for another stack, of which the pages so far are `other`. */
bool bounds_reach_up(struct bounds *other, uintptr_t address);
