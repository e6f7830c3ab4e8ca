/* What the least bytes that a history holds say about it. */
#pragma once

#include "trend/history.h"

/* The time that a rule looks at: from `start_ms` to the timeline's end. */
struct window {
    double start_ms;
    bool trailing; /* it is one more chance of a false alarm, so it finds only growth that is new */
    bool pooled;   /* the stacks were picked for looking like leaks, and so need more samples */
};

/* The first few steps are the warm-up. */
enum { FLOOR_STEPS = 16, FLOOR_SKIPPED = FLOOR_STEPS / 8 };

struct floors {
    int first, top; /* the first step after the warm-up, and the last */
    double low[FLOOR_STEPS];
    double start_ms[FLOOR_STEPS];
};

struct floors floors_of(const struct history *history, double start_ms, double end_ms);

struct growth floor_rule(const struct history *history, struct window window);

/* A large rise that is uneven or slows, but goes on. It needs other evidence to be believed. */
struct growth floor_uneven_rise(const struct history *history);

struct point {
    double ms, bytes;
    double watched_ms; /* on the timeline, where `ms` is the run's and so includes pauses */
};

struct fitted_line {
    double slope, error; /* bytes a millisecond */
    double scatter;      /* bytes, of one point */
};

/* By least squares. */
struct fitted_line line_through(const struct point *points, size_t count);

/* Bytes a minute, fitted to the floors. They are far from independent, so `margin` is rough. */
struct slope {
    double rate, margin;
};

struct slope floor_slope(const struct history *history, double start_ms, double end_ms);

/* How the floor moved after `from_ms` and a warm-up, whether or not that is more than noise. */
struct slope floor_drift(const struct history *history, double from_ms);

/*
 * Whether the floor stays at a limit, though survivors pile up at `rate` bytes a minute. It must be
 * level in the second half of the span, and not have risen at about that rate just before: a leak
 * whose stack's other blocks then dwindle would do so.
 */
bool floor_is_capped(const struct history *history, double start_ms, double end_ms, double rate);

/* Roughly the sampling interval of late, in bytes; 0 if every block is sampled. */
double history_noise(const struct history *history, double start_ms);

static inline double history_least_growth(const struct history *history, double window_ms)
{
    return growth_least_bytes(window_ms) * (history->nature == NATURE_PAGES ? PAGES_MULTIPLE : 1);
}
