/*
 * An analysis as weighted stacks, and those stacks as a call tree. The tree is opened out a node at
 * a time, so a view pays only for what it shows.
 */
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

void weights_add(struct weights *sum, const struct weights *part, double factor);

/* All zero is every site's stacks, by function. */
struct stack_options {
    bool by_line;            /* a label is a place, and not all the functions of one name */
    bool skips_plumbing;     /* stacks end at the caller of the allocator and its wrappers */
    bool unmerged;           /* one stack for each share, even if others read the same */
    const struct site *only; /* just this site's stacks; NULL for all */
};

struct stack {
    /* The first of those merged, which is a finding's if any is. NULL if only the baseline's. */
    const struct site *site;
    const struct share *share;
    uint32_t first_step, depth; /* at least 1 deep */
    struct weights weights;
};

#define NO_LABEL UINT32_MAX

/* Refers to the analysis and the baseline. */
struct stacks {
    /* One place to name each label by. NULL stands for the blocks that have no stack. */
    ARRAY(const struct place *) labels;
    ARRAY(struct stack) all; /* those of findings first */
    ARRAY(uint32_t) steps;
    uint32_t *place_labels;
    struct weights total;
    bool compares; /* `before` is filled in */
};

/* Of `view` it reads baseline, is_difference and inclusive. It may be NULL. */
void stacks_init(struct stacks *stacks, const struct analysis *analysis,
                 const struct view_options *view, struct stack_options options);
void stacks_release(struct stacks *stacks);
#define AUTO_STACKS __attribute__((cleanup(stacks_release)))

/* Its `depth` labels, innermost first. */
static inline const uint32_t *stack_labels(const struct stacks *stacks, const struct stack *stack)
{
    return stacks->steps.items + stack->first_step;
}

/* For one of the analysis's places, or NO_PLACE. NO_LABEL if no stack has it. */
uint32_t stacks_label_of(const struct stacks *stacks, uint32_t place);

struct call_node {
    uint32_t label;                    /* the focus, for the root */
    uint32_t parent;                   /* 0 for the root, which is node 0 */
    uint32_t first_child, child_count; /* both 0 until it is opened */
    uint32_t first_member, member_count;
    struct weights total;
};

/* A stack that passes through a node. */
struct call_member {
    uint32_t stack;
    uint32_t left; /* how many of its labels lie beyond the deepest node that it is sorted into */
};

struct calltree {
    const struct stacks *stacks;
    bool inverted;
    enum ranking ranking;
    ARRAY(struct call_node) nodes;
    ARRAY(struct call_member) members;
    uint32_t *label_children;
    struct call_member *scratch;
};

/*
 * Children are callees, or if `inverted` callers. The root stands for everything if `focus` is
 * NO_LABEL, and otherwise for that label wherever it is called.
 */
void calltree_init(struct calltree *tree, const struct stacks *stacks, bool inverted,
                   uint32_t focus, enum ranking ranking);
void calltree_release(struct calltree *tree);
#define AUTO_CALLTREE __attribute__((cleanup(calltree_release)))

/*
 * Gives a node its children if it has none yet, and returns a copy of it: `nodes.items` may move.
 * They are consecutive, and heaviest first by the tree's ranking, now and before together. The
 * time is in proportion to the node's stacks.
 */
struct call_node calltree_open(struct calltree *tree, uint32_t node);

/* What is left of a node's total without its children. It opens the node. */
struct weights calltree_self(struct calltree *tree, uint32_t node);
