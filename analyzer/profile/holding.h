/* One sample's part in a track's live cohorts, for whoever is watching that sample. */
#pragma once

#include "profile/profile.h"

struct holding {
    struct track *track;
    uint64_t birth_ms; /* within its epoch, which coarsening may renumber; 0 if before tracking */
    uint16_t thread;
    struct mass mass;
};

/* Sets the mass as if it had been so since birth. Adding is from zero, and withdrawing to zero. */
void holding_reweigh(const struct profile *profile, struct holding *holding, struct mass mass);

/* Some or all of its bytes have died in the latest epoch. */
void holding_release(const struct profile *profile, struct holding *holding, double bytes,
                     double lifetime_ms);
