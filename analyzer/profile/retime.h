/* Changes to a profile's grid of ticks. Each may free tracks and processes, and renumbers epochs.
 */
#pragma once

#include "profile/profile.h"

/* Whether the profile has outgrown its bounds. */
bool profile_needs_coarsening(const struct profile *profile);

/*
 * Drops ticks, the more the older they are, and then the detail of the smallest tracks if that is
 * not enough. A running process and a track with live blocks always remain.
 */
void profile_coarsen(struct profile *profile);

/* Makes the profile what it was at this tick. */
void profile_cut(struct profile *profile, uint32_t last_tick);

/* Sorts and merges each track's cohorts. */
void profile_tidy(struct profile *profile);

/* For a profile without a wall clock: changes its scale, and with that every time in it. */
void profile_rescale(struct profile *profile, double units_per_ms);
