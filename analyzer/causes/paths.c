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

struct path *path_new(const struct places *places, const struct track *track)
{
    struct path path;
    places_path(places, track, &path);
    size_t size = offsetof(struct path, places) + path.length * sizeof *path.places;
    return memcpy(xmalloc(size), &path, size);
}
