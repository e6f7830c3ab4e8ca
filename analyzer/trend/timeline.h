/*
 * One process's time, and the window of it that is judged: its warm-up, pauses, gaps and end. Its
 * ticks are numbered from 0, the last one before the process began.
 */
#pragma once

#include "profile/profile.h"
#include "trend/thresholds.h"

/* What a series is made of, which decides how it is measured. */
enum nature {
    NATURE_BLOCKS,   /* samples of blocks, with ages */
    NATURE_PAGES,    /* the resident pages of mappings */
    NATURE_DUMPS,    /* another profiler's totals at some ticks, without ages */
    NATURE_CLOSURES, /* counts of a runtime's collected heap, without ages */
    NATURE_SPARE,    /* what such a runtime holds free, or knows to be garbage */
    NATURE_CHARGED,  /* the kernel's figure, or a part of it */
};

struct timeline {
    const struct profile *profile;
    uint32_t origin; /* the profile's number for tick 0 */
    uint32_t first;  /* the window runs from this tick to the last */
    uint32_t last;
    double *ms;         /* at each tick: time since the process began, less its pauses */
    double *run_ms;     /* at each tick: time since the run began */
    double *heap;       /* at each tick: its bytes, with any garbage */
    uint32_t closing;   /* frees from this epoch on may be the shutdown; beyond `last` if none */
    uint32_t clearance; /* from this epoch on it frees its heap as a whole; or beyond `last` */
    double teardown_age_ms; /* of a block whose free, while it closes, is teardown */
    double busy_ms; /* when the process all but stopped allocating, if that was near the end */
    uint32_t gap;   /* an epoch that takes much of the window, or 0 */
    bool can_judge; /* the window is long and fine enough */
    bool killed;    /* it ended with no chance to tear down */
    bool imported;  /* another profiler chose its ticks */
    const struct track *spare; /* what its runtime holds free, if it has a collected heap */
    bool *counted;             /* at each tick: whether the tracks without ages were counted */
    bool sparse; /* its collected heap was counted too seldom to tell a leak from garbage */
};

/* The window starts at the tick nearest to `from_ms` of the run. */
void timeline_init(struct timeline *timeline, const struct profile *profile,
                   const struct process *process, uint64_t from_ms);
void timeline_release(struct timeline *timeline);

/* The one place that tells what a track is from what a recording stores. */
enum nature timeline_nature(const struct timeline *timeline, const struct track *track);

static inline bool nature_is_counted(enum nature nature)
{
    return nature == NATURE_DUMPS || nature == NATURE_CLOSURES || nature == NATURE_SPARE;
}

/* The last tick at or before a moment. */
uint32_t timeline_tick(const struct timeline *timeline, double ms);
double timeline_run_ms(const struct timeline *timeline, double ms);
double timeline_own_ms(const struct timeline *timeline, double run_ms); /* of the next tick */

/* Whether the time from a moment on has ticks enough, and no gap. */
bool timeline_is_fine(const struct timeline *timeline, double start_ms);

static inline double timeline_start(const struct timeline *timeline)
{
    return timeline->ms[timeline->first];
}

static inline double timeline_end(const struct timeline *timeline)
{
    return timeline->ms[timeline->last];
}

static inline double timeline_width(const struct timeline *timeline)
{
    return timeline_end(timeline) - timeline_start(timeline);
}

/* Where a window's warm-up ends. One that starts well into the process has none. */
static inline double settled_ms(double start_ms, double end_ms)
{
    return start_ms > end_ms * WARM_UP_SHARE ? start_ms
                                             : start_ms + (end_ms - start_ms) * WARM_UP_SHARE;
}

/* Its own number for one of the profile's ticks or epochs, or the nearest that it has. */
static inline uint32_t timeline_own(const struct timeline *timeline, uint32_t epoch)
{
    uint32_t own = epoch > timeline->origin ? epoch - timeline->origin : 0;
    return own < timeline->last ? own : timeline->last;
}
