/* A flame graph that any viewer of images can show. */
#include <math.h>

#include "views/calltree.h"
#include "views/page/assets.h"
#include "views/page/markup.h"
#include "views/page/packing.h"
#include "views/page/page.h"
#include "views/remarks.h"

/* In pixels. The first two must agree with graph.svg. */
enum { GRAPH_TOP = 56, GRAPH_WIDTH = 1176, FOOTER = 30, ROW_HEIGHT = 20, LEAST_LABEL_WIDTH = 30 };
enum { MOST_BOXES = 4000 };

/* The tree sums whatever weights its stacks have, so they are replaced with these three. */
enum { WIDTH, BEFORE, AFTER };

struct box {
    uint32_t node, depth;
    double left;
};

struct graph {
    const struct analysis *analysis;
    const struct view_options *options;
    enum ranking ranking;
    bool compares;
    struct calltree tree;
    const char **tones;
    ARRAY(struct box) boxes; /* by depth */
};

/* Two runs' stacks take the larger width, so that one which has gone is still there to see. */
static void reweigh(struct stack_set *stacks, const struct graph *graph)
{
    FOR_EACH(stack, stacks->all) {
        double after = stack->weights.now[graph->ranking];
        double before = graph->compares ? stack->weights.before[graph->ranking] : 0;
        double width = graph->options->baseline ? fmax(before, after) : fabs(after - before);
        stack->weights =
            (struct weights){.now = {[WIDTH] = width, [BEFORE] = before, [AFTER] = after}};
    }
}

static const double *figures_of(const struct graph *graph, uint32_t node)
{
    return graph->tree.nodes.items[node].total.now;
}

/* False if boxes of this share and up are too many. */
static bool lay_out(struct graph *graph, double least_share)
{
    double least = fmax(figures_of(graph, 0)[WIDTH] * least_share, 1);
    graph->boxes.count = 0;
    PUSH(graph->boxes, (struct box){0});
    for (uint32_t i = 0; i < graph->boxes.count && graph->boxes.count <= MOST_BOXES; i++) {
        struct box parent = graph->boxes.items[i];
        struct call_node node = calltree_open(&graph->tree, parent.node);
        for (uint32_t child = node.first_child; child < node.first_child + node.child_count &&
                                                figures_of(graph, child)[WIDTH] >= least;
             child++) {
            PUSH(graph->boxes, (struct box){child, parent.depth + 1, parent.left});
            parent.left += figures_of(graph, child)[WIDTH];
        }
    }
    return graph->boxes.count <= MOST_BOXES;
}

static void write_figure(FILE *out, const struct graph *graph, const char *before, double figure)
{
    fputs(before, out);
    markup_text(out, graph->ranking == RANK_GROWTH
                         ? name_rate(graph->analysis->profile, figure).text
                         : say_bytes(figure).text);
}

static void write_box(FILE *out, const struct graph *graph, const struct box *box)
{
    const double *figures = figures_of(graph, box->node);
    uint32_t label = graph->tree.nodes.items[box->node].label;
    double total = fmax(figures_of(graph, 0)[WIDTH], 1), change = figures[AFTER] - figures[BEFORE];
    double share = box->node ? figures[WIDTH] / total : 1;
    AUTO_LABEL struct label text = label_of(
        box->node ? graph->tree.stacks->labels.items[label] : NULL, graph->options->full_names);
    const char *name = box->node ? text.name : "All stacks";
    const char *tone = graph->compares ? change >= 0 ? "more" : "less"
                       : box->node     ? graph->tones[label]
                                       : "plumbing";
    fprintf(out, "<svg class=\"%s\" x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\"><title>",
            tone, 100 * box->left / total, box->depth * ROW_HEIGHT, 100 * share, ROW_HEIGHT);
    markup_text(out, name);
    write_figure(out, graph, " (", figures[graph->compares ? BEFORE : WIDTH]);
    if (graph->compares)
        write_figure(out, graph, " to ", figures[AFTER]);
    else
        fprintf(out, ", %.1f%%", 100 * share);
    fputs(")</title><rect width=\"100%\" height=\"100%\" rx=\"3\"", out);
    if (graph->compares)
        fprintf(out, " fill-opacity=\"%.2f\"", 0.2 + 0.8 * fabs(change) / fmax(figures[WIDTH], 1));
    fputs("/><text x=\"5\" y=\"14\">", out);
    markup_text(out, share * GRAPH_WIDTH >= LEAST_LABEL_WIDTH ? name : "");
    fputs("</text></svg>\n", out);
}

static void write_reading(FILE *out, const struct graph *graph)
{
    static const char *const widths[RANK_COUNT] = {"established growth", "live bytes",
                                                   "bytes at the heap's peak", "allocated bytes"};
    fprintf(out, "Its width is %s%s%s. %s.",
            graph->compares && !graph->options->baseline ? "the change in " : "",
            widths[graph->ranking], graph->options->baseline ? ", in whichever run had more" : "",
            figures_of(graph, 0)[WIDTH] <= 0  ? "No stack has any"
            : graph->compares                 ? "Red is more than before, and blue is less"
            : graph->analysis->findings.count ? "Red is a finding's site"
                                              : "Green is a system library, and grey the runtime");
}

void svg_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    AUTO_STACK_SET struct stack_set stacks;
    stack_set_init(&stacks, analysis, options, (struct stack_options){0});
    AUTO_FREE const char **tones = markup_tones(analysis, &stacks);
    struct graph graph = {analysis, options, markup_weight(analysis, options), .tones = tones};
    graph.compares = options->baseline || (options->is_difference && graph.ranking == RANK_LIVE);
    reweigh(&stacks, &graph);
    calltree_init(&graph.tree, &stacks, false, NO_LABEL, (enum ranking)WIDTH);
    double least_share = 1.0 / GRAPH_WIDTH;
    while (!lay_out(&graph, least_share))
        least_share *= 1.5;

    AUTO_FREE char *headline = remarks_headline_text(analysis);
    unsigned height = GRAPH_TOP + (LAST(graph.boxes).depth + 1) * ROW_HEIGHT + FOOTER;
    const char *rest = markup_until(out, asset_graph, "{{height}}");
    fprintf(out, "%u", height);
    rest = markup_until(out, rest, "{{height}}");
    fprintf(out, "%u", height);
    rest = markup_until(out, rest, "{{headline}}");
    markup_text(out, headline);
    rest = markup_until(out, rest, "{{reading}}");
    write_reading(out, &graph);
    rest = markup_until(out, rest, "{{boxes}}");
    FOR_EACH(box, graph.boxes)
        write_box(out, &graph, box);
    fputs(rest, out);
    free(graph.boxes.items);
    calltree_release(&graph.tree);
}
