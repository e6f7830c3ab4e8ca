/* The functions that several growing stacks pass through. Each may be their common cause. */
#pragma once

#include "causes/survey.h"

/* Where a growing stack meets a function, at or outside its site. */
struct passage {
    struct alloc_stack *stack;
    uint32_t at; /* a position in its path */
};

struct junction {
    ARRAY(struct passage) passages;
    double blocks;                  /* allocated beneath the function, by any stack */
    uint32_t height;                /* the sum of the passages' frames above their sites */
    const struct alloc_stack *last; /* to have been counted, so that recursion counts once */
};

typedef ARRAY(struct junction) junction_list;

/* Deepest first. The caller frees each junction's passages, and the list. */
junction_list junctions_find(const struct places *places, const struct survey *survey);

static inline bool stack_is_clustered(const struct places *places, const struct alloc_stack *stack)
{
    return stack_grows(stack) && !stack_is_arena(places, stack);
}
