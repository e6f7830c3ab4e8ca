/* A call graph of the heaviest functions, for Graphviz. */
#include <math.h>

#include "views/formats/formats.h"
#include "views/remarks.h"
#include "views/stack_set.h"

enum {
    NAME_BYTES = 120,
    /* Layout takes minutes for a dense graph, which nobody could read. */
    EDGES_PER_NODE = 3,
};

/* In a label Graphviz reads HTML's entities, as well as its own escapes. */
static escapes quoted = {['"'] = "\\\"", ['\\'] = "\\\\", ['&'] = "&amp;"};

struct weight {
    double now, before;
};

struct node {
    uint32_t label;
    uint32_t stack; /* the last to be counted, plus one: recursion counts once */
    struct weight own, total;
};

struct edge {
    uint32_t caller, callee;
    bool indirect; /* it passes through functions that are left out */
    uint32_t stack;
    struct weight total;
};

struct graph {
    FILE *out;
    const struct analysis *analysis;
    const struct view_options *options;
    enum ranking ranking;
    struct stack_set stacks;
    struct weight total;
    ARRAY(struct node) nodes;
    ARRAY(struct edge) edges;
};

static void add_stack(struct weight *sum, const struct graph *graph, uint32_t stack)
{
    sum->now += graph->stacks.all.items[stack].weights.now[graph->ranking];
    sum->before += graph->stacks.all.items[stack].weights.before[graph->ranking];
}

static void add_once(struct weight *sum, uint32_t *last, const struct graph *graph, uint32_t stack)
{
    if (*last != stack + 1)
        add_stack(sum, graph, stack);
    *last = stack + 1;
}

static double size_of(struct weight weight)
{
    return fmax(weight.now, weight.before);
}

/* A long chain of callers must not crowd out the functions that allocate. */
static int heaviest_node_first(const void *one, const void *other)
{
    const struct node *a = one, *b = other;
    return ORDER(size_of(b->total) + 9 * size_of(b->own), size_of(a->total) + 9 * size_of(a->own))
               ?: ORDER(a->label, b->label);
}

static void find_nodes(struct graph *graph)
{
    for (uint32_t i = 0; i < graph->stacks.labels.count; i++)
        PUSH(graph->nodes, (struct node){.label = i});
    for (uint32_t i = 0; i < graph->stacks.all.count && graph->nodes.count; i++) {
        const struct stack *stack = &graph->stacks.all.items[i];
        const uint32_t *labels = stack_labels(&graph->stacks, stack);
        add_stack(&graph->total, graph, i);
        add_stack(&graph->nodes.items[labels[0]].own, graph, i);
        for (uint32_t at = 0; at < stack->depth; at++) {
            struct node *node = &graph->nodes.items[labels[at]];
            add_once(&node->total, &node->stack, graph, i);
        }
    }
    SORT(graph->nodes, heaviest_node_first);
    while (graph->nodes.count && size_of(LAST(graph->nodes).total) <= 0)
        graph->nodes.count--;
}

static int heaviest_edge_first(const void *one, const void *other)
{
    const struct edge *a = one, *b = other;
    return ORDER(size_of(b->total), size_of(a->total)) ?: ORDER(a->caller, b->caller) ?: ORDER(a->callee, b->callee);
}

static void find_edges(struct graph *graph, uint32_t shown)
{
    AUTO_INTERN struct intern numbers = {0};
    AUTO_FREE uint32_t *node_of = xcalloc(graph->stacks.labels.count, sizeof *node_of);
    for (uint32_t i = 0; i < shown; i++)
        node_of[graph->nodes.items[i].label] = i + 1;
    for (uint32_t i = 0; i < graph->stacks.all.count; i++) {
        const struct stack *stack = &graph->stacks.all.items[i];
        const uint32_t *labels = stack_labels(&graph->stacks, stack);
        bool weighs =
            stack->weights.now[graph->ranking] + stack->weights.before[graph->ranking] > 0;
        for (uint32_t at = 0, callee = 0, callee_at = 0; weighs && at < stack->depth; at++) {
            uint32_t key[] = {node_of[labels[at]], callee, at > callee_at + 1};
            if (!key[0])
                continue;
            if (callee) {
                uint32_t number = intern_number(&numbers, key, sizeof key);
                if (number == graph->edges.count)
                    PUSH(graph->edges, (struct edge){key[0], key[1], key[2]});
                struct edge *edge = &graph->edges.items[number];
                add_once(&edge->total, &edge->stack, graph, i);
            }
            callee = key[0];
            callee_at = at;
        }
    }
    SORT(graph->edges, heaviest_edge_first);
}

static void write_figure(const struct graph *graph, double figure)
{
    struct phrase phrase = graph->ranking == RANK_GROWTH
                               ? name_rate(graph->analysis->profile, figure)
                               : say_bytes(figure);
    write_escaped(graph->out, phrase.text, quoted);
}

static void write_weight(const struct graph *graph, struct weight weight)
{
    write_figure(graph, weight.now);
    if (graph->stacks.compares) {
        fputs(", was ", graph->out);
        write_figure(graph, weight.before);
    }
}

static double share_of(const struct graph *graph, double figure)
{
    return figure / fmax(size_of(graph->total), 1);
}

static void write_node(const struct graph *graph, uint32_t number)
{
    const struct node *node = &graph->nodes.items[number];
    AUTO_FREE char *name =
        name_function(graph->stacks.labels.items[node->label], graph->options->full_names);
    /* Graphviz refuses a string of 16 kB, so even full names have a limit. */
    text_shorten(name, graph->options->full_names ? 20 * NAME_BYTES : NAME_BYTES);
    fprintf(graph->out, "  n%u [label=\"", number + 1);
    write_escaped(graph->out, name, quoted);
    fputs("\\n", graph->out);
    write_weight(graph, node->total);
    if (size_of(node->own) > 0) {
        fputs("\\nitself ", graph->out);
        write_weight(graph, node->own);
    }
    double change = share_of(graph, node->total.now - node->total.before);
    fprintf(graph->out, "\" fontsize=%.0f fillcolor=\"%s %.2f 1\"];\n",
            11 + 13 * sqrt(share_of(graph, size_of(node->own))), change < 0 ? "0.58" : "0.04",
            0.45 * sqrt(fabs(change)));
}

static void write_edge(const struct graph *graph, const struct edge *edge)
{
    fprintf(graph->out, "  n%u -> n%u [label=\" ", edge->caller, edge->callee);
    write_weight(graph, edge->total);
    fprintf(graph->out, "\" penwidth=%.1f%s];\n", 1 + 4 * share_of(graph, size_of(edge->total)),
            edge->indirect ? " style=dashed" : "");
}

static void write_title(const struct graph *graph, uint32_t shown)
{
    static const char *const titles[RANK_COUNT] = {"Growth", "Live", "At the peak", "Allocated"};
    AUTO_FREE char *headline = remarks_headline_text(graph->analysis);
    fputs("  graph [fontname=\"sans-serif\" labelloc=t labeljust=l label=\"heaptrend: ",
          graph->out);
    write_escaped(graph->out, headline, quoted);
    fprintf(graph->out, "\\l%s: ", titles[graph->ranking]);
    write_weight(graph, graph->total);
    fprintf(graph->out, ". %u of %u functions, each with all that it calls.\\l\"];\n", shown,
            graph->nodes.count);
}

void dot_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    struct graph graph = {out, analysis, options, view_weight(analysis, options)};
    stack_set_init(&graph.stacks, analysis, options,
                   (struct stack_options){.skips_plumbing = true});
    find_nodes(&graph);
    uint32_t limit = options->limit;
    uint32_t shown = view_rows(options, graph.nodes.count);
    find_edges(&graph, shown);

    fputs("digraph heaptrend {\n", out);
    write_title(&graph, shown);
    fputs("  node [fontname=\"sans-serif\" shape=box style=\"filled,rounded\"];\n"
          "  edge [fontname=\"sans-serif\" fontsize=10 color=gray40];\n",
          out);
    for (uint32_t i = 0; i < shown; i++)
        write_node(&graph, i);
    for (uint32_t i = 0; i < graph.edges.count && (!limit || i / EDGES_PER_NODE < limit); i++)
        write_edge(&graph, &graph.edges.items[i]);
    fputs("}\n", out);
    free(graph.nodes.items);
    free(graph.edges.items);
    stack_set_release(&graph.stacks);
}
