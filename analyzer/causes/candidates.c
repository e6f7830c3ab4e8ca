#include "causes/candidates.h"

#include "causes/keepers.h"

void candidates_enter(candidate_list *candidates, uint32_t first, struct intern *numbers,
                      uint64_t key, uint32_t place, struct alloc_stack *stack)
{
    uint32_t number =
        first + intern_number(numbers, (uint64_t[]){key, stack->kind}, 2 * sizeof key);
    while (number >= candidates->count)
        PUSH(*candidates, (struct candidate){.place = place});
    stack_list *stacks = &candidates->items[number].stacks;
    if (!stacks->count || LAST(*stacks) != stack)
        PUSH(*stacks, stack);
}

void candidates_keep(candidate_list *growing, stack_list *stacks, uint32_t place,
                     struct growth growth)
{
    if (!growth.rule)
        return;
    FOR_EACH(stack, *stacks)
        (*stack)->claimed = true;
    PUSH(*growing, (struct candidate){*stacks, place, growth});
    stacks->items = NULL;
}

/*
 * A runtime maps its next arena from whichever stack has filled the last one, so those stacks say
 * nothing of a leak. Its arenas are measured in one sum for each function that maps them.
 */
static void add_arenas(const struct places *places, const struct survey *survey,
                       candidate_list *growing)
{
    AUTO_INTERN struct intern numbers = {0};
    AUTO_CANDIDATES candidate_list sums = {0};
    FOR_EACH(stack, survey->stacks)
        if (stack_is_arena(places, stack))
            candidates_enter(&sums, 0, &numbers, places->all.items[stack->site].function,
                             stack->site, stack);
    AUTO_HISTORY struct history history = history_new(&survey->timeline);
    FOR_EACH(sum, sums) {
        stacks_sum(&history, survey, &sum->stacks);
        candidates_keep(growing, &sum->stacks, sum->place, evidence_growth(&history, PICKED_ALONE));
    }
}

/* A floor also rises with whatever else lives on its stacks, so a loss is the better measure. */
static void prefer_losses(const struct survey *survey, candidate_list *growing)
{
    FOR_EACH(candidate, *growing) {
        struct growth loss = stacks_loss(survey, &candidate->stacks);
        if (candidate->growth.rule == RULE_FLOOR &&
            loss.rate >= LOST_SHARE * candidate->growth.rate)
            candidate->growth = loss;
    }
}

/* Looks for lost blocks, site by site, among the stacks that show no other growth. */
static void add_losses(const struct survey *survey, candidate_list *growing)
{
    AUTO_INTERN struct intern numbers = {0};
    AUTO_CANDIDATES candidate_list sites = {0};
    FOR_EACH(stack, survey->stacks)
        if (!stack->claimed && stack->site != NO_PLACE && stack->track->portions.count)
            candidates_enter(&sites, 0, &numbers, stack->site, stack->site, stack);
    FOR_EACH(site, sites)
        candidates_keep(growing, &site->stacks, site->place, stacks_loss(survey, &site->stacks));
}

/* The fastest of those that have one keeper takes in the others. */
static void join_by_keeper(candidate_list *growing)
{
    AUTO_INTERN struct intern numbers = {0};
    FOR_EACH(candidate, *growing) {
        uint32_t known = numbers.count, keeper = keeper_of(&candidate->stacks);
        uint32_t key[] = {keeper, keeper ? 0 : known};
        struct candidate *first = &growing->items[intern_number(&numbers, key, sizeof key)];
        if (numbers.count > known) {
            *first = *candidate;
            continue;
        }
        growth_add(&first->growth, &candidate->growth);
        FOR_EACH(stack, candidate->stacks)
            PUSH(first->stacks, *stack);
        free(candidate->stacks.items);
    }
    growing->count = numbers.count;
}

static int fastest_first(const void *one, const void *other)
{
    return ORDER(((const struct candidate *)other)->growth.rate,
                 ((const struct candidate *)one)->growth.rate);
}

candidate_list candidates_growing(const struct places *places, const struct survey *survey)
{
    if (!survey->judged)
        return (candidate_list){0};
    candidate_list growing = groups_find(places, survey);
    SORT(growing, fastest_first);
    candidates_add_tables(places, survey, &growing);
    add_arenas(places, survey, &growing);
    candidates_add_closures(places, survey, &growing);
    prefer_losses(survey, &growing);
    add_losses(survey, &growing);
    SORT(growing, fastest_first);
    join_by_keeper(&growing);
    /* An interpreter hides the line of some blocks. Their table, or what joined them, shows it. */
    FOR_EACH(each, growing)
        FOR_EACH(stack, each->stacks)
            if (place_is(places, each->place, ROLE_INTERPRETER) &&
                place_is(places, (*stack)->site, ROLE_SCRIPT))
                each->place = (*stack)->site;
    SORT(growing, fastest_first);
    return growing;
}

void candidates_add_sites(const struct places *places, const struct survey *survey, bool inclusive,
                          candidate_list *candidates)
{
    AUTO_INTERN struct intern numbers = {0};
    uint32_t first = candidates->count;
    /* A function goes by the first of its places, in every process. */
    AUTO_FREE uint32_t *first_place =
        xcalloc(inclusive ? places->function_count : 0, sizeof(uint32_t));
    for (uint32_t i = places->all.count; inclusive && i--;)
        first_place[places->all.items[i].function] = i;
    FOR_EACH(stack, survey->stacks) {
        if (!inclusive && !stack->claimed)
            candidates_enter(candidates, first, &numbers, stack->site, stack->site, stack);
        for (uint32_t at = stack->position; inclusive && at < stack->path->length; at++) {
            uint32_t place = first_place[place_at(places, stack->path, at)->function];
            if (at == stack->position || !(places->all.items[place].roles & ROLE_PLUMBING))
                candidates_enter(candidates, first, &numbers, place, place, stack);
        }
    }
}

void candidates_release(candidate_list *candidates)
{
    FOR_EACH(candidate, *candidates)
        free(candidate->stacks.items);
    free(candidates->items);
}
