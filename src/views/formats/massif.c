/* Massif's format, for ms_print and massif-visualizer: the heap over time, and its callers. */
#include <inttypes.h>
#include <math.h>

#include "views/calltree.h"
#include "views/formats/formats.h"
#include "views/remarks.h"

/* Massif's own defaults. Stacks that grow are kept however small they are. */
enum { MOST_SNAPSHOTS = 100, DETAILED_EVERY = 10, THRESHOLD_PERCENT = 1 };

/* ms_print takes the rest of a line for a comment. */
static escapes no_comments = {['#'] = "\\x23"};

struct writer {
    FILE *out;
    const struct analysis *analysis;
    bool full_names;
    struct stack_set stacks;
    const struct balance **balances; /* by process */
    unsigned snapshots;
};

static const struct balance *balance_for(const struct writer *writer, const struct stack *stack)
{
    return writer->balances[stack->share->track->process->index];
}

static void write_frame(const struct writer *writer, const struct place *place)
{
    AUTO_FREE char *function = name_function(place, writer->full_names);
    const char *file = place ? place->symbol.file : NULL;
    AUTO_FREE char *path = format_file_name(file    ? writer->full_names ? file : base_name(file)
                                               : place ? place->module->path
                                                    : NULL,
                                            "???");
    fprintf(writer->out, "0x%" PRIX64 ": ", place ? place->offset : 0);
    write_escaped(writer->out, function, no_comments);
    fputs(file ? " (" : " (in ", writer->out);
    write_escaped(writer->out, path, no_comments);
    if (file)
        fprintf(writer->out, ":%u", place->symbol.line);
    fputs(")\n", writer->out);
}

static bool is_shown(const struct calltree *tree, uint32_t node)
{
    const double *weights = tree->nodes.items[node].total.now;
    double total = tree->nodes.items[0].total.now[RANK_LIVE];
    return weights[RANK_LIVE] > 0 &&
           (weights[RANK_GROWTH] > 0 || weights[RANK_LIVE] * 100 >= total * THRESHOLD_PERCENT);
}

/* It recurses no deeper than a path is long. NOLINTNEXTLINE(misc-no-recursion) */
static void write_node(const struct writer *writer, struct calltree *tree, uint32_t number,
                       int depth)
{
    struct call_node node = calltree_open(tree, number);
    uint32_t shown = 0, hidden = 0, end = node.first_child + node.child_count;
    double hidden_bytes = 0;
    for (uint32_t child = node.first_child; child < end; child++) {
        double bytes = tree->nodes.items[child].total.now[RANK_LIVE];
        shown += is_shown(tree, child);
        hidden += bytes > 0 && !is_shown(tree, child);
        hidden_bytes += is_shown(tree, child) ? 0 : bytes;
    }
    fprintf(writer->out, "%*sn%u: %.0f ", depth, "", shown + !!hidden, node.total.now[RANK_LIVE]);
    if (number)
        write_frame(writer, writer->stacks.labels.items[node.label]);
    else
        fputs("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n", writer->out);
    for (uint32_t child = node.first_child; child < end; child++)
        if (is_shown(tree, child))
            write_node(writer, tree, child, depth + 1);
    if (hidden)
        fprintf(writer->out, "%*sn0: %.0f in %u place%s below massif's threshold (%d.00%%)\n",
                depth + 1, "", hidden_bytes, hidden, hidden == 1 ? "," : "s, all",
                THRESHOLD_PERCENT);
}

static void write_totals(struct writer *writer, double ms, double bytes, const char *tree)
{
    const struct timebase *timebase = &writer->analysis->profile->timebase;
    fprintf(writer->out,
            "#-----------\nsnapshot=%u\n#-----------\ntime=%.0f\nmem_heap_B=%.0f\n"
            "mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            writer->snapshots++, timebase->unit ? ms * timebase->units_per_ms : ms, bytes, tree);
}

/* Of what the stacks now give as their live bytes. */
static void write_detailed(struct writer *writer, double ms, const char *sort)
{
    AUTO_CALLTREE struct calltree tree;
    calltree_init(&tree, &writer->stacks, true, NO_LABEL, RANK_LIVE);
    write_totals(writer, ms, tree.nodes.items[0].total.now[RANK_LIVE], sort);
    write_node(writer, &tree, 0, 0);
}

/* Sets the stacks' live bytes to those at a tick. */
static void go_to(struct writer *writer, uint32_t tick)
{
    bool is_last = tick == profile_last_tick(writer->analysis->profile);
    FOR_EACH(stack, writer->stacks.all) {
        const struct balance *balance = balance_for(writer, stack);
        uint32_t own =
            is_last && balance->stayed ? balance->timeline.origin + balance->timeline.last : tick;
        stack->weights.now[RANK_LIVE] = round(
            track_bytes_at(&balance->timeline, stack->share->track, balance->threads, own).live);
    }
}

/* The stacks' live bytes at each of the profile's ticks. */
static double *sum_by_tick(const struct writer *writer)
{
    uint32_t processes = writer->analysis->profile->processes.count;
    AUTO_FREE struct history *histories = xcalloc(processes, sizeof *histories);
    double *totals = xcalloc(writer->analysis->profile->ticks.count, sizeof *totals);
    FOR_EACH(stack, writer->stacks.all) {
        const struct balance *balance = balance_for(writer, stack);
        struct history *history = &histories[balance->process->index];
        if (!history->timeline)
            *history = history_new(&balance->timeline);
        history_add(history, stack->share->track, balance->threads);
        history->deaths.count = 0;
    }
    for (struct history *history = histories; history < histories + processes; history++) {
        if (!history->timeline)
            continue;
        history_close(history);
        for (uint32_t tick = 0; tick <= history->timeline->last; tick++)
            totals[history->timeline->origin + tick] += history->epochs[tick].live;
        history_release(history);
    }
    return totals;
}

static void write_peak(struct writer *writer)
{
    FOR_EACH(stack, writer->stacks.all)
        stack->weights.now[RANK_LIVE] = stack->weights.now[RANK_PEAK];
    const struct analysis *analysis = writer->analysis;
    write_detailed(writer, (double)analysis->profile->ticks.items[analysis->peak_epoch], "peak");
}

static void write_snapshots(struct writer *writer)
{
    const struct analysis *analysis = writer->analysis;
    const struct profile *profile = analysis->profile;
    AUTO_FREE double *totals = sum_by_tick(writer);
    uint32_t first = profile_nearest_tick(profile, analysis->from_ms);
    uint32_t last = profile_last_tick(profile);
    /* Ticks are uneven, so they are picked by time. The peak and the last make up the number. */
    double step_ms = (double)(analysis->until_ms - analysis->from_ms) / (MOST_SNAPSHOTS - 2);
    double next_ms = (double)analysis->from_ms;
    for (uint32_t tick = first; tick <= last; tick++) {
        double ms = (double)profile->ticks.items[tick];
        if (tick == analysis->peak_epoch && tick > first)
            write_peak(writer);
        if (ms < next_ms && tick < last)
            continue;
        next_ms += step_ms * (floor((ms - next_ms) / fmax(step_ms, 1e-9)) + 1);
        if (tick == last || last - first <= DETAILED_EVERY ||
            writer->snapshots % DETAILED_EVERY == DETAILED_EVERY - 1) {
            go_to(writer, tick);
            write_detailed(writer, ms, "detailed");
        } else {
            write_totals(writer, ms, totals[tick], "empty");
        }
    }
}

static void write_header(const struct writer *writer)
{
    const struct profile *profile = writer->analysis->profile;
    const struct process *process = remarks_main_process(writer->analysis);
    AUTO_FREE char *program = format_file_name(process ? process->program : NULL, "???");
    const char *unit = profile->timebase.unit;
    fputs("desc: heaptrend: ", writer->out);
    remarks_verdict(writer->out, writer->analysis);
    if (unit)
        fprintf(writer->out, "; time is in %s", name_units(profile).text);
    FOR_EACH(mark, profile->marks) {
        AUTO_FREE char *text = name_mark(profile, mark);
        fputs("; ", writer->out);
        write_escaped(writer->out, text, no_comments);
    }
    fputs("\ncmd: ", writer->out);
    write_escaped(writer->out, program, no_comments);
    /* ms_print knows just these three. */
    fprintf(writer->out, "\ntime_unit: %s\n", !unit ? "ms" : contains(unit, "byte") ? "B" : "i");
}

void massif_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    struct writer writer = {.out = out, .analysis = analysis, .full_names = options->full_names};
    stack_set_init(&writer.stacks, analysis, options,
                   (struct stack_options){.by_line = true, .unmerged = true});
    write_header(&writer);
    /* A fleet's sum has no course in time. */
    if (analysis->hosts.count) {
        write_detailed(&writer, (double)analysis->until_ms, "peak");
    } else {
        writer.balances = xcalloc(analysis->profile->processes.count, sizeof(struct balance *));
        FOR_EACH(balance, analysis->balances)
            writer.balances[balance->process->index] = balance;
        write_snapshots(&writer);
    }
    free(writer.balances);
    stack_set_release(&writer.stacks);
}
