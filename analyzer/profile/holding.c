#include "profile/holding.h"

#include <math.h>

void holding_reweigh(const struct profile *profile, struct holding *holding, struct mass mass)
{
    struct cohort *cohort =
        track_alive(holding->track, profile_epoch_at(profile, holding->birth_ms), holding->thread);
    mass_add(&cohort->mass, holding->mass, -1);
    mass_add(&cohort->mass, mass, 1);
    /* Rounding must not leave a trace of what has gone. */
    if (cohort->mass.samples < 0.5)
        cohort->mass = (struct mass){0};
    cohort->unsaved = holding->track->unsaved = true;
    holding->mass = mass;
}

void holding_release(const struct profile *profile, struct holding *holding, double bytes,
                     double lifetime_ms)
{
    struct mass dead = holding->mass, left = {0};
    if (bytes < dead.bytes) {
        double share = 1 - bytes / dead.bytes;
        left = (struct mass){dead.bytes - bytes, dead.squares * share * share, dead.blocks,
                             dead.samples};
        dead = (struct mass){bytes, bytes * bytes, 0, 1};
    }
    track_bury(holding->track, (struct cohort){
                                   .birth = (uint16_t)profile_epoch_at(profile, holding->birth_ms),
                                   .death = (uint16_t)profile_last_tick(profile),
                                   .thread = holding->thread,
                                   .lifetime_ms = (float)fmax(lifetime_ms, 0),
                                   .mass = dead,
                               });
    holding_reweigh(profile, holding, left);
}
