/* The usual ways to look for growth, on the same samples: for comparison only. */
#pragma once

#include "profile/profile.h"

struct estimate {
    bool flagged;
    double rate, low, high; /* bytes per run */
};

enum { BASELINE_LEAST_SQUARES, BASELINE_DIFFERENCE, BASELINE_COUNT };

/*
 * A line through 60 snapshots of the track's live bytes, and the difference between those at a
 * quarter of the run and at its end. Each flags growth of at least `least_bytes` that passes a
 * one-sided 5% test, shared among `stacks`.
 */
void baselines_of(const struct profile *profile, const struct track *track, double stacks,
                  double least_bytes, struct estimate estimates[BASELINE_COUNT]);
