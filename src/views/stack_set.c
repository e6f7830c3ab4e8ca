#include "views/stack_set.h"

#include <math.h>

#include "base/progress.h"

struct builder {
    struct stack_set *stacks;
    struct stack_options options;
    struct view_options view;
    struct intern names;
    ARRAY(uint32_t) name_labels;
    struct index numbers; /* of the stacks, by their labels */
    /* Of the analysis that is being added. Labels are plus one here, and 0 until first met. */
    const struct places *places;
    uint32_t *place_labels, *function_labels;
    bool is_baseline;
};

static uint32_t new_label(struct stack_set *stacks, const struct place *place)
{
    PUSH(stacks->labels, place);
    return stacks->labels.count;
}

static uint32_t label_by_name(struct builder *builder, const struct place *place)
{
    bool by_line = builder->options.by_line;
    AUTO_FREE char *function = place ? place_key(place) : xstrdup("");
    AUTO_FREE char *key = xasprintf("%s %u", function, by_line && place ? place->symbol.line : 0);
    uint32_t name = intern_number(&builder->names, key, strlen(key));
    if (name == builder->name_labels.count)
        PUSH(builder->name_labels, new_label(builder->stacks, place));
    else if (by_line && !builder->is_baseline)
        return new_label(builder->stacks, place);
    return builder->name_labels.items[name];
}

/* Places are indexed one along, so that NO_PLACE wraps round to the first entry. */
static uint32_t label_place(struct builder *builder, uint32_t number)
{
    uint32_t *label = &builder->place_labels[number + 1];
    if (*label)
        return *label - 1;
    const struct place *place = number == NO_PLACE ? NULL : &builder->places->all.items[number];
    if (builder->options.by_line && !builder->view.baseline) {
        *label = new_label(builder->stacks, place);
    } else if (builder->options.by_line || !place) {
        *label = label_by_name(builder, place);
    } else {
        uint32_t *shared = &builder->function_labels[place->function];
        *label = *shared = *shared ?: label_by_name(builder, place);
    }
    return *label - 1;
}

/* Whether a stack reads the same as the last one, which is yet to be entered. */
static bool reads_as_last(const void *context, uint32_t number)
{
    const struct builder *builder = context;
    const struct stack_set *stacks = builder->stacks;
    const struct stack *last = &LAST(stacks->all), *other = &stacks->all.items[number];
    if (builder->options.findings_apart && !builder->is_baseline &&
        stack_finding(other) != stack_finding(last))
        return false;
    return other->depth == last->depth &&
           !memcmp(stack_labels(stacks, other), stack_labels(stacks, last),
                   last->depth * sizeof(uint32_t));
}

/* A damaged file may hold any number, and formats with integers must still be able to write it. */
static double whole(double figure)
{
    return figure > 0 ? round(fmin(figure, 0x1p53)) : 0;
}

static struct weights weigh(const struct builder *builder, const struct share *share)
{
    struct weights weights = {0};
    double *figures = builder->is_baseline ? weights.before : weights.now;
    figures[RANK_GROWTH] = whole(share->rate);
    figures[RANK_LIVE] = whole(share->bytes);
    figures[RANK_PEAK] = whole(share->at_peak);
    figures[RANK_ALLOCATED] = whole(share->allocated);
    if (builder->view.is_difference && !builder->view.baseline)
        weights.before[RANK_LIVE] = weights.before[RANK_PEAK] = whole(share->bytes - share->change);
    return weights;
}

static void add_share(struct builder *builder, const struct site *site, const struct share *share)
{
    struct stack_set *stacks = builder->stacks;
    struct path path;
    places_path(builder->places, share->track, &path);
    uint32_t first =
        builder->options.skips_plumbing ? path_skip(builder->places, &path, 0, ROLE_PLUMBING) : 0;
    first = first < path.length ? first : 0;
    if (!path.length)
        path.places[path.length++] = NO_PLACE;
    struct stack stack = {builder->is_baseline ? NULL : site, builder->is_baseline ? NULL : share,
                          stacks->steps.count, path.length - first, weigh(builder, share)};
    for (uint32_t at = first; at < path.length; at++)
        PUSH(stacks->steps, label_place(builder, path.places[at]));
    weights_add(&stacks->total, &stack.weights, 1);

    PUSH(stacks->all, stack);
    if (builder->options.unmerged)
        return;
    uint32_t hash = index_hash(stack_labels(stacks, &stack), stack.depth * sizeof(uint32_t), 0);
    uint32_t number = index_enter(&builder->numbers, hash, reads_as_last, builder);
    if (number < stacks->all.count - 1) {
        weights_add(&stacks->all.items[number].weights, &stack.weights, 1);
        stacks->steps.count = stack.first_step;
        stacks->all.count--;
    }
}

/* Inclusive sites are functions, and each has a share of every track that passes through it. */
static bool is_repeat(struct intern *seen, const struct share *share)
{
    uint32_t known = seen->count;
    uintptr_t address = (uintptr_t)share->track;
    return intern_number(seen, &address, sizeof address) != known;
}

/* Returns the labels of its places, which the caller frees. */
static uint32_t *add_analysis(struct builder *builder, const struct analysis *analysis)
{
    AUTO_INTERN struct intern seen = {0};
    builder->places = &analysis->places;
    builder->place_labels = xcalloc(analysis->places.all.count + 1, sizeof(uint32_t));
    builder->function_labels = xcalloc(analysis->places.function_count, sizeof(uint32_t));

    AUTO_FREE ARRAY(struct part {
        const struct site *site;
        const struct share *share;
    }) parts = {0};
    const site_list *lists[] = {&analysis->findings, &analysis->sites};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        FOR_EACH(site, *lists[i]) {
            if (builder->options.only && site != builder->options.only)
                continue;
            FOR_EACH(share, site->shares)
                if (!builder->view.inclusive || !is_repeat(&seen, share))
                    PUSH(parts, (struct part){site, share});
        }
    }
    progress_step("laying out stacks", parts.count);
    FOR_EACH(part, parts) {
        progress_at((uint64_t)(part - parts.items));
        if (&LAST(parts) - part >= 2 * PREFETCH_AHEAD) {
            __builtin_prefetch(part[2 * PREFETCH_AHEAD].share);
            track_prefetch(part[PREFETCH_AHEAD].share->track);
        }
        add_share(builder, part->site, part->share);
    }
    free(builder->function_labels);
    return builder->place_labels;
}

void stack_set_init(struct stack_set *stacks, const struct analysis *analysis,
                    const struct view_options *view, struct stack_options options)
{
    struct builder builder = {.stacks = stacks, .options = options};
    if (view)
        builder.view = *view;
    const struct analysis *baseline = builder.view.baseline;
    *stacks = (struct stack_set){.compares = baseline || builder.view.is_difference};
    stacks->place_labels = add_analysis(&builder, analysis);
    builder.is_baseline = true;
    if (baseline)
        free(add_analysis(&builder, baseline));
    progress_step("writing", 0);
    index_free(&builder.numbers);
    free(builder.name_labels.items);
    intern_free(&builder.names);
}

void stack_set_release(struct stack_set *stacks)
{
    free(stacks->labels.items);
    free(stacks->all.items);
    free(stacks->steps.items);
    free(stacks->place_labels);
}

uint32_t stack_set_label_of(const struct stack_set *stacks, uint32_t place)
{
    return stacks->place_labels[place + 1] - 1;
}
