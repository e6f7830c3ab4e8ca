#include "views/calltree.h"

static const uint32_t *next_label(const struct calltree *tree, struct call_member member)
{
    const struct stack *stack = &tree->stacks->all.items[member.stack];
    return &stack_labels(tree->stacks,
                         stack)[tree->inverted ? stack->depth - member.left : member.left - 1];
}

void calltree_init(struct calltree *tree, const struct stack_set *stacks, bool inverted,
                   uint32_t focus, enum ranking ranking)
{
    *tree = (struct calltree){.stacks = stacks, .inverted = inverted, .ranking = ranking};
    struct call_node root = {.label = focus};
    for (uint32_t i = 0; i < stacks->all.count; i++) {
        struct call_member member = {i, stacks->all.items[i].depth};
        bool found = focus == NO_LABEL;
        for (; !found && member.left; member.left--)
            found = *next_label(tree, member) == focus;
        if (found) {
            PUSH(tree->members, member);
            weights_add(&root.total, &stacks->all.items[i].weights, 1);
        }
    }
    root.member_count = tree->members.count;
    PUSH(tree->nodes, root);
    tree->label_children = xcalloc(stacks->labels.count, sizeof *tree->label_children);
    tree->scratch = xcalloc(tree->members.count, sizeof *tree->scratch);
}

void calltree_release(struct calltree *tree)
{
    free(tree->nodes.items);
    free(tree->members.items);
    free(tree->label_children);
    free(tree->scratch);
}

static int heaviest_first(const void *one, const void *other, void *context)
{
    const struct call_node *a = one, *b = other;
    enum ranking ranking = *(enum ranking *)context;
    return ORDER(b->total.now[ranking] + b->total.before[ranking],
                 a->total.now[ranking] + a->total.before[ranking])
               ?: ORDER(a->label, b->label);
}

/* A counting sort of the node's members: those that end at it, and then each child's. */
static void add_children(struct calltree *tree, uint32_t number)
{
    uint32_t first_child = tree->nodes.count, first = tree->nodes.items[number].first_member;
    uint32_t count = tree->nodes.items[number].member_count, ending = 0;
    struct call_member *members = tree->members.items + first;
    AUTO_FREE uint32_t *child_of = xcalloc(count, sizeof *child_of);
    for (uint32_t i = 0; i < count; i++) {
        if (count - i > 2 * PREFETCH_AHEAD) {
            const struct stack *far =
                &tree->stacks->all.items[members[i + 2 * PREFETCH_AHEAD].stack];
            __builtin_prefetch(&far->depth);
            __builtin_prefetch((const char *)(far + 1) - 1);
            if (members[i + PREFETCH_AHEAD].left)
                __builtin_prefetch(next_label(tree, members[i + PREFETCH_AHEAD]));
        }
        tree->scratch[i] = members[i];
        if (!members[i].left) {
            members[ending++] = members[i];
            continue;
        }
        uint32_t label = *next_label(tree, members[i]), *child = &tree->label_children[label];
        /* Entries from before this call are of older nodes, and so need no clearing. */
        if (*child < first_child) {
            *child = tree->nodes.count;
            PUSH(tree->nodes, (struct call_node){.label = label, .parent = number});
        }
        child_of[i] = *child;
        tree->nodes.items[*child].member_count++;
        weights_add(&tree->nodes.items[*child].total,
                    &tree->stacks->all.items[members[i].stack].weights, 1);
    }
    struct call_node *nodes = tree->nodes.items;
    for (uint32_t child = first_child, at = first + ending; child < tree->nodes.count; child++) {
        nodes[child].first_member = at;
        at += nodes[child].member_count;
        nodes[child].member_count = 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct call_node *child = &nodes[child_of[i]];
        if (child_of[i])
            tree->members.items[child->first_member + child->member_count++] =
                (struct call_member){tree->scratch[i].stack, tree->scratch[i].left - 1};
    }
    nodes[number].first_child = first_child;
    nodes[number].child_count = tree->nodes.count - first_child;
    qsort_r(nodes + first_child, nodes[number].child_count, sizeof *nodes, heaviest_first,
            &tree->ranking);
}

struct call_node calltree_open(struct calltree *tree, uint32_t node)
{
    if (!tree->nodes.items[node].first_child && tree->members.count)
        add_children(tree, node);
    return tree->nodes.items[node];
}
