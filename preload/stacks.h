/*
 * The call stacks that samples refer to: a private index over the segment's stack slots.
 *
 * A slot is held by its live samples and may be reused once it has none. Callers serialise
 * stacks_hold; stacks_release may run beside it.
 */
#pragma once

#include "base.h"
#include "heaptrend/segment.h"

enum { STACK_BUCKETS = 8192 };

/* All zero is an empty index. */
struct stacks {
    uint32_t used, hand;
    uint64_t serial;
    uint16_t heads[STACK_BUCKETS];
    struct stack_entry {
        uint64_t hash; /* trusted to be unique */
        _Atomic uint32_t holders;
        uint16_t next;
    } entries[SEGMENT_STACKS];
};

struct call_stack {
    uint32_t kind, depth;
    uint64_t hash;
    uint64_t frames[SEGMENT_DEPTH];
};

/*
 * Returns the stack's slot with one more holder. That is SEGMENT_UNWATCHED_STACK if `stack` is
 * NULL, or if every slot is held, which the segment then says.
 */
uint32_t stacks_hold(struct stacks *stacks, struct segment *segment,
                     const struct call_stack *stack);

static inline void stacks_release(struct stacks *stacks, uint32_t slot)
{
    atomic_fetch_sub_explicit(&stacks->entries[slot].holders, 1, memory_order_release);
}

/* Empties the index, touching only what was used. */
void stacks_reset(struct stacks *stacks);
