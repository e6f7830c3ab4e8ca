/*
 * Walks the calling thread's stack. It takes no lock, allocates nothing, opens nothing, needs
 * under 3 KiB of stack, and reads no page that it has not checked.
 */
#pragma once

#include "bounds.h"
#include "stacks.h"

/*
 * Fills in all but the stack's kind: the function `called`, unless that is NULL, and then the
 * frames from the one whose return address is `first` outwards. A frame that calls itself appears
 * once, and the tracker's own do not appear. `own` belongs to the thread, and starts as zero.
 */
void walk_stack(struct segment *segment, struct bounds *own, const void *called, const void *first,
                struct call_stack *stack);
