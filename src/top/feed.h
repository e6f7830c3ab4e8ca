/* Reads the run again whenever it has changed, one task at a time, and saves snapshots of it. */
#pragma once

#include "files/origin.h"

struct top;

/* NULL is everything. */
struct scope {
    char *process, *thread;
};

struct feed {
    struct origin origin; /* the task's, while `busy` */
    struct scope shown, wanted;
    bool rescope;        /* `wanted` is yet to be read */
    char *snapshot_path; /* yet to be written, or NULL */
    bool busy, frozen;
    bool missed;           /* a change was read and not shown, because the view was frozen */
    bool is_process, gone; /* copied from the origin, for drawing */
    uint64_t due_ms, changed_ms;
};

void feed_init(struct feed *feed, const struct settings *settings);

/* Starts a task if one is due. Returns the milliseconds until one may be, or -1. */
int feed_step(struct top *top);

void feed_choose(struct feed *feed, const char *process, const char *thread);

/* "live", "paused", "frozen", "ended", or nothing for a file that stands still. */
const char *feed_state(const struct feed *feed, const struct analysis *analysis);

uint64_t feed_now_ms(void);
