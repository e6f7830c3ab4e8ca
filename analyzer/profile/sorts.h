/*
 * The tracks of a collected heap that heaptrend has counted itself. Their innermost frames say what
 * the objects are, and end in a label: a frame that is no code, and whose offset is a sort. Frames
 * that say what holds them may follow, of which the outermost stands for the track's `holder`.
 */
#pragma once

#include "profile/profile.h"

/* The modules of those two frames. Recordings store these, and the values below. */
#define SORT_LABELS "[haskell]"
#define SORT_HOLDERS "[holder]"

enum sort {
    SORT_NONE,
    SORT_CONSTRUCTOR,
    SORT_FUNCTION,
    SORT_THUNK,
    SORT_PARTIAL,
    SORT_PINNED,
    SORT_BYTES,
    SORT_ARRAY,
    SORT_VARIABLE,
    SORT_THREAD,
    SORT_WEAK,
    SORT_COMPACT,
    SORT_OTHER,
    SORT_SPARE, /* no objects, but what the runtime holds free; a pool */
    /* Garbage whose finalizer waits for a major collection, and for the next of any kind. */
    SORT_DEAD_WEAK,
    SORT_YOUNG_DEAD_WEAK,
    SORT_PINNED_UNUSED,
    SORT_STACK,
    SORT_SWEPT, /* reachable, but a library drops them at its next periodic sweep */
    SORT_COUNT,
};

bool sort_is_label(const struct module *module);

/* How many of the track's frames say what its objects are. */
uint32_t sort_depth(const struct profile *profile, const struct track *track);

/* SORT_NONE for any other track. */
enum sort sort_of_track(const struct profile *profile, const struct track *track);

static inline bool sort_awaits_finalizer(enum sort sort)
{
    return sort == SORT_DEAD_WEAK || sort == SORT_YOUNG_DEAD_WEAK;
}

/* Whether the track holds no live objects, and so cannot leak. */
bool sort_is_spare(const struct profile *profile, const struct track *track);

/* How well the frame at this position of the track's says what to mend. It is 0 for a holder's. */
int sort_rank(const struct profile *profile, const struct track *track, uint32_t position);

enum sort_key { BY_HOLDER, BY_SORT };

/* The same for tracks that have one holder, or else for those of one sort and one code. */
uint64_t sort_key(const struct profile *profile, const struct track *track, enum sort_key by);
