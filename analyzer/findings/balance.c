/* Sets the tracked memory against the kernel's figure for one process. */
#include <math.h>

#include "findings/turnover.h"

/* Resident memory creeps in most programs, so only growth of this size gets a verdict. */
#define LEAST_OUTSIDE_BYTES 2e6
#define LEAST_OUTSIDE_SHARE 0.05

/* What a heap takes with the allocator's headers and spare room, and the program's other data. */
#define OVERHEAD 1.25

double meters_drift(const struct subject *subject, const double factors[METER_COUNT])
{
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    history_set_meters(&history, subject->process, factors);
    return trend_drift(&history);
}

struct balance balance_of(const struct subject *subject, double established_rate)
{
    const struct process *process = subject->process;
    const struct timeline *timeline = &subject->timeline;
    struct balance balance = {.process = process,
                              .judged = subject->judged,
                              .resident_rate = subject->resident_rate,
                              .late_rise = subject->late_rise,
                              .filling = subject->filling};
    double mapped = 0;
    FOR_EACH(gauge, process->gauges) {
        /* The last gauge of a process that has ended shows it after its teardown. */
        if (gauge == process->gauges.items || gauge < &LAST(process->gauges) || !process->end_ms) {
            balance.resident = gauge->meters[METER_RESIDENT].last;
            balance.heap = gauge->meters[METER_HEAP].last;
            mapped = gauge->meters[METER_MAPPED].last;
        }
        if (gauge->epoch > timeline->origin + timeline->first)
            balance.peak = fmax(balance.peak, gauge->meters[METER_HEAP].high);
    }
    /* Its sites' figures are those that its teardown found, and must add up to this one. */
    if (process->end_ms && !timeline->imported && !timeline->spare && !subject->threads &&
        subject->kept_bytes > 0)
        balance.heap = fmin(subject->kept_bytes, balance.peak);
    if (!subject->judged)
        return balance;

    double arena_rate = meters_drift(subject, (double[METER_COUNT]){[METER_ARENAS] = 1});
    balance.heap_rate = meters_drift(subject, (double[METER_COUNT]){[METER_HEAP] = 1});
    /* The meter of an attach lacks the old blocks, and so does not fall when they are freed. */
    balance.heap_rate -= process->attached ? turnover_rate(subject) : 0;
    balance.mapped_rate = meters_drift(subject, (double[METER_COUNT]){[METER_MAPPED] = 1});

    /*
     * glibc maps large blocks outside its arenas, so arenas that grow less than the heap may mean
     * either that or free space being used up. Only the latter leaves resident memory short too.
     */
    double rest = balance.resident_rate - balance.heap_rate - balance.mapped_rate;
    double spare = arena_rate - balance.heap_rate;
    balance.held_free_rate = process->blind ? 0 : spare > 0 ? spare : fmin(fmax(spare, rest), 0);
    balance.unexplained_rate = rest - balance.held_free_rate;

    balance.mostly_held_free =
        !subject->beyond_arenas && balance.held_free_rate >= balance.unexplained_rate;
    rest = subject->beyond_arenas ? balance.unexplained_rate : rest;
    struct trend trend = subject->resident;
    double minutes = (timeline_end(timeline) - timeline_start(timeline)) / MINUTE_MS;
    double outside = fmin(rest, trend.growth.rate - established_rate);
    /* Arenas that are still smaller than the heap has been are only being touched for the first
     * time. GHC's collector also needs room to copy its heap into. */
    double room = timeline->spare ? 3 * balance.peak : mapped + OVERHEAD * balance.peak;
    bool first_touch = balance.mostly_held_free && balance.resident < room;
    balance.grows_outside =
        !first_touch && verdict_is_finding(trend.verdict) && outside >= trend.growth.rate / 2 &&
        outside * minutes >= fmax(LEAST_OUTSIDE_BYTES, LEAST_OUTSIDE_SHARE * balance.resident);

    balance.outside_rate = rest;
    balance.unsettled = established_rate < MOST_EXPLAINED * subject->swell.rate && !first_touch &&
                        !balance.grows_outside;

    double rate = fmax(established_rate, balance.grows_outside ? trend.growth.rate : 0);
    balance.lasting_rate = rate;
    if (rate > 0 && process->memory_limit > process->memory_used)
        balance.minutes_left = (double)(process->memory_limit - process->memory_used) / rate;
    return balance;
}
