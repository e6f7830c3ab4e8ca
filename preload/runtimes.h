/*
 * The language runtimes that the tracker knows. Each is a folder and a row, and the rest of the
 * tracker calls them only through here. supervisor/runtimes.h is the other side.
 */
#pragma once

#include "stacks.h"

/* The first frame without unwind tables. From there on a native walk follows frame pointers. */
struct walk_end {
    uintptr_t pc, sp, fp;
    bool lacks_rule;     /* there is such a frame, and its code lies in a module */
    const uint32_t *sps; /* for each of the stack's frames, the low half of its stack pointer */
    struct call_stack_mark stack; /* as it would be if the walk had ended there */
    uintptr_t caller;             /* of the wrapper, where the walk began */
};

/* Any of these may be NULL. A runtime that is met sets its bit in the segment's `runtimes`. */
struct runtime {
    /* Describes the runtime, if there is one, in a new segment: at the start, or after a fork. */
    void (*introduce)(void);
    /* After a late check-in: takes up a runtime that was started before the tracker was. */
    void (*adopt)(void);
    /* For each private, anonymous mapping. True if that is its heap, and no call site's. */
    bool (*takes_mapping)(uintptr_t start, uintptr_t end, const void *caller);
    /* After each native walk, and under its rules. It may add frames, and keeps up the hash
     * and the cut. */
    void (*continue_stack)(struct segment *segment, const struct walk_end *end,
                           struct call_stack *stack);
};

/* Each of these asks every row. */
void runtimes_introduce(void);
void runtimes_adopt(void);
bool runtimes_take_mapping(uintptr_t start, uintptr_t end, const void *caller);
void runtimes_continue_stack(struct segment *segment, const struct walk_end *end,
                             struct call_stack *stack);
