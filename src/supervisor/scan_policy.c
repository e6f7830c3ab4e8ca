#include "supervisor/scan_policy.h"

#include <math.h>

enum {
    /* No younger process is scanned unasked, since most of those are about to end. */
    LEAST_AGE_MS = 2500,
    /* Live samples that were born in each of the two middle quarters of a span. */
    LEAST_SURVIVORS = 3,
    /* The wait between scans of one program is its age, up to this, or more for the budget. */
    LONGEST_REST_MS = 600000,
};

/*
 * The bytes gained in the second half of the latest span, by the stacks that still have blocks from
 * its middle. 0 if there are too few of those blocks.
 */
static double gain_of(const struct profile *profile, const struct process *process,
                      uint64_t span_ms)
{
    uint64_t from_ms = LAST(profile->ticks) - span_ms;
    uint32_t first = profile_epoch_at(profile, from_ms + span_ms / 4),
             middle = profile_epoch_at(profile, from_ms + span_ms / 2),
             last = profile_epoch_at(profile, from_ms + span_ms * 3 / 4);
    double growth = 0, survivors[2] = {0};
    FOR_EACH_TRACK(track, process) {
        double gain = 0, own[2] = {0};
        FOR_EACH(cohort, track->alive) {
            gain += cohort->birth > middle ? cohort->mass.bytes : 0;
            if (cohort->birth > first && cohort->birth <= last)
                own[cohort->birth > middle] += cohort->mass.samples;
        }
        if (!kind_is_allocated(track->kind) || own[0] + own[1] <= 0)
            continue;
        FOR_EACH(cohort, track->dead)
            gain -= cohort->birth <= middle && cohort->death > middle ? cohort->mass.bytes : 0;
        growth += fmax(gain, 0);
        survivors[0] += gain > 0 ? own[0] : 0;
        survivors[1] += gain > 0 ? own[1] : 0;
    }
    return fmin(survivors[0], survivors[1]) >= LEAST_SURVIVORS ? growth : 0;
}

/* The shorter span is for growth that began late. */
double scan_policy_doubt(const struct profile *profile, const struct process *process)
{
    uint64_t age_ms = LAST(profile->ticks) - process->start_ms;
    if (age_ms < LEAST_AGE_MS)
        return 0;
    return fmax(gain_of(profile, process, age_ms),
                age_ms / 8 < LEAST_AGE_MS ? 0 : gain_of(profile, process, age_ms / 8));
}

/*
 * The budget may at most triple a process's age before its next scan. Otherwise a short run would
 * end with only a scan of its start.
 */
uint64_t scan_policy_rest_ms(double age_ms, double affordable_ms)
{
    return (uint64_t)fmax(fmin(age_ms, LONGEST_REST_MS), fmin(affordable_ms, 2 * age_ms));
}
