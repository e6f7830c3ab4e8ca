/*
 * Leaked objects are often held in a table or in chunks, which grow by too few steps to be flagged,
 * and on whichever stack happens to fill them. Beneath the leak's function, or in a library
 * function that it calls, they are part of it. So is any stack there that keeps all it allocates.
 */
#include "causes/candidates.h"

#include "causes/keepers.h"

/* A table that doubles makes no more than this, however large it gets. */
enum { MOST_TABLE_BLOCKS = 32 };

/* A table is freed only for a larger one, which may be another stack's. A small queue is not. */
static bool is_table(const struct alloc_stack *stack)
{
    const struct outline *outline = &stack->outline;
    if (stack->traffic.blocks > MOST_TABLE_BLOCKS)
        return false;
    if (outline->old_freed <= 0)
        return outline->recent.bytes > 0;
    return outline->kept.bytes * outline->old_freed_blocks >=
           DOUBLING_RATIO * outline->old_freed * outline->kept.blocks;
}

/* `callees` marks the functions that lie between the group's site and the allocator. */
static bool belongs(const struct places *places, const struct alloc_stack *stack, uint32_t function,
                    const bool *callees)
{
    const struct path *path = stack->path;
    for (uint32_t at = stack->position; at < path->length; at++)
        if (place_at(places, path, at)->function == function)
            return true;
    /* A library's table is shared by all who call it. In the user's code that may be a wrapper. */
    uint32_t inner = path_skip(places, path, 0, ROLE_PLUMBING);
    const struct place *maker = inner < path->length ? place_at(places, path, inner) : NULL;
    return maker && (maker->roles & ROLE_SYSTEM) && callees[maker->function];
}

static stack_list tables_of(const struct places *places, const struct candidate *group,
                            const stack_list *all)
{
    const struct place *site = &places->all.items[group->place];
    AUTO_FREE bool *callees = xcalloc(places->function_count, sizeof *callees);
    FOR_EACH(stack, group->stacks) {
        for (uint32_t at = 0; at < (*stack)->path->length; at++) {
            uint32_t function = place_at(places, (*stack)->path, at)->function;
            callees[function] = true;
            if (function == site->function)
                break;
        }
    }
    stack_list tables = {0};
    uint32_t keeper = keeper_of(&group->stacks);
    bool is_cause = !(site->roles & (ROLE_ENTRY | ROLE_INTERPRETER));
    FOR_EACH(stack, *all)
        if (!(*stack)->claimed && (*stack)->kind == group->stacks.items[0]->kind &&
            ((keeper && (*stack)->keeper == keeper) ||
             (is_cause && belongs(places, *stack, site->function, callees))))
            PUSH(tables, *stack);
    return tables;
}

void candidates_add_tables(const struct places *places, const struct survey *survey,
                           candidate_list *groups)
{
    AUTO_FREE stack_list all = {0};
    FOR_EACH(stack, survey->stacks)
        if (!stack->claimed && !stack_is_arena(places, stack) && (stack->keeps || is_table(stack)))
            PUSH(all, stack);
    AUTO_HISTORY struct history history = history_new(&survey->timeline);
    FOR_EACH(group, *groups) {
        AUTO_FREE stack_list tables = tables_of(places, group, &all);
        stacks_sum(&history, survey, &tables);
        struct slope drift = floor_drift(&history, group->growth.began_ms);
        if (drift.rate <= 0 || drift.rate > 2 * group->growth.rate)
            continue;
        /* It takes the group's rule and times, even if it is the faster. */
        struct growth *growth = &group->growth;
        growth->rate += drift.rate;
        growth->low += greater(drift.rate - drift.margin, 0);
        growth->high += drift.rate + drift.margin;
        growth->end_rate += growth->stopped_ms ? 0 : drift.rate;
        FOR_EACH(stack, tables) {
            (*stack)->claimed = true;
            PUSH(group->stacks, *stack);
        }
    }
}
