/*
 * Enters what each stack holds at some moments, with no ages: another profiler's dumps, or a count
 * of a collected heap. Such tracks are judged by their floor alone.
 */
#pragma once

#include "profile/profile.h"

struct stock {
    double bytes, blocks; /* held; unsampled */
    double samples;       /* behind `bytes`; 0 if it is exact */
    /* Since the process began; 0 if the source does not say. */
    double allocated_bytes, allocated_blocks;
};

struct census;

/* For the tracks of one kind in one process. */
struct census *census_new(struct profile *profile, struct process *process, enum kind kind);
void census_free(struct census *census);

/* Adds to a stack's stock in the count that is under way. Frames are innermost first. */
struct track *census_count(struct census *census, const uint32_t *frames, uint32_t depth,
                           struct stock stock);

/*
 * Ends the count, at the profile's latest tick, and returns its bytes. A stack that it did not
 * meet holds nothing. Ticks without a count may lie between counts. The caller adds the gauge.
 */
double census_close(struct census *census);
