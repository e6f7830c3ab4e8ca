#include "formats/clock.h"

#include <math.h>

static uint64_t moved(const struct profile *profile, const uint64_t *ticks, uint64_t time_ms)
{
    return ticks[profile_nearest_tick(profile, time_ms)];
}

void clock_rescale(struct profile *profile, double units_per_ms)
{
    double factor = profile->timebase.units_per_ms / units_per_ms;
    AUTO_FREE uint64_t *ticks = xcalloc(profile->ticks.count, sizeof *ticks);
    for (uint32_t i = 1; i < profile->ticks.count; i++)
        ticks[i] = (uint64_t)fmax(fmin((double)profile->ticks.items[i] * factor, 1e15),
                                  (double)ticks[i - 1] + 1);
    FOR_EACH(each, profile->processes) {
        struct process *process = *each;
        process->start_ms = (uint64_t)fmin((double)process->start_ms * factor, 1e15);
        process->end_ms = moved(profile, ticks, process->end_ms);
    }
    FOR_EACH(track, profile->tracks)
        FOR_EACH(cohort, (*track)->dead)
            cohort->lifetime_ms *= (float)factor;
    memcpy(profile->ticks.items, ticks, profile->ticks.count * sizeof *ticks);
    profile->timebase.units_per_ms = units_per_ms;
}
