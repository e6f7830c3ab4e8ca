#include "baselines.h"

#include <math.h>

enum { SNAPSHOTS = 60 };

static struct mass live_at(const struct track *track, uint32_t tick)
{
    struct mass live = {0};
    FOR_EACH(cohort, track->alive)
        mass_add(&live, cohort->mass, cohort->birth <= tick);
    FOR_EACH(cohort, track->dead)
        mass_add(&live, cohort->mass, cohort->birth <= tick && cohort->death > tick);
    return live;
}

static struct estimate conclude(double rate, double error, double stacks, double least_bytes)
{
    bool significant = erfc(rate / fmax(error, 1e-9) / M_SQRT2) / 2 < 0.05 / stacks;
    return (struct estimate){significant && rate >= least_bytes, rate, rate - 2 * error,
                             rate + 2 * error};
}

void baselines_of(const struct profile *profile, const struct track *track, double stacks,
                  double least_bytes, struct estimate estimates[BASELINE_COUNT])
{
    struct mass series[SNAPSHOTS];
    double mean = 0, xx = 0, xy = 0, yy = 0;
    for (uint64_t i = 0; i < SNAPSHOTS; i++) {
        series[i] = live_at(
            track, profile_nearest_tick(profile, LAST(profile->ticks) * (i + 1) / SNAPSHOTS));
        mean += series[i].bytes / SNAPSHOTS;
    }
    for (int i = 0; i < SNAPSHOTS; i++) {
        double x = (i - (SNAPSHOTS - 1) / 2.) / SNAPSHOTS, y = series[i].bytes - mean;
        xx += x * x;
        xy += x * y;
        yy += y * y;
    }
    double error = sqrt(fmax(yy - xy * xy / xx, 0) / (SNAPSHOTS - 2) / xx);
    estimates[BASELINE_LEAST_SQUARES] = conclude(xy / xx, error, stacks, least_bytes);
    struct mass first = series[SNAPSHOTS / 4 - 1], last = series[SNAPSHOTS - 1];
    estimates[BASELINE_DIFFERENCE] =
        conclude((last.bytes - first.bytes) / 0.75, sqrt(first.squares + last.squares) / 0.75,
                 stacks, least_bytes);
}
