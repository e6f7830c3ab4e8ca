/*
 * One leak in a Haskell heap is several sorts of closure: a thunk, its function and a boxed number,
 * or a record, the map that holds it and its strings. The user's code heads a finding before the
 * user's constructors do, and those before a library's. The rest join what they grow in step with.
 */
#include "causes/closures.h"

#include "symbols/haskell.h"

/* A function closure is a lambda of the user's. A thunk may be from library code that was inlined.
 */
enum rank { RANK_FUNCTION, RANK_THUNK, RANK_CONSTRUCTOR, RANK_LIBRARY, RANK_PRIMITIVE };

struct part {
    struct alloc_stack *stack;
    uint32_t place;
    enum rank rank;
};

static enum haskell_label label_of(const struct places *places, const struct track *track)
{
    struct path path;
    places_path(places, track, &path);
    return (enum haskell_label)place_at(places, &path, path.length - 1)->offset;
}

static struct part part_of(const struct places *places, struct alloc_stack *stack)
{
    const struct path *path = stack->path;
    struct part part = {stack, stack->site};
    /* Without names, the function that a thunk applies is all that ties it to anything. */
    if (!places->all.items[part.place].symbol.function && path->length > 2)
        part.place = path->places[path->length - 2];
    const struct place *place = &places->all.items[part.place];
    if (place->roles & ROLE_PLUMBING)
        part.rank =
            starts_with(place->symbol.function ?: "", "ghc-prim:") ? RANK_PRIMITIVE : RANK_LIBRARY;
    else if (label_of(places, stack->track) == HASKELL_CONSTRUCTOR)
        part.rank = RANK_CONSTRUCTOR;
    else if (label_of(places, stack->track) == HASKELL_THUNK)
        part.rank = RANK_THUNK;
    return part;
}

static int leaders_first(const void *one, const void *other)
{
    const struct part *a = one, *b = other;
    return ORDER(a->rank, b->rank) ?: ORDER(b->stack->growth->rate, a->stack->growth->rate);
}

/* Closures a minute, which only the rule for counts gives. */
static double pace_of(const struct alloc_stack *stack)
{
    const struct mass *kept = &stack->outline->kept;
    return kept->bytes > 0 ? stack->growth->rate * kept->blocks / kept->bytes : 0;
}

/* Thunks of two functions are two leaks, however alike they grow. */
static struct candidate *home_of(const struct places *places, const struct part *part,
                                 const candidate_list *found)
{
    FOR_EACH(group, *found)
        if (places->all.items[group->place].function == places->all.items[part->place].function)
            return group;
    FOR_EACH(group, *found)
        if ((part->rank > RANK_THUNK || label_of(places, group->stacks.items[0]->track) !=
                                            label_of(places, part->stack->track)) &&
            in_step(pace_of(group->stacks.items[0]), pace_of(part->stack), 4))
            return group;
    return part->rank >= RANK_LIBRARY && found->count == 1 ? found->items : NULL;
}

void groups_add_closures(const struct places *places, const struct survey *survey,
                         candidate_list *groups)
{
    AUTO_FREE ARRAY(struct part) parts = {0};
    FOR_EACH(stack, survey->stacks)
        if (stack->nature == NATURE_CLOSURES && stack->growth->rule &&
            label_of(places, stack->track) != HASKELL_DEAD_WEAK)
            PUSH(parts, part_of(places, stack));
    SORT(parts, leaders_first);
    AUTO_FREE candidate_list found = {0};
    FOR_EACH(part, parts) {
        struct candidate *group = home_of(places, part, &found);
        bool established = part->stack->growth->rule != RULE_WEAK_COUNTS;
        if (!group && !established && part->rank >= RANK_LIBRARY)
            continue;
        if (!group) {
            PUSH(found, (struct candidate){.place = part->place});
            group = &LAST(found);
        }
        established |= group->growth.rule == RULE_COUNTS;
        PUSH(group->stacks, part->stack);
        growth_add(&group->growth, part->stack->growth);
        group->growth.rule = established ? RULE_COUNTS : RULE_WEAK_COUNTS;
    }
    FOR_EACH(group, found) {
        if (group->growth.rule == RULE_COUNTS)
            PUSH(*groups, *group);
        else
            free(group->stacks.items);
    }
}

double closures_waiting(const struct places *places, const struct survey *survey)
{
    double waiting = 0;
    if (!survey->timeline.spare)
        return 0;
    /* Filters do not apply. */
    FOR_EACH_TRACK(track, survey->process)
        if (track->ageless && track->depth && label_of(places, track) == HASKELL_DEAD_WEAK)
            waiting += track_outline(&survey->timeline, track, NULL, NULL).kept.blocks;
    return waiting;
}
