/* The sheets of a function's callers and callees, over the stacks of every site. */
#include "top/sheet.h"
#include "views/calltree.h"
#include "views/names.h"

enum { MAX_CHILDREN = 500 };

/* A call starts open if it has this much of the root's weight. */
#define OPEN_SHARE 0.1

struct branch {
    uint32_t node;
    int depth;
    uint64_t parent_id;
    uint32_t omitted; /* if not 0, the branch only stands for this many of its parent's calls */
};

struct outliner {
    struct sheet *sheet;
    const struct stack_set *stacks;
    struct calltree tree;
    ARRAY(struct branch) pending; /* the last is next */
};

static uint32_t find_label(const struct stack_set *stacks, const char *key)
{
    for (uint32_t label = 0; label < stacks->labels.count; label++) {
        const struct place *place = stacks->labels.items[label];
        AUTO_FREE char *other = place ? place_key(place) : xstrdup("");
        if (equals(key, other))
            return label;
    }
    return NO_LABEL;
}

/* Labels are numbered anew in each scene, so a call is known by the names that lead to it. */
static uint64_t id_of(uint64_t parent_id, const struct place *place)
{
    AUTO_FREE char *key = place ? place_key(place) : xstrdup("");
    unsigned hash;
    HASH_VALUE(key, strlen(key), hash);
    return (parent_id * UINT64_C(0x9e3779b97f4a7c15) + hash) | UINT64_C(1) << 63;
}

static bool is_open(const struct outliner *outliner, const struct call_node *node, uint64_t id)
{
    FOR_EACH(fold, outliner->sheet->topic.folds)
        if (fold->call == id)
            return fold->open;
    double whole = outliner->tree.nodes.items[0].total.now[outliner->tree.ranking];
    return whole > 0 && node->total.now[outliner->tree.ranking] >= OPEN_SHARE * whole;
}

static void add_call(struct outliner *outliner, struct branch branch)
{
    struct sheet *sheet = outliner->sheet;
    struct call_node node = calltree_open(&outliner->tree, branch.node);
    const struct place *place =
        node.label == NO_LABEL ? NULL : outliner->stacks->labels.items[node.label];
    AUTO_FREE char *name =
        node.label == NO_LABEL ? xstrdup("(everything)") : name_function(place, sheet->full_names);
    uint64_t id = id_of(branch.parent_id, place);
    bool open = is_open(outliner, &node, id);
    double rate = node.total.now[RANK_GROWTH];
    enum style style = rate > 0 ? STYLE_STRONG : STYLE_PLAIN;
    struct line *line =
        sheet_add(sheet, style, "%-13s %-7s %*s%s %s",
                  rate > 0 ? name_rate(sheet->scene->study.profile, rate).text : "-",
                  say_bytes(node.total.now[RANK_LIVE]).text, branch.depth, "",
                  !node.child_count ? " "
                  : open            ? "▾"
                                    : "▸",
                  name);
    *line = (struct line){line->text, style, place, id, NULL, open};
    uint32_t shown = !open ? 0 : node.child_count < MAX_CHILDREN ? node.child_count : MAX_CHILDREN;
    if (open && shown < node.child_count)
        PUSH(outliner->pending, (struct branch){0, branch.depth + 1, id, node.child_count - shown});
    while (shown--)
        PUSH(outliner->pending, (struct branch){node.first_child + shown, branch.depth + 1, id, 0});
}

void sheet_make_tree(struct sheet *sheet)
{
    struct outliner outliner = {sheet, scene_stacks(sheet->scene)};
    bool inverted = sheet->topic.type == TOPIC_CALLERS;
    const char *subject = sheet->topic.subject;
    uint32_t focus = subject ? find_label(outliner.stacks, subject) : NO_LABEL;
    sheet->title = xasprintf("%-13s %-7s %s", "GROWTH", "LIVE", inverted ? "CALLERS" : "CALLEES");
    if (subject && focus == NO_LABEL) {
        sheet_add(sheet, STYLE_PLAIN, "No stack passes through this function any more.");
        return;
    }
    calltree_init(&outliner.tree, outliner.stacks, inverted, focus, RANK_LIVE);
    bool grows = outliner.tree.nodes.items[0].total.now[RANK_GROWTH] > 0;
    outliner.tree.ranking = grows ? RANK_GROWTH : RANK_LIVE;
    PUSH(outliner.pending, (struct branch){.parent_id = inverted});
    while (outliner.pending.count) {
        struct branch branch = outliner.pending.items[--outliner.pending.count];
        if (branch.omitted)
            sheet_add(sheet, STYLE_FAINT, "%21s %*s  and %s smaller ones", "", branch.depth, "",
                      say_count(branch.omitted).text);
        else
            add_call(&outliner, branch);
    }
    if (sheet->lines.count == 1 && subject)
        sheet_add(sheet, STYLE_FAINT, "%23s %s", "",
                  inverted ? "No caller is known." : "It calls the allocator itself.");
    free(outliner.pending.items);
    calltree_release(&outliner.tree);
}
