/*
 * Walks the calling thread's stack. It takes no lock, allocates nothing, opens nothing, needs
 * about 2 KiB of stack, and reads no page that it has not checked.
 */
#pragma once

#include "stacks.h"

/* Pages of a thread's stack that are known to be readable. All zero is valid. */
struct walk_bounds {
    uintptr_t low, high;
};

/*
 * Fills in the frames, depth and hash, from the frame whose return address is `first` outwards. A
 * frame that calls itself appears once. The walk ends at a frame without unwind tables, unless a
 * runtime continues it.
 */
void walk_stack(struct segment *segment, struct walk_bounds *bounds, const void *first,
                struct call_stack *stack);
