#include "causes/survey.h"

#include <math.h>

#include "trend/losses.h"

static const struct growth no_growth;
static const struct outline no_outline;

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
        struct growth growth = evidence_growth(history, PICKED_ALONE);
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

bool in_step(double blocks, double other_blocks, double most)
{
    double fewer = fmin(blocks, other_blocks), ratio = fmax(blocks, other_blocks) / fewer;
    return fewer > 0 && round(ratio) <= most && fabs(ratio / round(ratio) - 1) <= 0.15;
}
