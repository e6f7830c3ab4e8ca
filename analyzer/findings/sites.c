/*
 * Chooses the frame that stands for a stack. Names rule out the obvious plumbing. Beyond those, a
 * frame is a wrapper if its callers decide what matters: the size of the blocks, or their fate.
 */
#include <math.h>

#include "findings/survey.h"

enum {
    MAX_ROUNDS = 6,
    /* How many frames may lie between a wrapper and the callers that differ. */
    MAX_HOPS = 4,
};

/* The user's frames that hand control to a library which calls the user back: its event loop. */
static bool *find_loops(const struct places *places, const struct member *members, uint32_t count)
{
    bool *loops = xcalloc(places->all.count, sizeof *loops);
    for (const struct member *member = members; member < members + count; member++) {
        const struct path *path = member->path;
        bool in_library = false;
        for (uint32_t at = path_skip(places, path, 0, ROLE_PLUMBING | ROLE_SYSTEM);
             at < path->length; at++) {
            uint32_t roles = gist_at(places, path, at).roles & (ROLE_PLUMBING | ROLE_SYSTEM);
            if (in_library && !roles)
                loops[path->places[at]] = true;
            in_library = roles & ROLE_PLUMBING ? in_library : roles;
        }
    }
    return loops;
}

static uint32_t first_position(const struct places *places, const struct path *path,
                               const bool *loops)
{
    uint32_t inner = path_skip(places, path, 0, ROLE_PLUMBING);
    /* _start says nothing, and then even plumbing is a better answer. */
    if (inner == path->length ||
        equals(place_at(places, path, inner)->symbol.function ?: "", "_start"))
        return 0;
    uint32_t user = path_skip(places, path, inner, ROLE_PLUMBING | ROLE_SYSTEM);
    if (user == path->length || loops[path->places[user]] ||
        equals(place_at(places, path, user)->symbol.function ?: "", "_start"))
        return inner;
    for (uint32_t i = inner; i < user; i++)
        if (gist_at(places, path, i).roles & ROLE_INTERPRETER)
            return inner;
    return user;
}

/* The traffic of a member, or of all that have one caller. */
struct traffic {
    double bytes, blocks, samples;
    double rounded_samples;
    double growing_blocks, kept_blocks; /* of the members that grow: allocated, and kept */
};

/* A member, and the next few frames outside its site that could stand for it. */
struct climber {
    uint32_t callers[MAX_HOPS];
    uint8_t positions[MAX_HOPS];
    uint32_t member;
};

typedef ARRAY(struct climber) climber_list;

struct ascent {
    const struct places *places;
    struct member *members;
    climber_list *at_site; /* by place */
    bool *moved;           /* by member: it has left its site in this round */
};

static void arrive(struct ascent *ascent, uint32_t number, const struct path *path)
{
    const struct places *places = ascent->places;
    const struct member *member = &ascent->members[number];
    struct climber climber = {.member = number};
    struct gist site = gist_at(places, path, member->position);
    /* From the user's code the site never moves into a library, nor past a script's interpreter. */
    uint32_t barred = ROLE_INTERPRETER | (site.roles & ROLE_SYSTEM ? 0 : ROLE_SYSTEM);
    uint32_t position =
        site.roles & (ROLE_ENTRY | ROLE_INTERPRETER) ? path->length : member->position;
    for (size_t hop = 0; hop < MAX_HOPS; hop++) {
        do
            position = path_skip(places, path, position + 1, ROLE_PLUMBING);
        while (position < path->length &&
               gist_at(places, path, position).function == site.function);
        if (position < path->length && (gist_at(places, path, position).roles & barred))
            position = path->length;
        climber.callers[hop] = position < path->length ? path->places[position] : NO_PLACE;
        climber.positions[hop] = (uint8_t)position;
        if (position < path->length && (gist_at(places, path, position).roles & ROLE_ENTRY))
            position = path->length;
    }
    PUSH(ascent->at_site[member->site], climber);
}

static void traffic_add(struct traffic *sum, const struct member *member)
{
    const struct outline *outline = &member->outline;
    sum->bytes += outline->bytes;
    sum->blocks += outline->blocks;
    sum->samples += outline->samples;
    sum->rounded_samples += outline->blocks_rounded ? outline->samples : 0;
    if (member_grows(member)) {
        sum->growing_blocks += outline->blocks;
        sum->kept_blocks += outline->recent.blocks;
    }
}

enum reason { NO_REASON, BY_FATE, BY_SIZE };

static enum reason why_wrapper(const struct traffic *callers, size_t count)
{
    double least_size = INFINITY, most_size = 0, growing = 0, kept = 0;
    for (const struct traffic *caller = callers; caller < callers + count; caller++) {
        if (caller->blocks > 0) {
            /* A difference must be more than the rounding of a few samples can make. */
            double slack = sqrt(caller->rounded_samples);
            least_size =
                fmin(least_size, caller->bytes / fmax(caller->blocks - slack,
                                                      fmin(caller->samples, caller->blocks)));
            most_size = fmax(most_size, caller->bytes / (caller->blocks + slack));
        }
        growing += caller->growing_blocks;
        kept += caller->kept_blocks;
    }
    if (most_size >= 1.3 * least_size)
        return BY_SIZE;
    /* A caller is clean if it would have left several survivors, were it like those that grow. */
    double clean = 0;
    for (const struct traffic *caller = callers; caller < callers + count && growing > 0; caller++)
        if (caller->growing_blocks <= 0 && caller->samples * kept / growing >= 5)
            clean += caller->blocks;
    return growing > 0 && clean >= growing / 4 ? BY_FATE : NO_REASON;
}

/* The first hop at which the climbers' callers differ, or MAX_HOPS. */
static size_t first_fork(const climber_list *climbers)
{
    size_t fork = MAX_HOPS;
    FOR_EACH(climber, *climbers)
        for (size_t hop = 0; hop < fork; hop++)
            fork = climber->callers[hop] == climbers->items[0].callers[hop] ? fork : hop;
    return fork;
}

/* `slots` is by place, with one more for NO_PLACE. It is all zero before and after. */
static enum reason judge_fork(const struct ascent *ascent, const climber_list *climbers, size_t hop,
                              uint32_t *slots)
{
    AUTO_FREE ARRAY(struct traffic) callers = {0};
    FOR_EACH(climber, *climbers) {
        if (&LAST(*climbers) - climber >= PREFETCH_AHEAD)
            member_prefetch(&ascent->members[climber[PREFETCH_AHEAD].member]);
        uint32_t *slot = &slots[climber->callers[hop] + 1];
        *slot = *slot ?: callers.count + 1;
        EXTEND(callers, *slot);
        traffic_add(&callers.items[*slot - 1], &ascent->members[climber->member]);
    }
    FOR_EACH(climber, *climbers)
        slots[climber->callers[hop] + 1] = 0;
    return why_wrapper(callers.items, callers.count);
}

/* Moves the members of one site to their callers, if it is a wrapper. */
static void climb(struct ascent *ascent, climber_list *climbers, uint32_t *slots)
{
    size_t hop = first_fork(climbers);
    enum reason reason = hop < MAX_HOPS ? judge_fork(ascent, climbers, hop, slots) : NO_REASON;
    if (!reason)
        return;
    uint32_t staying = 0;
    FOR_EACH(climber, *climbers) {
        /* Sizes only show that the frames up to the fork pass a size on. A fate says less. */
        uint32_t caller = climber->callers[hop];
        if (caller == NO_PLACE || ((ascent->places->gists.items[caller].roles & ROLE_ENTRY) &&
                                   (reason == BY_FATE || hop > 0))) {
            climbers->items[staying++] = *climber;
            continue;
        }
        ascent->members[climber->member].site = caller;
        ascent->members[climber->member].position = climber->positions[hop];
        ascent->moved[climber->member] = true;
    }
    climbers->count = staying;
}

void sites_assign(const struct places *places, struct member *members, uint32_t count)
{
    AUTO_FREE bool *loops = find_loops(places, members, count);
    AUTO_FREE bool *moved = xcalloc(count, sizeof *moved);
    AUTO_FREE bool *fresh = xcalloc(places->all.count, sizeof *fresh);
    AUTO_FREE uint32_t *slots = xcalloc(places->all.count + 1, sizeof *slots);
    AUTO_FREE climber_list *at_site = xcalloc(places->all.count, sizeof *at_site);
    struct ascent ascent = {places, members, at_site, moved};
    for (int round = 0; round < MAX_ROUNDS; round++) {
        for (struct member *member = members; member < members + count; member++) {
            uint32_t number = (uint32_t)(member - members);
            if (count - number > PREFETCH_AHEAD)
                __builtin_prefetch(member[PREFETCH_AHEAD].path);
            if (round && !moved[number])
                continue;
            moved[number] = false;
            const struct path *path = member->path;
            if (!round) {
                member->position = first_position(places, path, loops);
                member->site = path->length ? path->places[member->position] : NO_PLACE;
            }
            /* Whoever fills a runtime's last arena maps its next one, so those callers say nothing.
             */
            if (path->length && (round || !member_is_arena(places, member))) {
                arrive(&ascent, number, path);
                fresh[member->site] = true;
            }
        }
        /* Only the sites that members have just come to need another look. */
        for (uint32_t site = 0; site < places->all.count; site++) {
            if (fresh[site])
                climb(&ascent, &at_site[site], slots);
            fresh[site] = false;
        }
    }
    for (uint32_t site = 0; site < places->all.count; site++)
        free(at_site[site].items);
}
