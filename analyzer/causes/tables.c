/*
 * Leaked objects are often held in a table or in chunks, which grow by too few steps to be flagged,
 * and on whichever stack happens to fill them. Beneath the leak's function, or in a library
 * function that it calls, they are part of it. So is any stack there that keeps all it allocates.
 */
#include "causes/tables.h"

/* A table that doubles makes no more than this, however large it gets. */
enum { MOST_TABLE_BLOCKS = 32 };

typedef ARRAY(uint32_t) number_list;

/* The groups that a function has to do with. */
struct ties {
    number_list owned; /* it is their site's */
    number_list made;  /* it lies between their site and the allocator */
};

static void tie(const struct places *places, const struct candidate *group, uint32_t number,
                struct ties *ties)
{
    const struct place *site = &places->all.items[group->place];
    if (site->roles & (ROLE_ENTRY | ROLE_INTERPRETER))
        return;
    PUSH(ties[site->function].owned, number);
    FOR_EACH(stack, group->stacks) {
        const struct path *path = (*stack)->path;
        for (uint32_t at = 0;
             at < path->length && place_at(places, path, at)->function != site->function; at++) {
            number_list *made = &ties[place_at(places, path, at)->function].made;
            if (!made->count || LAST(*made) != number)
                PUSH(*made, number);
        }
    }
}

static void offer(struct alloc_stack *stack, const number_list *groups, stack_list *candidates)
{
    FOR_EACH(number, *groups)
        if (!candidates[*number].count || LAST(candidates[*number]) != stack)
            PUSH(candidates[*number], stack);
}

/* A table is freed only for a larger one, which may be another stack's. A small queue is not. */
static bool is_table(const struct alloc_stack *stack)
{
    const struct outline *outline = stack->outline;
    if (stack->traffic.blocks > MOST_TABLE_BLOCKS)
        return false;
    if (outline->old_freed <= 0)
        return outline->recent.bytes > 0;
    return outline->kept.bytes * outline->old_freed_blocks >=
           1.4 * outline->old_freed * outline->kept.blocks;
}

static void find_candidates(const struct places *places, const struct survey *survey,
                            const struct ties *ties, stack_list *candidates)
{
    for (struct alloc_stack *stack = survey->stacks; stack < survey->stacks + survey->stack_count;
         stack++) {
        if (stack->claimed || stack_is_arena(places, stack) || !(stack->keeps || is_table(stack)))
            continue;
        const struct path *path = stack->path;
        uint32_t inner = path_skip(places, path, 0, ROLE_PLUMBING);
        /* A library's table is shared by all who call it. In the user's code that may be a wrapper.
         */
        if (inner < path->length && (place_at(places, path, inner)->roles & ROLE_SYSTEM)) {
            offer(stack, &ties[place_at(places, path, inner)->function].made, candidates);
            offer(stack, &ties[place_at(places, path, inner)->function].owned, candidates);
        }
        for (uint32_t at = stack->position; at < path->length; at++)
            offer(stack, &ties[place_at(places, path, at)->function].owned, candidates);
    }
}

static void adopt(struct candidate *group, const struct survey *survey,
                  const stack_list *candidates, struct history *history)
{
    AUTO_FREE stack_list tables = {0};
    FOR_EACH(stack, *candidates)
        if (!(*stack)->claimed && (*stack)->kind == group->stacks.items[0]->kind)
            PUSH(tables, *stack);
    stacks_sum(history, survey, &tables);
    struct slope drift = floor_drift(history);
    if (drift.rate <= 0 || drift.rate > 2 * group->growth.rate)
        return;
    struct growth part = growth_of(RULE_FLOOR, drift.rate, drift.margin, 0, 0),
                  *growth = &group->growth;
    growth->rate += part.rate;
    growth->low += part.low;
    growth->high += part.high;
    growth->end_rate += growth->stopped_ms ? 0 : part.rate;
    FOR_EACH(stack, tables) {
        (*stack)->claimed = true;
        PUSH(group->stacks, *stack);
    }
}

void groups_add_tables(const struct places *places, const struct survey *survey,
                       candidate_list *groups)
{
    if (!groups->count)
        return;
    AUTO_FREE struct ties *ties = xcalloc(places->function_count, sizeof *ties);
    AUTO_FREE stack_list *candidates = xcalloc(groups->count, sizeof *candidates);
    for (uint32_t i = 0; i < groups->count; i++) {
        tie(places, &groups->items[i], i, ties);
        FOR_EACH(stack, groups->items[i].stacks)
            (*stack)->claimed = true;
    }
    find_candidates(places, survey, ties, candidates);
    AUTO_HISTORY struct history history;
    history_init(&history, &survey->timeline);
    for (uint32_t i = 0; i < groups->count; i++) {
        adopt(&groups->items[i], survey, &candidates[i], &history);
        free(candidates[i].items);
    }
    for (uint32_t i = 0; i < places->function_count; i++) {
        free(ties[i].owned.items);
        free(ties[i].made.items);
    }
}
