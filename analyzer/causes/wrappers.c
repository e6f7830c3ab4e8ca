#include "causes/wrappers.h"

#include <math.h>

#include "base/progress.h"
#include "causes/candidates.h"
#include "causes/keepers.h"

enum {
    MAX_ROUNDS = 6,
    /* How many frames may lie between a wrapper and the callers that differ. */
    MAX_HOPS = 4,
};

/* The traffic of all of a site's stacks that have one caller. */
struct caller {
    double blocks, samples;
    /* Of those that reach the allocator as the busiest does, since other ways have other sizes. */
    struct mass usual;
    double rounded_samples;
    double growing_blocks, kept_blocks; /* of the stacks that grow: allocated, and kept */
    const struct alloc_stack *heaviest; /* of those, or NULL */
};

typedef ARRAY(struct caller) caller_list;

/* The position of a frame outside the site that could stand for it, or the path's length. */
static uint32_t caller_at(const struct places *places, const struct alloc_stack *stack, size_t hops)
{
    const struct path *path = stack->path;
    const struct place *site = place_at(places, path, stack->position);
    /* From the user's code the site never moves into a library, nor past a script's interpreter. */
    uint32_t barred = ROLE_INTERPRETER | (site->roles & ROLE_SYSTEM ? 0 : ROLE_SYSTEM);
    uint32_t at = stack->position;
    while (hops--) {
        if (place_at(places, path, at)->roles & (ROLE_ENTRY | ROLE_INTERPRETER))
            return path->length;
        do
            at = path_skip(places, path, at + 1, ROLE_PLUMBING);
        while (at < path->length && place_at(places, path, at)->function == site->function);
        if (at == path->length || (place_at(places, path, at)->roles & barred))
            return path->length;
    }
    return at;
}

static uint32_t caller_of(const struct places *places, const struct alloc_stack *stack, size_t hops)
{
    uint32_t at = caller_at(places, stack, hops);
    return at < stack->path->length ? stack->path->places[at] : NO_PLACE;
}

static caller_list sum_by_caller(const struct places *places, const stack_list *stacks, size_t hops)
{
    const struct alloc_stack *busiest = stacks->items[0];
    FOR_EACH(stack, *stacks)
        busiest = (*stack)->traffic.samples > busiest->traffic.samples ? *stack : busiest;
    AUTO_INTERN struct intern numbers = {0};
    caller_list callers = {0};
    FOR_EACH(each, *stacks) {
        const struct alloc_stack *stack = *each;
        const struct traffic *traffic = &stack->traffic;
        uint32_t place = caller_of(places, stack, hops);
        uint32_t number = intern_number(&numbers, &place, sizeof place);
        while (number >= callers.count)
            PUSH(callers, (struct caller){0});
        struct caller *sum = &callers.items[number];
        sum->blocks += traffic->blocks;
        sum->samples += traffic->samples;
        if (stack->position == busiest->position &&
            !memcmp(stack->path->places, busiest->path->places, stack->position * sizeof place)) {
            mass_add(&sum->usual,
                     (struct mass){traffic->bytes, 0, traffic->blocks, traffic->samples}, 1);
            sum->rounded_samples += traffic->blocks_rounded ? traffic->samples : 0;
        }
        if (!stack_grows(stack))
            continue;
        sum->growing_blocks += traffic->blocks;
        sum->kept_blocks += stack->outline.recent.blocks;
        if (!sum->heaviest || stack_weight(stack) > stack_weight(sum->heaviest))
            sum->heaviest = stack;
    }
    return callers;
}

/* A difference must be more than the rounding of a few samples can make. */
static bool differ_in_size(const caller_list *callers)
{
    double least = INFINITY, most = 0;
    FOR_EACH(caller, *callers) {
        struct mass usual = caller->usual;
        double slack = sqrt(caller->rounded_samples);
        if (usual.blocks <= 0)
            continue;
        least = fmin(least,
                     usual.bytes / fmax(usual.blocks - slack, fmin(usual.samples, usual.blocks)));
        most = fmax(most, usual.bytes / (usual.blocks + slack));
    }
    return most >= WRAPPER_SIZE_RATIO * least;
}

/* Their blocks have different keepers, or some callers free theirs while others do not. */
static bool differ_in_fate(const caller_list *callers)
{
    const struct alloc_stack *held = NULL;
    double growing = 0, kept = 0, clean = 0;
    FOR_EACH(caller, *callers) {
        if (held && caller->heaviest && keepers_differ(held, caller->heaviest))
            return true;
        held = caller->heaviest && caller->heaviest->has_typed_keeper ? caller->heaviest : held;
        growing += caller->growing_blocks;
        kept += caller->kept_blocks;
    }
    /* A caller is clean if it would have left several survivors, were it like those that grow. */
    FOR_EACH(caller, *callers)
        if (caller->growing_blocks <= 0 && caller->samples * kept >= 5 * growing)
            clean += caller->blocks;
    return growing > 0 && clean >= growing / 4;
}

/* Takes the stacks of one site, and returns whether it moved any. */
static bool skip_one(const struct places *places, const stack_list *stacks)
{
    size_t hops = MAX_HOPS + 1;
    for (size_t hop = MAX_HOPS; hop && stacks->count > 1; hop--) {
        uint32_t first = caller_of(places, stacks->items[0], hop);
        for (uint32_t i = 1; i < stacks->count && hops > hop; i++)
            hops = caller_of(places, stacks->items[i], hop) == first ? hops : hop;
    }
    if (hops > MAX_HOPS)
        return false;
    AUTO_FREE caller_list callers = sum_by_caller(places, stacks, hops);
    bool by_size = differ_in_size(&callers), moved = false;
    if (!by_size && !differ_in_fate(&callers))
        return false;
    FOR_EACH(stack, *stacks) {
        uint32_t place = caller_of(places, *stack, hops);
        /* main is a poor site, and is taken only if it passes the size itself. */
        if (place == NO_PLACE || (place_is(places, place, ROLE_ENTRY) && (!by_size || hops > 1)))
            continue;
        (*stack)->position = (uint8_t)caller_at(places, *stack, hops);
        (*stack)->site = place;
        moved = true;
    }
    return moved;
}

void wrappers_skip(const struct places *places, stack_list *stacks)
{
    progress_step("looking past wrappers", MAX_ROUNDS);
    bool moved = true;
    for (uint32_t round = 0; round < MAX_ROUNDS && moved; round++) {
        progress_at(round);
        AUTO_INTERN struct intern numbers = {0};
        AUTO_CANDIDATES candidate_list sites = {0};
        FOR_EACH(stack, *stacks)
            candidates_enter(&sites, 0, &numbers, (*stack)->site, (*stack)->site, *stack);
        moved = false;
        FOR_EACH(site, sites)
            moved |= skip_one(places, &site->stacks);
    }
}
