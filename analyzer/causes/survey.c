#include "causes/survey.h"

#include <math.h>

#include "trend/counts.h"
#include "trend/losses.h"

enum { LEAST_ARRAY_BYTES = 16384 };

static const struct growth no_growth;
static const struct outline no_outline;

static void set_occupied(struct history *history, const struct timeline *timeline,
                         const struct process *process)
{
    history_init(history, timeline);
    history_set_meters(history, process, (double[METER_COUNT]){[METER_HEAP] = 1});
}

/* The floor rule finds what a line cannot: a leak that began late, or lies under peaks. */
static struct growth growth_of_counts(const struct survey *survey, const struct history *counts,
                                      struct mass kept)
{
    const struct timeline *timeline = &survey->timeline;
    AUTO_HISTORY struct history occupied;
    set_occupied(&occupied, timeline, survey->process);
    struct growth growth = count_rule(counts, &occupied, COUNT_ERRORS);
    if (growth.rule)
        return growth;
    growth = evidence_growth(counts, PICKED_ALONE);
    /* Sparse counts of anything that rises look like doublings. Only an array's really are. */
    if (growth.rule &&
        (kept.bytes >= LEAST_ARRAY_BYTES * kept.blocks ||
         timeline->busy_ms - growth.until_ms <= (timeline->busy_ms - timeline_start(timeline)) / 4))
        return growth;
    return count_rule(counts, &occupied, COUNT_PART_ERRORS);
}

struct alloc_stack stack_of(const struct survey *survey, const struct track *track,
                            struct history *history)
{
    const struct timeline *timeline = &survey->timeline;
    struct alloc_stack stack = {.track = track,
                                .growth = &no_growth,
                                .outline = &no_outline,
                                .kind = (uint8_t)track->kind,
                                .nature = timeline_nature(timeline, track)};
    struct outline outline = track_outline(timeline, track, survey->threads, &stack.traffic);
    if (outline.kept.bytes > 0 || outline.old_freed > 0)
        stack.outline = memcpy(xmalloc(sizeof outline), &outline, sizeof outline);
    if (!survey->judged || !track->depth || stack.nature == NATURE_SPARE)
        return stack;
    if (outline.kept.bytes >=
        growth_least_bytes(fmin(timeline_width(timeline), SHORTEST_TRAILING_MS))) {
        history_set(history, track, survey->threads);
        struct growth growth = stack.nature == NATURE_CLOSURES
                                   ? growth_of_counts(survey, history, outline.kept)
                                   : evidence_growth(history, PICKED_ALONE);
        if (growth.rule)
            stack.growth = memcpy(xmalloc(sizeof growth), &growth, sizeof growth);
    }
    stack.keeps = stack.nature != NATURE_CLOSURES && outline.recent.bytes > 0 &&
                  outline.old_freed <= outline.recent.bytes * 2 * FREED_SHARE && !outline.warms_up;
    /* A stack with enough samples for the rules is not pooled if it has failed them. */
    stack.thin = stack.keeps && !stack.growth->rule &&
                 (outline.recent.samples < 2 * LEAST_DOUBTED_SAMPLES ||
                  outline.recent.bytes < 2 * survey->least_bytes);
    return stack;
}

void stack_release(struct alloc_stack *stack)
{
    free((void *)stack->path);
    if (stack->growth != &no_growth)
        free((void *)stack->growth);
    if (stack->outline != &no_outline)
        free((void *)stack->outline);
}

void stacks_sum(struct history *history, const struct survey *survey, const stack_list *stacks)
{
    history_clear(history);
    FOR_EACH(stack, *stacks)
        history_add(history, (*stack)->track, survey->threads);
    history_close(history);
}

struct growth stacks_loss(const struct survey *survey, const stack_list *stacks)
{
    AUTO_FREE ARRAY(const struct track *) tracks = {0};
    /* A scan does not say which thread allocated what. */
    FOR_EACH(stack, *stacks)
        if ((*stack)->track->portions.count && survey->judged && !survey->threads)
            PUSH(tracks, (*stack)->track);
    return loss_rule(&survey->timeline, tracks.items, tracks.count);
}

struct growth closures_growth(const struct survey *survey, const stack_list *stacks)
{
    struct mass kept = {0};
    FOR_EACH(stack, *stacks)
        mass_add(&kept, (*stack)->outline->kept, 1);
    if (kept.bytes < survey->least_bytes)
        return no_growth;
    AUTO_HISTORY struct history history;
    history_init(&history, &survey->timeline);
    stacks_sum(&history, survey, stacks);
    return growth_of_counts(survey, &history, kept);
}

bool in_step(double blocks, double other_blocks, double most)
{
    double fewer = fmin(blocks, other_blocks), ratio = fmax(blocks, other_blocks) / fewer;
    return fewer > 0 && round(ratio) <= most && fabs(ratio / round(ratio) - 1) <= 0.15;
}

bool heap_is_uncounted(const struct timeline *timeline, const struct process *process)
{
    enum { PARTS = 8, LEAST_PARTS = 5 };
    if (!timeline->spare)
        return false;
    double start = timeline_start(timeline), width = timeline_width(timeline);
    unsigned parts = 0;
    for (uint32_t tick = timeline->first + 1; tick <= timeline->last && width > 0; tick++)
        if (timeline->counted[tick])
            parts |= 1U << (int)fmin((timeline->ms[tick] - start) / width * PARTS, PARTS - 1);
    if (__builtin_popcount(parts >> 1) >= LEAST_PARTS && parts >> (PARTS - 2))
        return false;
    AUTO_HISTORY struct history occupied;
    set_occupied(&occupied, timeline, process);
    return floor_drift(&occupied).rate * width / MINUTE_MS > 4 * growth_least_bytes(width);
}
