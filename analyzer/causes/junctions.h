/* The functions that growing stacks pass through, any of which may be their common cause. */
#pragma once

#include "causes/survey.h"

/* The way of some of a cluster's stacks through a function, at or outside their site. */
struct passage {
    uint32_t stack; /* one of them, within the survey */
    uint32_t place, callee;
    bool is_site;
    double bytes; /* their weight */
};

struct junction {
    ARRAY(struct passage) passages;
    double blocks, growing_blocks; /* allocated beneath the function */
    uint32_t function;
    uint32_t stacks, height; /* those that grow, and the sum of their frames above their sites */
    uint32_t last_stack;     /* plus one */
    uint32_t last_cluster, alike; /* how many of the last passages to try, all of that cluster */
    bool is_api;                  /* every growing stack enters its module here */
};

typedef ARRAY(struct junction) junction_list;

/*
 * Deepest first. `clusters` holds every stack that stack_is_clustered, each in one list. The
 * caller frees each junction's passages, and the list.
 */
junction_list junctions_find(const struct places *places, const struct survey *survey,
                             const stack_list *clusters, uint32_t cluster_count);

static inline double stack_weight(const struct alloc_stack *stack)
{
    return stack->growth->rule ? stack->outline->kept.bytes : stack->outline->recent.bytes;
}

static inline bool stack_is_clustered(const struct places *places, const struct alloc_stack *stack)
{
    return stack_grows(stack) && !stack_is_arena(places, stack);
}
