#include "trend/losses.h"

#include <math.h>

#include "profile/kept.h"

enum { QUARTERS = 4 };

struct losses {
    struct mass mass;
    unsigned quarters;  /* a bit for each in which some were born */
    double later_bytes; /* alive at the end, and born after the scan */
};

static void add_track(struct losses *losses, const struct timeline *timeline,
                      const struct track *track, const struct scan *scan, double from_ms,
                      double until_ms)
{
    double alive_bytes = 0, alive_blocks = 0, lost_bytes = 0;
    FOR_EACH(portion, track->portions) {
        double born_ms = timeline_own_ms(timeline, (double)portion->birth_ms);
        if (portion->state != PORTION_LOST || portion->time_ms != scan->time_ms ||
            born_ms <= from_ms)
            continue;
        lost_bytes += portion->bytes;
        losses->mass.samples += portion->samples;
        losses->mass.squares += portion->bytes * portion->bytes / fmax(portion->samples, 1);
        losses->quarters |=
            1U << (int)fmin(QUARTERS * (born_ms - from_ms) / (until_ms - from_ms), QUARTERS - 1);
    }
    FOR_EACH(cohort, track->alive) {
        alive_bytes += cohort->mass.bytes;
        alive_blocks += cohort->mass.blocks;
        if (timeline->ms[timeline_own(timeline, cohort->birth)] > until_ms)
            losses->later_bytes += cohort->mass.bytes;
    }
    losses->mass.bytes += lost_bytes;
    losses->mass.blocks += lost_bytes * alive_blocks / fmax(alive_bytes, 1);
}

struct growth loss_rule(const struct timeline *timeline, const struct track *const *tracks,
                        size_t count)
{
    const struct scan *scan = count ? kept_scan_of(tracks[0]->process) : NULL;
    if (!scan || !scan->certain)
        return (struct growth){0};
    double start_ms = timeline_start(timeline),
           until_ms = timeline_own_ms(timeline, (double)scan->began_ms);
    double from_ms = settled_ms(start_ms, until_ms), since_ms = timeline_end(timeline) - until_ms;
    if (until_ms - start_ms < LEAST_SCANNED_SHARE * timeline_width(timeline) || until_ms <= from_ms)
        return (struct growth){0};
    struct losses losses = {0};
    for (size_t i = 0; i < count; i++)
        if (!kept_is_taken_back(tracks[i], true))
            add_track(&losses, timeline, tracks[i], scan, from_ms, until_ms);

    double minutes = (until_ms - from_ms) / MINUTE_MS, rate = losses.mass.bytes / minutes;
    bool goes_on = since_ms < STOPPED_SHARE * timeline_width(timeline) ||
                   losses.later_bytes >= LULL_PACE * rate * since_ms / MINUTE_MS;
    if (losses.mass.samples < LEAST_LOST_SAMPLES ||
        __builtin_popcount(losses.quarters) < QUARTERS - 1 ||
        !(losses.quarters >> (QUARTERS - 1)) ||
        losses.mass.bytes < growth_least_bytes(until_ms - start_ms) || !goes_on)
        return (struct growth){0};
    struct growth growth =
        growth_of(RULE_LOST, rate, 2 * sqrt(losses.mass.squares) / minutes, from_ms, until_ms);
    growth.blocks = losses.mass.blocks / minutes;
    growth.began_ms = start_ms;
    return growth;
}
