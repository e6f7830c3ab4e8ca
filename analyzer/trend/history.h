/* Tracks of one process, summed into the dense series that the rules read. */
#pragma once

#include "trend/growth.h"
#include "trend/timeline.h"

/* The alive cohorts and then the dead ones, of the chosen threads. */
#define FOR_EACH_COHORT(cohort, track, threads)                                                    \
    for (uint32_t i_ = 0; i_ < (track)->alive.count + (track)->dead.count; i_++)                   \
        for (const struct cohort *cohort = i_ < (track)->alive.count                               \
                                               ? &(track)->alive.items[i_]                         \
                                               : &(track)->dead.items[i_ - (track)->alive.count];  \
             cohort && (!(threads) || (threads)[cohort->thread]); cohort = NULL)

struct death {
    uint32_t epoch;
    float lifetime_ms;
    struct mass mass;
};

struct moment {
    struct mass kept; /* born in this epoch, and still alive at the end */
    double live;      /* bytes at its closing tick */
    double low, high;
    struct mass allocated;
};

struct history {
    const struct timeline *timeline;
    struct moment *epochs; /* 0 to timeline->last */
    ARRAY(struct death) deaths;
    uint32_t forgotten; /* up to this epoch the series lacks the blocks that died */
    uint32_t end;       /* of a collected heap: the last tick before its teardown */
    enum nature nature;
    double *changes; /* by epoch, in the live bytes of the track being added; else all zero */
};

struct history history_new(const struct timeline *timeline);
void history_release(struct history *history);
#define AUTO_HISTORY __attribute__((cleanup(history_release)))
void history_clear(struct history *history);

/*
 * Adds a track, without its teardown. `threads` picks the process's threads to count, by index;
 * NULL picks all. The sum is not whole until it is closed.
 */
void history_add(struct history *history, const struct track *track, const bool *threads);
void history_close(struct history *history);

/* Fills the history with exact bytes at each tick. */
void history_set_series(struct history *history, const double *bytes);

/* Likewise, with a sum of meters, each times its factor. */
void history_set_meters(struct history *history, const struct process *process,
                        const double factors[METER_COUNT]);

/*
 * At each tick, the bytes that have piled up: the survivors, at no more than the growth's rate
 * outside the span that was measured; or for growth without ages, the least held from then on.
 * The growth's times are on `clock`, one of the timeline's two. The caller frees the result.
 */
double *history_piled(const struct history *history, const struct growth *growth,
                      const double *clock);

/* The middle of a window, as a share of it. */
#define OUTLINE_RECENT_SHARE 0.75

struct bytes_at {
    double live;
    double high; /* the most in the epoch before */
};

/* What a track allocated within the window. */
struct traffic {
    double bytes, blocks;
    float samples;
    bool blocks_rounded; /* at random, by up to one for each sample */
};

/* What became of a track's blocks. It is all zero for one that frees them young. */
struct outline {
    struct mass kept;   /* alive at the end */
    struct mass recent; /* of those, born mid-window; its squares are of whole cohorts */
    double old_freed;   /* bytes that were freed after a long life */
    double old_freed_blocks;
    bool warms_up; /* it kept more from before the middle than from it */
};

/* `traffic` may be NULL. */
struct outline track_outline(const struct timeline *timeline, const struct track *track,
                             const bool *threads, struct traffic *traffic);

/* Adds, by epoch, the change in the live bytes of its blocks that have at least so many bytes. */
void track_add_changes(const struct timeline *timeline, const struct track *track,
                       double least_block, double *changes);

/* What a track held at one of the profile's ticks. Nothing, outside the process's life. */
struct bytes_at track_bytes_at(const struct timeline *timeline, const struct track *track,
                               const bool *threads, uint32_t tick);
