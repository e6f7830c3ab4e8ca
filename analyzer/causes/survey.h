/* One process's window and stacks, and the sets of those stacks that may each be one cause. */
#pragma once

#include "causes/places.h"
#include "trend/evidence.h"

/* A track, with what was measured of it alone. */
struct alloc_stack {
    const struct track *track;
    struct path *path;
    struct growth growth;
    struct outline outline;
    struct traffic traffic;
    uint32_t site;    /* a place, or NO_PLACE */
    uint32_t keeper;  /* a number, or 0 if none is known; see keepers.h */
    uint8_t position; /* of its site in its path */
    uint8_t kind, nature;
    bool keeps : 1; /* its blocks, as a leak would */
    bool thin : 1;  /* it keeps them, but has too few for any rule */
    bool has_typed_keeper : 1;
    bool claimed : 1; /* by a candidate that grows */
};

_Static_assert(PATH_MAX_PLACES < 1 << 8, "a position fits a byte");

typedef ARRAY(struct alloc_stack *) stack_list;

struct survey {
    const struct profile *profile;
    const struct process *process;
    struct timeline timeline;
    bool *threads; /* those selected; NULL for all */
    bool lived_enough, judged;
    double least_bytes; /* of growth that matters in its window */
    struct {
        struct alloc_stack *items; /* a part of those of all processes */
        uint32_t count;
    } stacks;
};

/* Stacks of one kind that may have one cause. */
struct candidate {
    stack_list stacks;
    uint32_t place;
    struct growth growth; /* that a rule has established, if any */
};

typedef ARRAY(struct candidate) candidate_list;

/* Measures one track of the survey's. The history is only room to work in. */
struct alloc_stack stack_of(const struct survey *survey, const struct track *track,
                            struct history *history);

/* Clears the history, and sums these stacks into it. */
void stacks_sum(struct history *history, const struct survey *survey, const stack_list *stacks);

/* The growth of these stacks' lost blocks, as loss_rule measures it. */
struct growth stacks_loss(const struct survey *survey, const stack_list *stacks);

static inline double stack_weight(const struct alloc_stack *stack)
{
    return stack->growth.rule ? stack->outline.kept.bytes : stack->outline.recent.bytes;
}

/* The parts of a collected heap are gathered in a way of their own. */
static inline bool stack_grows(const struct alloc_stack *stack)
{
    return stack->thin || (stack->growth.rule && stack->nature != NATURE_CLOSURES);
}

/* Whether it is a mapping made by a runtime or library, which hands it out in pieces of its own. */
static inline bool stack_is_arena(const struct places *places, const struct alloc_stack *stack)
{
    return stack->kind == KIND_MMAP && place_is(places, stack->site, ROLE_SYSTEM);
}
