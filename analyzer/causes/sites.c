/*
 * Chooses the frame that stands for a stack. Names rule out the obvious plumbing. Beyond those, a
 * frame is a wrapper if its callers decide what matters: the size of the blocks, or their fate.
 */
#include "causes/sites.h"

#include <math.h>

#include "base/buckets.h"
#include "base/progress.h"
#include "causes/keepers.h"
#include "profile/kept.h"

enum {
    MAX_ROUNDS = 6,
    /* How many frames may lie between a wrapper and the callers that differ. */
    MAX_HOPS = 4,
};

/* Marks the user's frames that enter an event loop: a library which calls the user back. */
static void mark_loops(const struct places *places, const struct path *path, uint32_t user,
                       bool *loops)
{
    bool in_library = false;
    for (uint32_t at = user; at < path->length; at++) {
        uint32_t roles = place_at(places, path, at)->roles & (ROLE_PLUMBING | ROLE_SYSTEM);
        if (in_library & !roles)
            loops[path->places[at]] = true;
        in_library = (roles == ROLE_SYSTEM) | (in_library & (roles != 0));
    }
}

/* The position of the user's innermost frame, or the path's length. */
static uint32_t users_position(const struct places *places, const struct path *path)
{
    uint32_t first =
        places->any_own ? path_skip(places, path, 0, ROLE_PLUMBING | ROLE_SYSTEM) : path->length;
    for (uint32_t at = first; at < path->length;
         at = path_skip(places, path, at + 1, ROLE_PLUMBING | ROLE_SYSTEM)) {
        const struct place *place = place_at(places, path, at);
        if (place->symbol.file)
            return place->roles & ROLE_SCRIPT ? at : first;
    }
    return first;
}

static uint32_t first_position(const struct places *places, const struct path *path, uint32_t user)
{
    uint32_t inner = path_skip(places, path, 0, ROLE_PLUMBING);
    /* Even plumbing is a better answer than _start. */
    if (inner == path->length || (place_at(places, path, inner)->roles & ROLE_START))
        return 0;
    if (user == path->length || (place_at(places, path, user)->roles & ROLE_START))
        return inner;
    for (uint32_t i = inner; i < user; i++)
        if (place_at(places, path, i)->roles & ROLE_INTERPRETER)
            return inner;
    return user;
}

/* A library's pool, which would otherwise be plumbing; or else the code that asked for the chunk.
 */
static uint32_t pool_position(const struct places *places, const struct path *path)
{
    uint32_t inner = first_position(places, path, path->length);
    for (uint32_t at = inner; at--;)
        if (place_at(places, path, at)->roles & ROLE_POOL)
            return at;
    return inner;
}

/* The traffic of all the stacks that have one caller. */
struct business {
    double blocks, samples;
    /* Of the busiest stack's route only, since a mix of routes is a mix of sizes in any case. */
    struct sizes {
        double bytes, blocks, samples, rounded_samples;
    } usual;
    double growing_blocks, kept_blocks; /* of the stacks that grow: allocated, and kept */
    const struct alloc_stack *heaviest; /* of those, or NULL */
};

/* The next few frames outside a stack's site that could stand for it. */
struct climber {
    uint32_t callers[MAX_HOPS];
    uint8_t positions[MAX_HOPS];
    uint32_t route; /* a hash of the places between its site and the allocator */
    float samples;
};

struct ascent {
    const struct places *places;
    struct alloc_stack *stacks;
    struct climber *climbers; /* by stack */
    uint32_t *sites;          /* by stack; NO_PLACE for one that does not climb */
    struct buckets by_site;
    bool *fresh;     /* by place: stacks have just come to it */
    uint8_t *moves;  /* by stack: the hop that it takes in this round, plus one */
    uint32_t *slots; /* by place, with one more for NO_PLACE; all zero between uses */
    ARRAY(struct business) callers;
};

static void arrive(struct ascent *ascent, uint32_t number)
{
    const struct places *places = ascent->places;
    const struct alloc_stack *stack = &ascent->stacks[number];
    const struct path *path = stack->path;
    struct climber climber = {.samples = stack->traffic.samples};
    for (uint32_t at = 0; at < stack->position; at++)
        climber.route = climber.route * 1000003 + path->places[at] + 1;
    const struct place *site = place_at(places, path, stack->position);
    /* From the user's code the site never moves into a library, nor past a script's interpreter. */
    uint32_t barred = ROLE_INTERPRETER | (site->roles & ROLE_SYSTEM ? 0 : ROLE_SYSTEM);
    uint32_t position =
        site->roles & (ROLE_ENTRY | ROLE_INTERPRETER) ? path->length : stack->position;
    for (size_t hop = 0; hop < MAX_HOPS; hop++) {
        do
            position = path_skip(places, path, position + 1, ROLE_PLUMBING);
        while (position < path->length &&
               place_at(places, path, position)->function == site->function);
        if (position < path->length && (place_at(places, path, position)->roles & barred))
            position = path->length;
        climber.callers[hop] = position < path->length ? path->places[position] : NO_PLACE;
        climber.positions[hop] = (uint8_t)position;
        if (position < path->length && (place_at(places, path, position)->roles & ROLE_ENTRY))
            position = path->length;
    }
    ascent->climbers[number] = climber;
    ascent->sites[number] = stack->site;
    ascent->fresh[stack->site] = true;
}

static void business_add(struct business *sum, const struct alloc_stack *stack, bool is_usual)
{
    const struct traffic *traffic = &stack->traffic;
    sum->blocks += traffic->blocks;
    sum->samples += traffic->samples;
    if (is_usual) {
        sum->usual.bytes += traffic->bytes;
        sum->usual.blocks += traffic->blocks;
        sum->usual.samples += traffic->samples;
        sum->usual.rounded_samples += traffic->blocks_rounded ? traffic->samples : 0;
    }
    if (stack_grows(stack)) {
        sum->growing_blocks += traffic->blocks;
        sum->kept_blocks += stack->outline->recent.blocks;
        if (!sum->heaviest || stack_weight(stack) > stack_weight(sum->heaviest))
            sum->heaviest = stack;
    }
}

enum tell { NO_WRAPPER, BY_FATE, BY_SIZE };

static enum tell why_wrapper(const struct business *callers, size_t count)
{
    double least_size = INFINITY, most_size = 0, growing = 0, kept = 0;
    for (const struct business *caller = callers; caller < callers + count; caller++) {
        const struct sizes *sizes = &caller->usual;
        if (sizes->blocks > 0) {
            /* A difference must be more than the rounding of a few samples can make. */
            double slack = sqrt(sizes->rounded_samples);
            least_size = fmin(least_size, sizes->bytes / fmax(sizes->blocks - slack,
                                                              fmin(sizes->samples, sizes->blocks)));
            most_size = fmax(most_size, sizes->bytes / (sizes->blocks + slack));
        }
        growing += caller->growing_blocks;
        kept += caller->kept_blocks;
    }
    if (most_size >= 1.3 * least_size)
        return BY_SIZE;
    const struct alloc_stack *held = NULL;
    for (const struct business *caller = callers; caller < callers + count; caller++) {
        if (!caller->heaviest || !caller->heaviest->has_typed_keeper)
            continue;
        if (held && keepers_differ(held, caller->heaviest))
            return BY_FATE;
        held = caller->heaviest;
    }
    /* A caller is clean if it would have left several survivors, were it like those that grow. */
    double clean = 0;
    for (const struct business *caller = callers; caller < callers + count && growing > 0; caller++)
        if (caller->growing_blocks <= 0 && caller->samples * kept / growing >= 5)
            clean += caller->blocks;
    return growing > 0 && clean >= growing / 4 ? BY_FATE : NO_WRAPPER;
}

/* The first hop at which the callers differ, of these stacks in the order by site; or MAX_HOPS. */
static size_t first_fork(const struct ascent *ascent, uint32_t first, uint32_t end)
{
    const struct climber *lead = &ascent->climbers[ascent->by_site.order[first]];
    size_t fork = MAX_HOPS;
    for (uint32_t at = first; at < end; at++) {
        const struct climber *climber = &ascent->climbers[ascent->by_site.order[at]];
        for (size_t hop = 0; hop < fork; hop++)
            fork = climber->callers[hop] == lead->callers[hop] ? fork : hop;
    }
    return fork;
}

static enum tell judge_fork(struct ascent *ascent, uint32_t first, uint32_t end, size_t hop)
{
    const uint32_t *order = ascent->by_site.order;
    const struct climber *busiest = &ascent->climbers[order[first]];
    for (uint32_t at = first; at < end; at++)
        busiest = ascent->climbers[order[at]].samples > busiest->samples
                      ? &ascent->climbers[order[at]]
                      : busiest;
    ascent->callers.count = 0;
    for (uint32_t at = first; at < end; at++) {
        uint32_t *slot = &ascent->slots[ascent->climbers[order[at]].callers[hop] + 1];
        *slot = *slot ?: ascent->callers.count + 1;
        EXTEND(ascent->callers, *slot);
        business_add(&ascent->callers.items[*slot - 1], &ascent->stacks[order[at]],
                     ascent->climbers[order[at]].route == busiest->route);
    }
    for (uint32_t at = first; at < end; at++)
        ascent->slots[ascent->climbers[order[at]].callers[hop] + 1] = 0;
    return why_wrapper(ascent->callers.items, ascent->callers.count);
}

/* Has the stacks of one site move to their callers, if it is a wrapper. */
static void climb(struct ascent *ascent, uint32_t site)
{
    uint32_t first = ascent->by_site.starts[site], end = ascent->by_site.starts[site + 1];
    size_t hop = first_fork(ascent, first, end);
    enum tell reason = hop < MAX_HOPS ? judge_fork(ascent, first, end, hop) : NO_WRAPPER;
    for (uint32_t at = first; reason && at < end; at++) {
        uint32_t number = ascent->by_site.order[at];
        const struct climber *climber = &ascent->climbers[number];
        /* Sizes only show that the frames up to the fork pass a size on. A fate says less. */
        uint32_t caller = climber->callers[hop];
        if (caller == NO_PLACE || ((ascent->places->all.items[caller].roles & ROLE_ENTRY) &&
                                   (reason == BY_FATE || hop > 0)))
            continue;
        ascent->moves[number] = (uint8_t)(hop + 1);
    }
}

/*  Returns whether any moved. */
static bool move_on(struct ascent *ascent, uint32_t count)
{
    bool any = false;
    for (uint32_t number = 0; number < count; number++) {
        if (!ascent->moves[number])
            continue;
        ascent->stacks[number].site = ascent->climbers[number].callers[ascent->moves[number] - 1];
        ascent->stacks[number].position =
            ascent->climbers[number].positions[ascent->moves[number] - 1];
        ascent->moves[number] = 0;
        arrive(ascent, number);
        any = true;
    }
    return any;
}

static void start_at(struct ascent *ascent, uint32_t number, uint32_t position)
{
    struct alloc_stack *stack = &ascent->stacks[number];
    bool refills_pool = kept_refills_pool(stack->track);
    position = refills_pool ? pool_position(ascent->places, stack->path) : position;
    stack->position = (uint8_t)position;
    stack->site = stack->path->length ? stack->path->places[position] : NO_PLACE;
    ascent->sites[number] = NO_PLACE;
    /* Whoever fills a pool or a runtime's arena gets its next, so those callers say nothing. */
    if (stack->path->length && !refills_pool && !stack_is_arena(ascent->places, stack))
        arrive(ascent, number);
}

static void start(struct ascent *ascent, struct paths *paths, uint32_t count)
{
    const struct places *places = ascent->places;
    struct alloc_stack *stacks = ascent->stacks;
    AUTO_FREE bool *loops = xcalloc(places->all.count, sizeof *loops);
    for (uint32_t i = 0; i < count; i++) {
        progress_at(i);
        const struct path *path = stacks[i].path = paths_add(paths, places, stacks[i].track);
        uint32_t user = users_position(places, path);
        mark_loops(places, path, user, loops);
        start_at(ascent, i, first_position(places, path, user));
    }
    /* What an event loop allocates is the library's. */
    for (uint32_t i = 0; i < count; i++)
        if (stacks[i].site != NO_PLACE && loops[stacks[i].site])
            start_at(ascent, i, first_position(places, stacks[i].path, stacks[i].path->length));
}

void sites_assign(const struct places *places, struct paths *paths, struct alloc_stack *stacks,
                  uint32_t count)
{
    AUTO_FREE bool *fresh = xcalloc(places->all.count, sizeof *fresh);
    AUTO_FREE struct climber *climbers = xmalloc(count * sizeof *climbers);
    AUTO_FREE uint32_t *sites = xmalloc(count * sizeof *sites);
    AUTO_FREE uint32_t *slots = xcalloc(places->all.count + 1, sizeof *slots);
    AUTO_FREE uint8_t *moves = xcalloc(count, sizeof *moves);
    struct ascent ascent = {places, stacks, climbers, sites, {0}, fresh, moves, slots, {0}};
    progress_step("choosing sites", count);
    start(&ascent, paths, count);
    progress_step("looking past wrappers", MAX_ROUNDS);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        progress_at((uint64_t)round);
        ascent.by_site = buckets_of(sites, count, places->all.count);
        /* Only the sites that stacks have just come to need judging again. */
        for (uint32_t site = 0; site < places->all.count; site++) {
            if (fresh[site] && ascent.by_site.starts[site] < ascent.by_site.starts[site + 1])
                climb(&ascent, site);
            fresh[site] = false;
        }
        buckets_release(&ascent.by_site);
        if (!move_on(&ascent, count))
            break;
    }
    free(ascent.callers.items);
}
