/* A set of stacks as a tree. It is opened a node at a time, so a view pays for what it shows. */
#pragma once

#include "views/stack_set.h"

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
    const struct stack_set *stacks;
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
void calltree_init(struct calltree *tree, const struct stack_set *stacks, bool inverted,
                   uint32_t focus, enum ranking ranking);
void calltree_release(struct calltree *tree);
#define AUTO_CALLTREE __attribute__((cleanup(calltree_release)))

/*
 * Gives a node its children if it has none yet, and returns a copy of it: `nodes.items` may move.
 * They are consecutive, and heaviest first by the tree's ranking, now and before together. The
 * time is in proportion to the node's stacks.
 */
struct call_node calltree_open(struct calltree *tree, uint32_t node);
