#include "causes/closures.h"

#include "profile/sorts.h"

uint32_t sort_position(const struct places *places, const struct path *path)
{
    uint32_t at = 0;
    while (at + 1 < path->length && !sort_is_label(place_at(places, path, at)->module))
        at++;
    return at;
}

struct head {
    /* A pile of thunks is mended where they are made, whatever records hang from them. A
     * function closure is the user's own lambda, where a thunk may be from a library's inlined
     * code. */
    enum { LIBRARY, HOLDER, OWN_TYPE, OWN_THUNK, OWN_FUNCTION } rank;
    double rate;
    uint32_t place;
};

/* The innermost place that is the user's: the closures' own code or type, or else their holder's.
 */
static struct head head_of(const struct places *places, const struct survey *survey,
                           const struct alloc_stack *stack)
{
    const struct path *path = stack->path;
    uint32_t at = path_skip(places, path, 0, ROLE_PLUMBING), label = sort_position(places, path);
    /* Without names, the function that a thunk applies is all that ties it to anything. */
    if (at < label && !place_at(places, path, at)->symbol.function)
        at = label - 1;
    enum sort sort = sort_of_track(survey->profile, stack->track);
    int own = sort == SORT_CONSTRUCTOR ? OWN_TYPE : sort == SORT_THUNK ? OWN_THUNK : OWN_FUNCTION;
    return (struct head){at == path->length ? LIBRARY
                         : at > label       ? HOLDER
                                            : own,
                         stack->growth->rate, path->places[at < path->length ? at : 0]};
}

/* A part that only just rises counts if another of the candidate's is beyond doubt. */
static void add_part(struct candidate *candidate, const struct growth *growth)
{
    bool established = candidate->growth.rule == RULE_COUNTS || growth->rule != RULE_WEAK_COUNTS;
    growth_add(&candidate->growth, growth);
    candidate->growth.rule = established ? RULE_COUNTS : RULE_WEAK_COUNTS;
}

static void offer(const struct places *places, const struct survey *survey,
                  struct candidate candidate, candidate_list *groups)
{
    if (candidate.growth.rule != RULE_COUNTS) {
        free(candidate.stacks.items);
        return;
    }
    struct head best = {LIBRARY, -1};
    FOR_EACH(stack, candidate.stacks) {
        struct head head = head_of(places, survey, *stack);
        /* What its holder has besides says no more than the holder's name does. */
        head.rank = (*stack)->growth->rule || head.rank < HOLDER ? head.rank : HOLDER;
        best = (ORDER(head.rank, best.rank) ?: ORDER(head.rate, best.rate)) > 0 ? head : best;
        (*stack)->claimed = true;
    }
    candidate.place = best.place;
    PUSH(*groups, candidate);
}

/* Of the stacks that nothing has claimed, by their outermost frame or else by their sort. */
static candidate_list divide(const struct survey *survey, bool by_holder)
{
    AUTO_INTERN struct intern numbers = {0};
    candidate_list parts = {0};
    FOR_EACH(stack, survey->stacks) {
        const struct track *track = stack->track;
        if (stack->nature != NATURE_CLOSURES || stack->claimed ||
            sort_is_garbage(sort_of_track(survey->profile, track)) || (by_holder && !track->holder))
            continue;
        uint32_t depth = by_holder ? 1 : sort_depth(survey->profile, track);
        uint32_t number =
            intern_number(&numbers, track->frames + (by_holder ? track->depth - 1 : 0),
                          depth * sizeof *track->frames);
        EXTEND(parts, number + 1);
        PUSH(parts.items[number].stacks, stack);
    }
    return parts;
}

static struct growth growth_of_sum(const struct survey *survey, const stack_list *stacks)
{
    return stacks->count == 1 ? *stacks->items[0]->growth : closures_growth(survey, stacks);
}

/* All that it holds; or, if peaks of some sorts hide the growth of others, only those others. */
static void measure_holder(const struct survey *survey, struct candidate *holder)
{
    holder->growth = growth_of_sum(survey, &holder->stacks);
    if (holder->growth.rule == RULE_COUNTS)
        return;
    struct candidate parts = {{holder->stacks.items, 0, holder->stacks.room}};
    FOR_EACH(stack, holder->stacks) {
        if ((*stack)->growth->rule) {
            add_part(&parts, (*stack)->growth);
            parts.stacks.items[parts.stacks.count++] = *stack;
        }
    }
    *holder = parts;
}

void groups_add_closures(const struct places *places, const struct survey *survey,
                         candidate_list *groups)
{
    AUTO_FREE candidate_list holders = divide(survey, true);
    FOR_EACH(holder, holders) {
        measure_holder(survey, holder);
        offer(places, survey, *holder, groups);
    }
    /* A sort grows all the same if its holder was never seen, or was not the same in each count. */
    AUTO_FREE candidate_list sorts = divide(survey, false);
    struct candidate rest = {0};
    FOR_EACH(sort, sorts) {
        struct growth growth = growth_of_sum(survey, &sort->stacks);
        if (growth.rule) {
            add_part(&rest, &growth);
            FOR_EACH(stack, sort->stacks)
                PUSH(rest.stacks, *stack);
        }
        free(sort->stacks.items);
    }
    offer(places, survey, rest, groups);
}
