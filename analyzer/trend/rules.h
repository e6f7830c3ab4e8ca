/* The two rules behind trend_find. Each judges the time from `start_ms` to the timeline's end. */
#pragma once

#include "trend/growth.h"
#include "trend/history.h"

struct look {
    double start_ms;
    /* A trailing window is one more chance of a false alarm, so it finds only growth that is new.
     */
    bool trailing;
    bool pooled;
};

/* Running totals of the kept blocks by time of birth. */
struct survivors {
    const struct history *history;
    struct mass *before;  /* by tick */
    double trimmed_bytes; /* taken off samples so heavy that they would drown the rest */
};

void survivors_init(struct survivors *survivors, const struct history *history);
void survivors_release(struct survivors *survivors);
struct mass survivors_between(const struct survivors *survivors, double from_ms, double until_ms);

bool age_rule(const struct survivors *survivors, struct look look, struct growth *growth);

/* Finds a steady leak that has come to an end. */
bool age_rule_past(const struct survivors *survivors, struct growth *growth);

bool floor_rule(const struct history *history, struct look look, struct growth *growth);

/* The first few windows are the warm-up. */
enum { FLOOR_WINDOWS = 16, FLOOR_SKIPPED = FLOOR_WINDOWS / 8 };

struct floors {
    int first, top; /* the first window after the warm-up, and the last */
    double low[FLOOR_WINDOWS];
    double start_ms[FLOOR_WINDOWS];
};

struct floors floors_of(const struct history *history, double start_ms, double end_ms);

/*
 * Whether the floor stays at a limit, though survivors pile up at `rate` bytes a minute. It must be
 * level in the second half of the span, and not have risen at about that rate just before: a leak
 * whose stack's other blocks then dwindle would do so.
 */
bool floor_is_capped(const struct history *history, double start_ms, double end_ms, double rate);

/* Roughly the sampling interval of late, in bytes; 0 if every block is sampled. */
double history_noise(const struct history *history, double start_ms);

/*
 * Mappings mostly belong to a runtime, which sizes its heap and compiles its code in steps of
 * megabytes, leak or no leak. Their growth has to be larger, and smoother, to count.
 */
static inline double least_growth(const struct history *history, double window_ms)
{
    return trend_least_bytes(window_ms) * (history->nature == NATURE_PAGES ? 64 : 1);
}

/* Where a window's warm-up ends. One that starts well into the process has none. */
static inline double settled_ms(double start_ms, double end_ms)
{
    return start_ms > end_ms / 8 ? start_ms : start_ms + (end_ms - start_ms) / 8;
}
