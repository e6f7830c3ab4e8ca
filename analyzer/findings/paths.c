/* From a track's frames to its path. */
#include "findings/places.h"

/* Finds recursion without a branch for each length of cycle. Lane i stands for cycles of i + 1. */
typedef uint8_t lanes __attribute__((vector_size(8)));

struct echoes {
    uint64_t tags; /* the low byte of the place that lies i + 1 back */
    lanes runs;    /* how many places in a row have had the tag of the one a cycle before them */
};

/* Returns the lanes of the cycles that may now have come twice, the shortest in the lowest byte. */
static inline uint64_t echoes_add(struct echoes *echoes, uint32_t place)
{
    lanes tags = (lanes){0} + (uint8_t)place;
    echoes->runs = (echoes->runs + 1) & (lanes)((lanes)echoes->tags == tags);
    echoes->tags = echoes->tags << 8 | (uint8_t)place;
    return (uint64_t)(echoes->runs > (lanes){0, 1, 2, 3, 4, 5, 6, 7});
}

/* Returns the length without the last few places, if they repeat those just before them. */
static size_t fold(const uint32_t *places, size_t length, uint64_t cycles)
{
    for (cycles &= UINT64_C(0x0101010101010101); cycles; cycles &= cycles - 1) {
        size_t cycle = (size_t)__builtin_ctzll(cycles) / 8 + 1, at = length - cycle;
        while (at >= cycle && at < length && places[at] == places[at - cycle])
            at++;
        if (at == length)
            return length - cycle;
    }
    return length;
}

enum { BATCH_STEPS = 256 };

/* Opens out frames until there are about a batch of places. Returns how many there are. */
static uint32_t unfold(const struct places *places, const uint32_t **next, const uint32_t *end,
                       uint32_t *steps)
{
    const struct route *routes = places->routes;
    const uint32_t *frame = *next;
    size_t count = 0;
    for (; frame < end && count < BATCH_STEPS; frame++) {
        const struct route *route = &routes[*frame];
        memcpy(steps + count, route, sizeof *route);
        if (__builtin_expect(route->count > COUNT_OF(route->places), false))
            memcpy(steps + count, route_places(places, route), route->count * sizeof *steps);
        count += route->count;
    }
    *next = frame;
    return (uint32_t)count;
}

void places_path(const struct places *places, const struct track *track, struct path *path)
{
    struct echoes by_length[PATH_MAX_PLACES + 1], echoes = {0};
    uint32_t steps[BATCH_STEPS + PROFILE_MAX_INLINED];
    size_t length = 0;
    for (const uint32_t *frame = track->frames, *end = frame + track->depth;
         frame < end && length < PATH_MAX_PLACES;) {
        const uint32_t *step = steps, *last = steps + unfold(places, &frame, end, steps);
        for (; step < last && length < PATH_MAX_PLACES; step++) {
            path->places[length++] = *step;
            uint64_t cycles = echoes_add(&echoes, *step);
            by_length[length] = echoes;
            if (__builtin_expect(cycles != 0, false))
                echoes = by_length[length = fold(path->places, length, cycles)];
        }
    }
    path->length = (uint32_t)length;
}

const struct path *paths_add(struct paths *paths, const struct places *places,
                             const struct track *track)
{
    enum { PAGE_WORDS = 16 << 10 };
    if (!paths->pages.count ||
        (PAGE_WORDS - paths->used) * sizeof(uint32_t) < sizeof(struct path)) {
        PUSH(paths->pages, xmalloc(PAGE_WORDS * sizeof(uint32_t)));
        paths->used = 0;
    }
    struct path *path = (struct path *)(LAST(paths->pages) + paths->used);
    places_path(places, track, path);
    paths->used += 1 + path->length;
    return path;
}

void paths_release(struct paths *paths)
{
    FOR_EACH(page, paths->pages)
        free(*page);
    free(paths->pages.items);
}
