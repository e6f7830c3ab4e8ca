#include "causes/survey.h"

#include <math.h>

#include "trend/losses.h"

struct alloc_stack stack_of(const struct survey *survey, const struct track *track,
                            struct history *history)
{
    const struct timeline *timeline = &survey->timeline;
    struct alloc_stack stack = {
        .track = track, .kind = (uint8_t)track->kind, .nature = timeline_nature(timeline, track)};
    struct outline outline = stack.outline =
        track_outline(timeline, track, survey->threads, &stack.traffic);
    if (!survey->judged || !track->depth || stack.nature == NATURE_SPARE)
        return stack;
    if (outline.kept.bytes >=
        growth_least_bytes(fmin(timeline_width(timeline), SHORTEST_TRAILING_MS))) {
        stacks_sum(history, survey, &(stack_list){&(struct alloc_stack *){&stack}, 1});
        stack.growth = evidence_growth(history, PICKED_ALONE);
    }
    stack.keeps = stack.nature != NATURE_CLOSURES && outline.recent.bytes > 0 &&
                  outline.old_freed <= outline.recent.bytes * 2 * FREED_SHARE && !outline.warms_up;
    /* A stack with enough samples for the rules is not pooled if it has failed them. */
    stack.thin = stack.keeps && !stack.growth.rule &&
                 (outline.recent.samples < 2 * LEAST_DOUBTED_SAMPLES ||
                  outline.recent.bytes < 2 * survey->least_bytes);
    return stack;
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
