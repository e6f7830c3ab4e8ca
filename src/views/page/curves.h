/* What the page's charts draw: an analysis's series, thinned to what a screen can show. */
#pragma once

#include "findings/analysis.h"

enum { GRID_MAX_POINTS = 480 };

/* Moments of the window. A point stands for the epochs since the point before it. */
struct grid {
    const struct analysis *analysis;
    uint32_t count;
    uint32_t first_tick, stride;
    double ms[GRID_MAX_POINTS];
    bool with_mappings; /* and thread stacks: they are added to the heap */
};

/* A fleet's sum has no common time, so its grid has no points. */
void grid_init(struct grid *grid, const struct analysis *analysis);

enum curve {
    CURVE_PEAK,     /* the most that was held */
    CURVE_FLOOR,    /* what was held, less the peaks that last under a quarter of the window */
    CURVE_GROWN,    /* for a leak, the blocks that were never freed; for growth, its floor */
    CURVE_RESIDENT, /* the most */
    CURVE_PAUSED,   /* the share of the point's time; all others are bytes */
    CURVE_COUNT,
};

/* NAN where there is no value, as before a process began. */
struct curves {
    double at[CURVE_COUNT][GRID_MAX_POINTS];
    double end; /* of a run: the bytes held at its end, before any teardown */
};

/* It is 0 for a curve without values. */
double curves_highest(const struct curves *curves, enum curve curve);

/* Of one of the analysis's balances, or the sum of all if that is NULL. */
void curves_of_run(struct curves *curves, const struct grid *grid, const struct balance *balance);

/* Has no floor and no resident memory. What an ended process had grown by stays in the sum. */
void curves_of_finding(struct curves *curves, const struct grid *grid, const struct site *site);
