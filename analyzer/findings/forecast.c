#include "findings/forecast.h"

#include <math.h>

void run_total_add(struct run_total *total, const struct profile *profile,
                   const struct balance *balance, const struct memory_ledger *ledger)
{
    const struct timeline *timeline = &balance->timeline;
    AUTO_HISTORY struct history history = history_new(timeline);
    history_set_series(&history, ledger->total);
    /* The last reading of a process that ended early repeats the one before, and is left out. */
    uint32_t end = balance->stayed ? profile->ticks.count : timeline->origin + timeline->last;
    for (uint32_t tick = timeline->origin + 1; tick < end; tick++)
        total->bytes[tick] += history.epochs[timeline_own(timeline, tick)].live;
    total->peak_room = fmax(total->peak_room, balance->stayed ? ledger->peak_room : 0);
    total->explained +=
        balance->stayed && balance->judged ? fmax(ledger->rise.rate, ledger->rates.total) : 0;
}

static struct forecast forecast_of(const struct analysis *analysis, const struct history *total,
                                   double peak_room)
{
    const struct timeline *timeline = total->timeline;
    const struct site *lead = NULL;
    double rate = 0;
    FOR_EACH(finding, analysis->findings) {
        rate += finding->trend.growth.end_rate;
        lead =
            !lead || finding->trend.growth.end_rate > lead->trend.growth.end_rate ? finding : lead;
    }
    if (!lead || rate <= 0 || lead->process->ending.oom_killed)
        return (struct forecast){0};
    /* Blocks may be untouched or fill free space, so the kernel's figure is used if it is clear. */
    double settled = settled_ms(timeline_start(timeline), timeline_end(timeline));
    double since = fmax(settled, timeline_own_ms(timeline, fmax(lead->trend.growth.began_ms,
                                                                lead->trend.growth.changed_ms)));
    struct slope slope = since < timeline->busy_ms ? floor_slope(total, since, timeline->busy_ms)
                                                   : (struct slope){0};
    /* A rise to the peaks' high-water mark will stop, and only the findings' share goes on. */
    if (slope.margin < slope.rate / 2)
        rate = peak_room ? fmin(slope.rate, rate * peak_room) : slope.rate;
    AUTO_FREE double *floor = history_piled(total, &(struct growth){0}, timeline->ms);
    /* The peak that recurs is the most by which the total has lain above its floor. */
    double peak = 0, limit = (double)lead->process->memory_limit;
    for (uint32_t tick = timeline_tick(timeline, settled); tick <= timeline->last; tick++)
        peak = greater(peak, total->epochs[tick].live - floor[tick]);
    /* The cgroup's use includes the run's own, as that stood when it was read. */
    double room = limit - fmax((double)lead->process->memory_used, floor[timeline->last] + peak);
    return room > 0 ? (struct forecast){rate, limit, peak, room / rate, rate == slope.rate}
                    : (struct forecast){0};
}

bool run_total_forecast(const struct run_total *total, struct analysis *analysis)
{
    const struct timeline *longest = NULL;
    FOR_EACH(balance, analysis->balances)
        if (balance->judged && balance->stayed &&
            (!longest || timeline_width(&balance->timeline) > timeline_width(longest)))
            longest = &balance->timeline;
    if (!longest || longest->imported)
        return true;
    AUTO_HISTORY struct history history = history_new(longest);
    history_set_series(&history, total->bytes + longest->origin);
    analysis->forecast = forecast_of(analysis, &history, total->peak_room);
    /* If the number of processes rises, the total grows although each of them is level. */
    bool uneven;
    struct growth rise = ledger_rise(&history, &uneven);
    return rise.rate * (1 - CAUSE_SHARE) <= total->explained ||
           growth_bytes(&rise, longest) < LEAST_PART_BYTES;
}
