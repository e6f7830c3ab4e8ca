/*
 * Stacks as a reader sees them: inlined frames opened out, each a line of some function, and each
 * known for what sort of code it is.
 */
#pragma once

#include "profile/profile.h"

struct place {
    const struct module *module;
    uint64_t offset;
    struct symbol symbol;
    uint32_t function; /* equal for the places of one function */
    uint32_t roles;
    uint8_t language;
    bool several_calls; /* its line has more than one */
};

/* The places of one frame, innermost first, as a range of `steps`. */
struct route {
    uint32_t first, count;
};

/* Refers to the profile, which must not change meanwhile. */
struct places {
    ARRAY(struct place) all;
    uint32_t function_count;
    bool any_own; /* some place is the user's, as none is in a program that came with the system */
    struct route *routes; /* by frame */
    ARRAY(uint32_t) steps;
};

enum { PATH_MAX_PLACES = 192, NO_PLACE = UINT32_MAX };

/* Innermost first, with recursion folded. */
struct path {
    uint32_t length;
    uint32_t places[PATH_MAX_PLACES];
};

void places_init(struct places *places, const struct profile *profile);
void places_release(struct places *places);
void places_path(const struct places *places, const struct track *track, struct path *path);

/* Allocates a path with only the room that its length needs. The caller frees it. */
struct path *path_new(const struct places *places, const struct track *track);

static inline const struct place *place_at(const struct places *places, const struct path *path,
                                           uint32_t position)
{
    return &places->all.items[path->places[position]];
}

static inline bool place_is(const struct places *places, uint32_t place, uint32_t role)
{
    return place != NO_PLACE && (places->all.items[place].roles & role);
}

/* Names are interned, so this also matches one function across a fleet's builds. */
static inline bool places_share_function(const struct place *one, const struct place *other)
{
    return one->function == other->function ||
           (one->symbol.function && one->symbol.function == other->symbol.function);
}

/* The first position from this one whose place has none of the roles, or the path's length. */
static inline uint32_t path_skip(const struct places *places, const struct path *path,
                                 uint32_t position, uint32_t roles)
{
    while (position < path->length && (place_at(places, path, position)->roles & roles))
        position++;
    return position;
}

/* Names a place across builds, in which lines and offsets move. The caller frees it. */
char *place_key(const struct place *place);
