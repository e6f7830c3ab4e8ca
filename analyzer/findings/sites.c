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
    struct path path;
    for (const struct member *member = members; member < members + count; member++) {
        places_path(places, member->track, &path);
        bool user_within = false, library_between = false;
        for (uint32_t i = 0; i < path.length; i++) {
            uint32_t roles = place_at(places, &path, i)->roles;
            if (roles & ROLE_PLUMBING)
                continue;
            loops[path.places[i]] |= library_between && !(roles & ROLE_SYSTEM);
            library_between = user_within && (roles & ROLE_SYSTEM);
            user_within |= !(roles & ROLE_SYSTEM);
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
        if (place_at(places, path, i)->roles & ROLE_INTERPRETER)
            return inner;
    return user;
}

/* A member, and the next few frames outside its site that could stand for it. */
struct climber {
    struct member *member;
    uint32_t callers[MAX_HOPS], positions[MAX_HOPS];
};

static int by_site_and_callers(const void *one, const void *other)
{
    const struct climber *a = one, *b = other;
    return ORDER(a->member->site, b->member->site)
               ?: memcmp(a->callers, b->callers, sizeof a->callers);
}

static struct climber look_up(const struct places *places, struct member *member)
{
    struct climber climber = {.member = member};
    struct path path;
    places_path(places, member->track, &path);
    const struct place *site = place_at(places, &path, member->position);
    /* From the user's code the site never moves into a library, nor past a script's interpreter. */
    uint32_t barred = ROLE_INTERPRETER | (site->roles & ROLE_SYSTEM ? 0 : ROLE_SYSTEM);
    uint32_t position =
        site->roles & (ROLE_ENTRY | ROLE_INTERPRETER) ? path.length : member->position;
    for (size_t hop = 0; hop < MAX_HOPS; hop++) {
        do
            position = path_skip(places, &path, position + 1, ROLE_PLUMBING);
        while (position < path.length &&
               place_at(places, &path, position)->function == site->function);
        if (position < path.length && (place_at(places, &path, position)->roles & barred))
            position = path.length;
        climber.callers[hop] = position < path.length ? path.places[position] : NO_PLACE;
        climber.positions[hop] = position;
        if (position < path.length && (place_at(places, &path, position)->roles & ROLE_ENTRY))
            position = path.length;
    }
    return climber;
}

struct caller {
    double bytes, blocks, samples;
    double rounded_samples;
    double growing_blocks, kept_blocks; /* of its members that grow: allocated, and kept */
};

enum reason { NO_REASON, BY_FATE, BY_SIZE };

static enum reason why_wrapper(const struct caller *callers, size_t count)
{
    double least_size = INFINITY, most_size = 0, growing = 0, kept = 0;
    for (const struct caller *caller = callers; caller < callers + count; caller++) {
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
    for (const struct caller *caller = callers; caller < callers + count && growing > 0; caller++)
        if (caller->growing_blocks <= 0 && caller->samples * kept / growing >= 5)
            clean += caller->blocks;
    return growing > 0 && clean >= growing / 4 ? BY_FATE : NO_REASON;
}

/* `climbers` share one site. Returns whether any of them moved. */
static bool climb(const struct places *places, struct climber *climbers, size_t count)
{
    size_t hop = 0;
    while (hop < MAX_HOPS && climbers[0].callers[hop] == climbers[count - 1].callers[hop])
        hop++;
    if (hop == MAX_HOPS)
        return false;
    AUTO_FREE ARRAY(struct caller) callers = {0};
    for (size_t i = 0; i < count; i++) {
        if (!i || climbers[i].callers[hop] != climbers[i - 1].callers[hop])
            PUSH(callers, (struct caller){0});
        const struct outline *outline = &climbers[i].member->outline;
        LAST(callers).bytes += outline->bytes;
        LAST(callers).blocks += outline->blocks;
        LAST(callers).samples += outline->samples;
        LAST(callers).rounded_samples += outline->blocks_rounded ? outline->samples : 0;
        if (member_grows(climbers[i].member)) {
            LAST(callers).growing_blocks += outline->blocks;
            LAST(callers).kept_blocks += outline->recent.blocks;
        }
    }
    enum reason reason = why_wrapper(callers.items, callers.count);
    bool moved = false;
    for (struct climber *climber = climbers; reason && climber < climbers + count; climber++) {
        /* Sizes only show that the frames up to the fork pass a size on. A fate says less. */
        uint32_t caller = climber->callers[hop];
        if (caller == NO_PLACE ||
            ((places->all.items[caller].roles & ROLE_ENTRY) && (reason == BY_FATE || hop > 0)))
            continue;
        climber->member->site = caller;
        climber->member->position = climber->positions[hop];
        moved = true;
    }
    return moved;
}

void sites_assign(const struct places *places, struct member *members, uint32_t count)
{
    AUTO_FREE bool *loops = find_loops(places, members, count);
    AUTO_FREE ARRAY(struct climber) climbers = {0};
    struct path path;
    for (struct member *member = members; member < members + count; member++) {
        places_path(places, member->track, &path);
        member->position = first_position(places, &path, loops);
        member->site = path.length ? path.places[member->position] : NO_PLACE;
        /* Whoever fills a runtime's last arena maps its next one, so those callers say nothing. */
        if (path.length && !member_is_arena(places, member))
            PUSH(climbers, look_up(places, member));
    }
    /* Only the sites that members have just moved to need another look. */
    AUTO_FREE bool *fresh = xcalloc(places->all.count, sizeof *fresh);
    AUTO_FREE uint32_t *before = xcalloc(count, sizeof *before);
    memset(fresh, true, places->all.count * sizeof *fresh);
    bool moved = true;
    for (int round = 0; round < MAX_ROUNDS && moved; round++) {
        moved = false;
        SORT(climbers, by_site_and_callers);
        for (uint32_t i = 0; i < climbers.count; i++)
            before[i] = climbers.items[i].member->site;
        for (uint32_t first = 0, end; first < climbers.count; first = end) {
            for (end = first + 1; end < climbers.count && before[end] == before[first];)
                end++;
            if (fresh[before[first]])
                moved |= climb(places, climbers.items + first, end - first);
        }
        memset(fresh, false, places->all.count * sizeof *fresh);
        for (uint32_t i = 0; i < climbers.count; i++) {
            struct member *member = climbers.items[i].member;
            if (member->site != before[i]) {
                fresh[member->site] = true;
                climbers.items[i] = look_up(places, member);
            }
        }
    }
}
