/*
 * What the supervisor has failed to do since the last tick. Any thread may note a lapse, from
 * wherever a call fails, and the next tick puts it in the profile, where it bars "no leak".
 */
#pragma once

#include "profile/profile.h"

/* `action` completes "heaptrend could not ", and errno gives the cause. It leaves errno alone. */
void lapses_note(const char *action, ...) __attribute__((format(printf, 1, 2)));

/* Dates them to the profile's latest tick. */
void lapses_move(struct profile *profile);
