/* From a track's frames to its path. */
#include "causes/places.h"

enum { LONGEST_CYCLE = 8 };

/* Returns the length without the last few places, if they repeat those just before them. */
static uint32_t fold(const uint32_t *places, uint32_t length)
{
    for (uint32_t cycle = 1; cycle <= LONGEST_CYCLE && 2 * cycle <= length; cycle++)
        if (places[length - 1] == places[length - 1 - cycle] &&
            !memcmp(places + length - cycle, places + length - 2 * (size_t)cycle,
                    cycle * sizeof *places))
            return length - cycle;
    return length;
}

void places_path(const struct places *places, const struct track *track, struct path *path)
{
    uint32_t length = 0;
    for (uint32_t depth = 0; depth < track->depth && length < PATH_MAX_PLACES; depth++) {
        struct route route = places->routes[track->frames[depth]];
        for (uint32_t i = 0; i < route.count && length < PATH_MAX_PLACES; i++) {
            path->places[length] = places->steps.items[route.first + i];
            length = fold(path->places, length + 1);
        }
    }
    path->length = length;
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
