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
    enum segment_cut cut;
};

/* Adds an outer frame, unless it repeats the last. Returns false, and cuts the stack, if full. */
static inline bool call_stack_add(struct call_stack *stack, uint64_t frame)
{
    if (stack->depth && frame == stack->frames[stack->depth - 1])
        return true;
    if (unlikely(stack->depth == SEGMENT_DEPTH)) {
        stack->cut = SEGMENT_CUT_DEPTH;
        return false;
    }
    stack->frames[stack->depth++] = frame;
    stack->hash = hash_mix(stack->hash, frame + 1);
    return true;
}

/* How a stack stood, for whoever adds frames that may turn out to be wrong. */
struct call_stack_mark {
    uint64_t hash;
    uint32_t depth;
    enum segment_cut cut;
};

static inline struct call_stack_mark call_stack_mark(const struct call_stack *stack)
{
    return (struct call_stack_mark){stack->hash, stack->depth, stack->cut};
}

static inline void call_stack_rewind(struct call_stack *stack, struct call_stack_mark mark)
{
    stack->hash = mark.hash;
    stack->depth = mark.depth;
    stack->cut = mark.cut;
}

static inline void call_stack_replace(struct call_stack *stack, uint64_t only_frame)
{
    call_stack_rewind(stack, (struct call_stack_mark){0});
    call_stack_add(stack, only_frame);
}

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
