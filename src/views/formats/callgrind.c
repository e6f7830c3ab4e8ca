/*
 * Callgrind's format, for KCachegrind and callgrind_annotate: each line's own bytes, and those that
 * pass through each call. As in Callgrind, a function that is on the stack already is called
 * "name'2", so that no total counts a block twice.
 */
#include <inttypes.h>

#include "views/formats/formats.h"
#include "views/remarks.h"
#include "views/stack_set.h"

static const char *const event_names[RANK_COUNT] = {"Growth", "Live", "Peak", "Allocated"};

#define NO_CALLEE UINT32_MAX

struct function {
    const struct place *place;
    uint32_t level;          /* of recursion, from 1 */
    uint32_t deeper;         /* the function of the next level; 0 until there is one */
    uint32_t stack, current; /* at level 1: the last stack that had it, plus one, and how deep */
    bool named;
};

struct cost {
    uint32_t function, line, callee;
    double blocks;
    struct weights weights;
};

struct writer {
    FILE *out;
    const struct analysis *analysis;
    struct stack_set stacks;
    enum ranking first_event;
    ARRAY(struct function) functions;
    ARRAY(struct cost) costs;
    struct intern cost_numbers, files, modules;
};

/* The result is indexed by label. */
static uint32_t *find_functions(struct writer *writer)
{
    AUTO_INTERN struct intern numbers = {0};
    uint32_t *function_of = xcalloc(writer->stacks.labels.count, sizeof *function_of);
    for (uint32_t i = 0; i < writer->stacks.labels.count; i++) {
        const struct place *place = writer->stacks.labels.items[i];
        AUTO_FREE char *name = name_function(place, true);
        AUTO_FREE char *key =
            xasprintf("%s\n%s", name, place ? place->symbol.file ?: place->module->path : "");
        function_of[i] = intern_number(&numbers, key, strlen(key));
        if (function_of[i] == writer->functions.count)
            PUSH(writer->functions, (struct function){.place = place, .level = 1});
    }
    return function_of;
}

/* Call it for a stack's frames from the outermost in. */
static uint32_t enter(struct writer *writer, uint32_t base, uint32_t stack)
{
    struct function *function = &writer->functions.items[base];
    if (function->stack != stack + 1) {
        function->stack = stack + 1;
        return function->current = base;
    }
    struct function *outer = &writer->functions.items[function->current];
    uint32_t inner = function->current = outer->deeper = outer->deeper ?: writer->functions.count;
    struct function deeper = {.place = outer->place, .level = outer->level + 1};
    if (inner == writer->functions.count)
        PUSH(writer->functions, deeper);
    return inner;
}

static void add_costs(struct writer *writer, uint32_t number, const uint32_t *function_of)
{
    const struct stack *stack = &writer->stacks.all.items[number];
    const uint32_t *labels = stack_labels(&writer->stacks, stack);
    uint32_t function = enter(writer, function_of[labels[stack->depth - 1]], number);
    for (uint32_t at = stack->depth; at--;) {
        const struct place *place = writer->stacks.labels.items[labels[at]];
        uint32_t callee = at ? enter(writer, function_of[labels[at - 1]], number) : NO_CALLEE;
        uint32_t key[] = {function, place ? place->symbol.line : 0, callee};
        uint32_t cost = intern_number(&writer->cost_numbers, key, sizeof key);
        if (cost == writer->costs.count)
            PUSH(writer->costs, (struct cost){key[0], key[1], key[2]});
        writer->costs.items[cost].blocks += stack->share ? stack->share->allocated_blocks : 0;
        weights_add(&writer->costs.items[cost].weights, &stack->weights, 1);
        function = callee;
    }
}

/* A name is written once, and after that only its number. That also keeps "(1)" in it as text. */
static void write_path(struct writer *writer, const char *key, struct intern *numbers,
                       const char *path)
{
    uint32_t known = numbers->count, number = intern_number(numbers, path, strlen(path));
    fprintf(writer->out, "%s=(%u)", key, number + 1);
    if (number == known) {
        AUTO_FREE char *safe = format_file_name(path, "???");
        fprintf(writer->out, " %s", safe);
    }
    fputc('\n', writer->out);
}

static void write_function(struct writer *writer, uint32_t number, bool is_callee)
{
    struct function *function = &writer->functions.items[number];
    const struct place *place = function->place;
    write_path(writer, is_callee ? "cob" : "ob", &writer->modules,
               place ? place->module->path : "");
    write_path(writer, is_callee ? "cfi" : "fl", &writer->files,
               place && place->symbol.file ? place->symbol.file : "");
    fprintf(writer->out, "%s=(%u)", is_callee ? "cfn" : "fn", number + 1);
    if (!function->named) {
        AUTO_FREE char *name = name_function(place, true);
        fprintf(writer->out, function->level > 1 ? " %s'%u" : " %s", name, function->level);
    }
    function->named = true;
    fputc('\n', writer->out);
}

/* Viewers sort by the first event. */
static enum ranking event_at(const struct writer *writer, unsigned column)
{
    return !column ? writer->first_event : column <= writer->first_event ? column - 1 : column;
}

static void write_weights(const struct writer *writer, const struct weights *weights)
{
    for (unsigned i = 0; i < RANK_COUNT * (1U + writer->stacks.compares); i++) {
        enum ranking event = event_at(writer, i % RANK_COUNT);
        fprintf(writer->out, " %" PRId64,
                format_weight(writer->analysis, event,
                              (i < RANK_COUNT ? weights->now : weights->before)[event]));
    }
    fputc('\n', writer->out);
}

static void write_header(const struct writer *writer)
{
    FILE *out = writer->out;
    const struct process *process = remarks_main_process(writer->analysis);
    AUTO_FREE char *program = format_file_name(process ? process->program : NULL, "???");
    fprintf(out, "# callgrind format\nversion: 1\ncreator: heaptrend %s\ncmd: %s\ndesc: Verdict: ",
            HEAPTREND_VERSION, program);
    remarks_headline(out, writer->analysis);
    FOR_EACH(mark, writer->analysis->profile->marks) {
        AUTO_FREE char *text = name_mark(writer->analysis->profile, mark);
        fprintf(out, "desc: %s\n", text);
    }
    fprintf(out,
            "positions: line\nevent: Growth : Growth (bytes/%s)\nevent: Live : Live bytes\n"
            "event: Peak : Bytes at the peak\nevent: Allocated : Allocated bytes\nevents:",
            format_period(writer->analysis->profile).text);
    for (unsigned i = 0; i < RANK_COUNT * (1U + writer->stacks.compares); i++)
        fprintf(out, " %s%s", event_names[event_at(writer, i % RANK_COUNT)],
                i < RANK_COUNT ? "" : "Before");
    fputs("\nsummary:", out);
    write_weights(writer, &writer->stacks.total);
}

static int by_function_and_line(const void *one, const void *other)
{
    const struct cost *a = one, *b = other;
    return ORDER(a->function, b->function) ?: ORDER(a->line, b->line) ?: ORDER(a->callee, b->callee);
}

void callgrind_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    struct writer writer = {
        .out = out, .analysis = analysis, .first_event = format_ranking(options)};
    stack_set_init(&writer.stacks, analysis, options,
                   (struct stack_options){.by_line = true, .unmerged = true});
    AUTO_FREE uint32_t *function_of = find_functions(&writer);
    for (uint32_t i = 0; i < writer.stacks.all.count; i++)
        add_costs(&writer, i, function_of);
    intern_free(&writer.cost_numbers);
    SORT(writer.costs, by_function_and_line);

    write_header(&writer);
    FOR_EACH(cost, writer.costs) {
        if (cost == writer.costs.items || cost[-1].function != cost->function) {
            fputc('\n', out);
            write_function(&writer, cost->function, false);
        }
        if (cost->callee != NO_CALLEE) {
            write_function(&writer, cost->callee, true);
            /* Blocks stand in for calls. With a count of 0 the cost would read as the caller's. */
            fprintf(out, "calls=%" PRId64 " 0\n",
                    format_weight(analysis, RANK_ALLOCATED, cost->blocks > 1 ? cost->blocks : 1));
        }
        fprintf(out, "%u", cost->line);
        write_weights(&writer, &cost->weights);
    }
    free(writer.functions.items);
    free(writer.costs.items);
    intern_free(&writer.files);
    intern_free(&writer.modules);
    stack_set_release(&writer.stacks);
}
