/* The flame graph's stacks, in the order of their tree, so that neighbours share their callers. */
#include <math.h>

#include "views/page/data.h"
#include "views/page/markup.h"

/* Stands for the calls that were left out. */
#define SMALLER (NO_LABEL - 1)

/* One of the stacks that end at the same place in the tree. */
struct leaf {
    uint32_t finding; /* its number, if it has a card; otherwise 0 */
    const struct weights *weights;
};

typedef ARRAY(struct leaf) leaf_list;

struct packer {
    const struct material *material;
    struct calltree *tree;
    const char **tones;
    bool full_names;
    double least;                        /* the importance up to which a node is left out */
    uint32_t *numbers;                   /* by label: its number in the page, plus one */
    uint32_t name_count, smaller_number; /* the latter plus one too */
    uint32_t path[PATH_MAX_PLACES + 1];
    uint32_t unchanged; /* how much of the path the last stack had too */
    text_column names, files, tone_names;
    count_column shared, lengths, frames, findings;
    number_column now[RANK_COUNT], before[RANK_COUNT];
};

/* Its largest share of any total. */
static double importance(const struct weights *weights, const struct weights *total)
{
    double most = 0;
    for (int i = 0; i < RANK_COUNT; i++)
        most = fmax(most, (weights->now[i] + weights->before[i]) /
                              fmax(total->now[i] + total->before[i], 1));
    return most;
}

static int largest_first(const void *one, const void *other)
{
    return ORDER(*(const double *)other, *(const double *)one);
}

static double least_importance(const struct stack_set *stacks, uint32_t most)
{
    if (stacks->all.count <= most)
        return 0;
    AUTO_FREE double *all = xcalloc(stacks->all.count, sizeof *all);
    for (uint32_t i = 0; i < stacks->all.count; i++)
        all[i] = importance(&stacks->all.items[i].weights, &stacks->total);
    qsort(all, stacks->all.count, sizeof *all, largest_first);
    /* Among stacks of one weight the rank alone would never leave out their callers. */
    return fmax(all[most], 1 / (64.0 * most + 1));
}

static void add_name(struct packer *packer, uint32_t label)
{
    const struct place *place = label == SMALLER ? NULL : packer->tree->stacks->labels.items[label];
    AUTO_LABEL struct label text = label_of(place, packer->full_names);
    /* A box stands for all of its function's lines. */
    char *line = place && place->symbol.file ? strrchr(text.position, ':') : NULL;
    if (line)
        *line = '\0';
    column_add_line(&packer->names, label == SMALLER ? "(smaller calls)" : text.name);
    column_add_line(&packer->files, text.position);
    column_add_line(&packer->tone_names, label == SMALLER ? "plumbing" : packer->tones[label]);
}

static uint32_t number_of(struct packer *packer, uint32_t label)
{
    uint32_t *number = label == SMALLER ? &packer->smaller_number : &packer->numbers[label];
    if (!*number) {
        add_name(packer, label);
        *number = ++packer->name_count;
    }
    return *number - 1;
}

static void set_frame(struct packer *packer, uint32_t depth, uint32_t label)
{
    packer->path[depth] = label;
    packer->unchanged = packer->unchanged < depth ? packer->unchanged : depth;
}

static void add_stack(struct packer *packer, uint32_t length, uint32_t finding,
                      const struct weights *weights)
{
    if (importance(weights, &packer->tree->stacks->total) <= 0)
        return;
    uint32_t shared = packer->unchanged < length ? packer->unchanged : length;
    PUSH(packer->shared, shared);
    PUSH(packer->lengths, length);
    PUSH(packer->findings, finding);
    for (uint32_t depth = shared; depth < length; depth++)
        PUSH(packer->frames, number_of(packer, packer->path[depth]));
    for (int i = 0; i < RANK_COUNT; i++) {
        PUSH(packer->now[i], weights->now[i]);
        PUSH(packer->before[i], weights->before[i]);
    }
    packer->unchanged = length;
}

static struct leaf leaf_of(const struct packer *packer, const struct stack *stack)
{
    uint32_t number = data_finding_number(packer->material->analysis, stack->site);
    return (struct leaf){number <= packer->material->cards ? number : 0, &stack->weights};
}

static const struct stack *member_stack(const struct calltree *tree, uint32_t member)
{
    return &tree->stacks->all.items[tree->members.items[member].stack];
}

static int by_finding(const void *one, const void *other)
{
    return ORDER(((const struct leaf *)one)->finding, ((const struct leaf *)other)->finding);
}

/* Adds the path once for each finding, so that the graph can be limited to any of them. */
static void add_leaves(struct packer *packer, uint32_t length, leaf_list *leaves)
{
    SORT(*leaves, by_finding);
    struct weights sum = {0};
    FOR_EACH(leaf, *leaves) {
        weights_add(&sum, leaf->weights, 1);
        if (leaf == &LAST(*leaves) || leaf[1].finding != leaf->finding) {
            add_stack(packer, length, leaf->finding, &sum);
            sum = (struct weights){0};
        }
    }
}

/* The path holds the `depth` labels down to the node. No stack is deeper than PATH_MAX_PLACES. */
static void add_node(struct packer *packer, uint32_t number, uint32_t depth)
{
    const struct stack_set *stacks = packer->tree->stacks;
    struct call_node node = packer->tree->nodes.items[number];
    /* Most nodes lie on a single stack, and opening those would only cost memory. */
    if (node.member_count == 1) {
        const struct stack *stack = member_stack(packer->tree, node.first_member);
        for (; depth < stack->depth; depth++)
            set_frame(packer, depth, stack_labels(stacks, stack)[stack->depth - 1 - depth]);
        add_stack(packer, depth, leaf_of(packer, stack).finding, &stack->weights);
        return;
    }
    AUTO_FREE leaf_list own = {0};
    AUTO_FREE leaf_list smaller = {0};
    for (uint32_t i = node.first_member; i < node.first_member + node.member_count; i++)
        if (member_stack(packer->tree, i)->depth == depth)
            PUSH(own, leaf_of(packer, member_stack(packer->tree, i)));
    add_leaves(packer, depth, &own);
    node = calltree_open(packer->tree, number);
    for (uint32_t i = node.first_child; i < node.first_child + node.child_count; i++) {
        const struct call_node *child = &packer->tree->nodes.items[i];
        if (importance(&child->total, &stacks->total) <= packer->least) {
            for (uint32_t at = 0; at < child->member_count; at++)
                PUSH(smaller,
                     leaf_of(packer, member_stack(packer->tree, child->first_member + at)));
            continue;
        }
        set_frame(packer, depth, child->label);
        add_node(packer, i, depth + 1);
    }
    set_frame(packer, depth, SMALLER);
    add_leaves(packer, depth + 1, &smaller);
}

static json_t *weight_list(struct packer *packer, const struct view_options *options)
{
    json_t *list = json_array();
    for (int i = 0; i < RANK_COUNT; i++) {
        json_t *weight =
            json_pack("{ss so}", "name", ranking_names[i], "after", PACK(packer->now[i]));
        json_array_append_new(list, weight);
        if (options->baseline)
            json_object_set_new(weight, "before", PACK(packer->before[i]));
        else if (options->is_difference && i == RANK_LIVE)
            json_array_insert_new(list, 0,
                                  json_pack("{ss sO so}", "name", "change", "after",
                                            json_object_get(weight, "after"), "before",
                                            PACK(packer->before[i])));
        else
            free(packer->before[i].items);
    }
    return list;
}

json_t *data_stacks(const struct material *material, uint32_t most)
{
    const struct stack_set *stacks = material->stacks;
    AUTO_FREE const char **tones = markup_tones(material->analysis, stacks);
    AUTO_FREE uint32_t *numbers = xcalloc(stacks->labels.count, sizeof *numbers);
    struct packer packer = {.material = material,
                            .tree = material->tree,
                            .tones = tones,
                            .numbers = numbers,
                            .full_names = material->options->full_names,
                            .least = least_importance(stacks, most)};

    add_node(&packer, 0, 0);

    return json_pack("{so so so so so so so so sb}", "names", PACK(packer.names), "files",
                     PACK(packer.files), "tones", PACK(packer.tone_names), "shared",
                     PACK(packer.shared), "lengths", PACK(packer.lengths), "frames",
                     PACK(packer.frames), "findings", PACK(packer.findings), "weights",
                     weight_list(&packer, material->options), "shortened",
                     packer.smaller_number != 0);
}
