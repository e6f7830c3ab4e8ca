/* An analysis as weighted stacks, with a label for each function or line. */
#pragma once

#include "views/view.h"

/*
 * Indexed by enum ranking: established growth in bytes a minute, then bytes held at the end, held
 * when the heap peaked, and allocated. All are whole numbers, so sums are exact in any order.
 */
struct weights {
    double now[RANK_COUNT];
    /* The baseline's. For two snapshots of one run, live and peak are what the earlier one held. */
    double before[RANK_COUNT];
};

static inline void weights_add(struct weights *restrict sum, const struct weights *restrict part,
                               double factor)
{
    for (int i = 0; i < RANK_COUNT; i++) {
        sum->now[i] += part->now[i] * factor;
        sum->before[i] += part->before[i] * factor;
    }
}

/* All zero is every site's stacks, by function. */
struct stack_options {
    bool by_line;            /* a label is a place, and not all the functions of one name */
    bool skips_plumbing;     /* stacks end at the caller of the allocator and its wrappers */
    bool unmerged;           /* one stack for each share, even if others read the same */
    bool findings_apart;     /* a finding's stacks are not merged with another site's */
    const struct site *only; /* just this site's stacks; NULL for all */
};

struct stack {
    /* The first of those merged, which is a finding's if any is. NULL if only the baseline's. */
    const struct site *site;
    const struct share *share;
    uint32_t first_step, depth; /* at least 1 deep */
    struct weights weights;
};

/* The finding that it is part of, or NULL. */
static inline const struct site *stack_finding(const struct stack *stack)
{
    return stack->site && verdict_is_finding(stack->site->trend.verdict) ? stack->site : NULL;
}

#define NO_LABEL UINT32_MAX

/* Refers to the analysis and the baseline. */
struct stack_set {
    /* One place to name each label by. NULL stands for the blocks that have no stack. */
    ARRAY(const struct place *) labels;
    ARRAY(struct stack) all; /* those of findings first */
    ARRAY(uint32_t) steps;
    uint32_t *place_labels;
    struct weights total;
    bool compares; /* `before` is filled in */
};

/* Of `view` it reads baseline, is_difference and inclusive. It may be NULL. */
void stack_set_init(struct stack_set *stacks, const struct analysis *analysis,
                    const struct view_options *view, struct stack_options options);
void stack_set_release(struct stack_set *stacks);
#define AUTO_STACK_SET __attribute__((cleanup(stack_set_release)))

/* Its `depth` labels, innermost first. */
static inline const uint32_t *stack_labels(const struct stack_set *stacks,
                                           const struct stack *stack)
{
    return stacks->steps.items + stack->first_step;
}

/* For one of the analysis's places, or NO_PLACE. NO_LABEL if no stack has it. */
uint32_t stack_set_label_of(const struct stack_set *stacks, uint32_t place);
