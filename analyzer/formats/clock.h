/* A profile without a wall clock is laid out over a fixed span, so each has a scale of its own. */
#pragma once

#include "profile/profile.h"

/* Changes the scale, and with it every time in the profile. */
void clock_rescale(struct profile *profile, double units_per_ms);
