/* One process's time. Its ticks are numbered from 0, the last one before the process began. */
#pragma once

#include "profile/profile.h"

struct timeline {
    uint32_t origin; /* the profile's number for tick 0 */
    uint32_t first;  /* the window under judgement runs from this tick to the last */
    uint32_t last;
    double *ms;         /* at each tick: time since the process began, less its pauses */
    double *run_ms;     /* at each tick: time since the run began */
    uint32_t closing;   /* frees from this epoch on may be the shutdown; beyond `last` if it runs */
    uint32_t clearance; /* from this epoch on it frees its heap as a whole; or beyond `last` */
    double teardown_age_ms;    /* of a block whose free, while it closes, is teardown */
    const struct track *spare; /* what a runtime whose heap is counted holds free, or NULL */
    bool imported;             /* another profiler chose its ticks */
    bool *counted;             /* at each tick: whether the tracks without ages were counted */
    double busy_ms; /* when the process all but stopped allocating, if that was near the end */
    /* For each equal slice of the time, and one more: the last tick before it. */
    uint16_t *slices;
    uint32_t slice_count;
    double slices_per_ms;
};

/* The window starts at the tick nearest to `from_ms` of the run. */
void timeline_init(struct timeline *timeline, const struct profile *profile,
                   const struct process *process, uint64_t from_ms);
void timeline_release(struct timeline *timeline);

/* The last tick at or before a moment. */
uint32_t timeline_tick(const struct timeline *timeline, double ms);
double timeline_run_ms(const struct timeline *timeline, double ms);

static inline double timeline_start(const struct timeline *timeline)
{
    return timeline->ms[timeline->first];
}

static inline double timeline_end(const struct timeline *timeline)
{
    return timeline->ms[timeline->last];
}

/* Its own number for one of the profile's ticks or epochs, or the nearest that it has. */
static inline uint32_t timeline_own(const struct timeline *timeline, uint32_t epoch)
{
    uint32_t own = epoch > timeline->origin ? epoch - timeline->origin : 0;
    return own < timeline->last ? own : timeline->last;
}
