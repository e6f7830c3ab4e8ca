/* The tracks of a collected heap, gathered by what holds them. */
#include "causes/candidates.h"
#include "profile/sorts.h"
#include "trend/counts.h"

/* The user's own code or type heads a finding if it grows, before their holder or a library's. */
static int rank_of(const struct places *places, const struct survey *survey,
                   const struct alloc_stack *stack)
{
    if (places->all.items[stack->site].roles & ROLE_PLUMBING)
        return -1;
    bool grows = stack_weight(stack) >= survey->least_bytes;
    return grows ? sort_rank(survey->profile, stack->track, stack->position) : 0;
}

/* The parts that grow make one candidate. One that only just does counts beside another. */
static void add_parts(const struct places *places, const struct survey *survey,
                      const stack_list *stacks, enum sort_key by, candidate_list *groups)
{
    AUTO_INTERN struct intern numbers = {0};
    AUTO_CANDIDATES candidate_list parts = {0};
    FOR_EACH(stack, *stacks)
        if (!(*stack)->claimed)
            candidates_enter(&parts, 0, &numbers, sort_key(survey->profile, (*stack)->track, by), 0,
                             *stack);
    AUTO_HISTORY struct history history = history_new(&survey->timeline);
    AUTO_FREE stack_list growing = {0};
    struct growth sum = {0};
    bool established = false;
    FOR_EACH(part, parts) {
        stacks_sum(&history, survey, &part->stacks);
        struct growth growth = evidence_growth(&history, PICKED_ALONE);
        established |= growth.rule;
        growth = growth.rule ? growth : count_rule(&history, COUNTS_PART);
        growth_add(&sum, &growth);
        for (uint32_t i = 0; growth.rule && i < part->stacks.count; i++)
            PUSH(growing, part->stacks.items[i]);
    }
    if (!established || !growing.count)
        return;
    const struct alloc_stack *head = growing.items[0];
    FOR_EACH(stack, growing) {
        int order = ORDER(rank_of(places, survey, *stack), rank_of(places, survey, head));
        head = (order ?: ORDER(stack_weight(*stack), stack_weight(head))) > 0 ? *stack : head;
    }
    sum.rule = RULE_COUNTS;
    candidates_keep(groups, &growing, head->site, sum);
}

void candidates_add_closures(const struct places *places, const struct survey *survey,
                             candidate_list *groups)
{
    AUTO_INTERN struct intern numbers = {0};
    AUTO_CANDIDATES candidate_list holders = {0};
    AUTO_FREE stack_list all = {0};
    FOR_EACH(stack, survey->stacks) {
        /* Most tracks are far too small to matter, and each would take as long to measure. */
        if (stack->nature != NATURE_CLOSURES || stack->site == NO_PLACE ||
            stack->traffic.bytes < survey->least_bytes / 16)
            continue;
        PUSH(all, stack);
        if (stack->track->holder)
            candidates_enter(&holders, 0, &numbers,
                             sort_key(survey->profile, stack->track, BY_HOLDER), 0, stack);
    }
    FOR_EACH(holder, holders) {
        add_parts(places, survey, &holder->stacks, BY_HOLDER, groups);
        /* Peaks of some sorts may hide the growth of others. */
        add_parts(places, survey, &holder->stacks, BY_SORT, groups);
    }
    /* A sort grows all the same if its holder was never seen, or was not the same in each count. */
    add_parts(places, survey, &all, BY_SORT, groups);
}
