#include "findings/ledger.h"

#include <math.h>

#include "trend/evidence.h"

/* At each tick, the live bytes in blocks so large that they may lie outside the arenas. */
static double *large_blocks(const struct timeline *timeline, const struct process *process)
{
    double *bytes = xcalloc(timeline->last + 1, sizeof *bytes);
    FOR_EACH_TRACK(track, process)
        if (kind_is_allocated(track->kind))
            track_add_changes(timeline, track, LARGE_BLOCK_BYTES, bytes);
    for (uint32_t tick = 1; tick <= timeline->last; tick++)
        bytes[tick] += bytes[tick - 1];
    return bytes;
}

/*
 * The meters of a forked child include what is charged to its parent, and after an attach the
 * arenas hold blocks that were never seen. So those count from their first reading.
 */
static struct gauge baseline_of(const struct process *process)
{
    const struct reading *last = LAST(process->gauges).meters;
    bool shares_pages =
        last[METER_COPIED].last > 0 || last[METER_CHARGED].last + last[METER_LAZY].last <
                                           last[METER_RESIDENT].last * (1 - TOTAL_RISE_SHARE);
    FOR_EACH(gauge, process->gauges)
        if ((process->attached || shares_pages) && gauge->meters[METER_ARENAS].last > 0)
            return *gauge;
    return (struct gauge){0};
}

/* Takes up to `wanted` bytes of what is left. */
static double take(double *left, double wanted)
{
    double taken = greater(lesser(wanted, *left), 0);
    *left -= taken;
    return taken;
}

static void split_ticks(struct memory_ledger *ledger, const struct timeline *timeline,
                        const struct process *process)
{
    AUTO_FREE double *large = large_blocks(timeline, process);
    struct gauge base = baseline_of(process);
    double old_freed = 0;
    uint32_t outflow = 0;
    FOR_EACH(gauge, process->gauges) {
        uint32_t tick = timeline_own(timeline, gauge->epoch);
        double own[METER_COUNT];
        for (enum meter meter = 0; meter < METER_COUNT; meter++)
            own[meter] = gauge->meters[meter].last - base.meters[meter].last;
        /* The heap meter of an attach lacks the old blocks, and does not fall as they are freed. */
        for (; process->attached && outflow < process->outflows.count &&
               process->outflows.items[outflow].epoch <= gauge->epoch;
             outflow++)
            old_freed += process->outflows.items[outflow].bytes;
        double heap = own[METER_HEAP] - old_freed;
        /* Another profiler's own tables grow too, so there the heap stands in for the total. */
        double left = gauge->meters[timeline->imported ? METER_HEAP : METER_CHARGED].last;
        /* The kernel forgets a process that is killed, but its samples are read once more. */
        if (timeline->killed && tick == timeline->last && tick > 1 &&
            left == ledger->total[tick - 1])
            left += greater(gauge->meters[METER_HEAP].last - gauge[-1].meters[METER_HEAP].last, 0);
        ledger->total[tick] = left;
        ledger->most = greater(ledger->most, greater(left, gauge->meters[METER_RESIDENT].high));
        ledger->parts[PART_COPIED][tick] = take(&left, gauge->meters[METER_COPIED].last);
        double arenas = take(&left, process->blind ? 0 : own[METER_ARENAS]);
        ledger->beyond_arenas[tick] = ledger->total[tick] - arenas;
        ledger->parts[PART_MAPPED][tick] = take(&left, own[METER_MAPPED]);
        double outside = take(&left, greater(lesser(large[tick], heap), heap - arenas));
        ledger->parts[PART_HEAP][tick] = outside + take(&arenas, heap - outside);
        ledger->parts[PART_FREE][tick] = arenas;
        ledger->parts[PART_UNEXPLAINED][tick] = left;
    }
}

static bool is_more_than_creep(const struct history *total, double bytes)
{
    return bytes >= fmax(LARGE_MULTIPLE * growth_least_bytes(timeline_width(total->timeline)),
                         TOTAL_RISE_SHARE * total->epochs[total->timeline->last].live);
}

struct growth ledger_rise(const struct history *total, bool *uneven)
{
    struct growth rise = evidence_growth(total, PICKED_ALONE);
    *uneven = !rise.rule && total->timeline->can_judge;
    rise = *uneven ? floor_uneven_rise(total) : rise;
    return is_more_than_creep(total, growth_bytes(&rise, total->timeline)) ? rise
                                                                           : (struct growth){0};
}

/* Goes back from the end for as long as the total rose at a fair part of its pace since. */
static void find_surge(struct memory_ledger *ledger, const struct timeline *timeline,
                       bool oom_killed)
{
    const double *total = ledger->total, *ms = timeline->ms;
    double end = total[timeline->last], before = 0;
    uint32_t top = timeline->last, tick;
    /* It may have stalled at its limit, and its last reading is a repeat. */
    while (top && total[top - 1] >= end * (1 - TOTAL_RISE_SHARE / 2))
        top--;
    for (tick = top; tick > timeline->first; tick--) {
        uint32_t from = tick - 1 - (tick > timeline->first + 1);
        if ((total[tick] - total[from]) * (ms[top] - ms[from]) <=
            fmax(end - total[from], 0) * (ms[tick] - ms[from]) * LULL_PACE)
            break;
    }
    for (uint32_t earlier = timeline->first; earlier <= tick; earlier++)
        before = greater(before, total[earlier]);
    if ((top + 2 < timeline->last && ms[top] < timeline_end(timeline) * (1 - 1. / FLOOR_STEPS)) ||
        ms[top] <= ms[tick] || end < before + SURGE_BYTES ||
        end < before * (oom_killed ? 1 + TOTAL_RISE_SHARE : SURGE_RATIO))
        return;
    /* The surge began at some unknown time within its first epoch. */
    double span = ms[top] - ms[tick], doubt = (ms[tick + 1] - ms[tick]) / 2;
    double rate = (end - total[tick]) / (span - doubt) * MINUTE_MS;
    ledger->surge =
        growth_of(RULE_FLOOR, rate, rate * doubt / span, ms[tick], timeline_end(timeline));
    ledger->surge.began_ms = ms[tick];
    ledger->surge_tick = tick;
}

static void measure_end(struct memory_ledger *ledger, const struct history *total)
{
    const struct timeline *timeline = total->timeline;
    double start = timeline_start(timeline), end = timeline_end(timeline), before = 0;
    struct floors floors = floors_of(total, start, end);
    for (uint32_t tick = timeline->first; timeline->ms[tick] < floors.start_ms[FLOOR_STEPS / 2];
         tick++)
        before = greater(before, total->epochs[tick].live);
    double step = floors.low[floors.top] - before;
    bool goes_on = floors.low[floors.top] - floors.low[floors.top - 3] > step * LULL_PACE;
    ledger->late_step =
        goes_on && is_more_than_creep(total, step) && step >= LEAST_PART_BYTES ? step : 0;
}

static void measure(struct memory_ledger *ledger, const struct timeline *timeline,
                    const struct process *process)
{
    AUTO_HISTORY struct history history = history_new(timeline);
    history_set_meters(&history, process, (double[METER_COUNT]){[METER_SHARED] = 1});
    ledger->shared_rate = floor_drift(&history, 0).rate;
    history_set_series(&history, ledger->total);
    ledger->rise = ledger_rise(&history, &ledger->uneven);
    measure_end(ledger, &history);
    /* Floors do not add up, so each part gets what it adds to the floor of those before it. */
    AUTO_FREE double *sum = xcalloc(timeline->last + 1, sizeof *sum);
    for (enum part part = 0; part < PART_COUNT; part++) {
        for (uint32_t tick = 0; tick <= timeline->last; tick++)
            sum[tick] += ledger->parts[part][tick];
        history_set_series(&history, sum);
        ledger->rates.parts[part] = floor_drift(&history, 0).rate - ledger->rates.total;
        ledger->rates.total += ledger->rates.parts[part];
    }
    if (ledger->rise.rule)
        return;
    /* What the allocator keeps of the peaks can hide a rise, so the rest is tried without it. */
    history_set_series(&history, ledger->beyond_arenas);
    struct growth rise = ledger_rise(&history, &ledger->uneven);
    ledger->hidden =
        rise.rule && !ledger->uneven && ledger->rates.total >= rise.rate * BORNE_OUT_SHARE;
    ledger->rise = ledger->hidden ? rise : ledger->rise;
}

struct memory_ledger memory_ledger_of(const struct timeline *timeline,
                                      const struct process *process, double peak)
{
    size_t ticks = timeline->last + 1;
    struct memory_ledger ledger = {.total = xcalloc((2 + PART_COUNT) * ticks, sizeof(double))};
    for (enum part part = 0; part < PART_COUNT; part++)
        ledger.parts[part] = ledger.total + (2 + part) * ticks;
    ledger.beyond_arenas = ledger.total + ticks;
    split_ticks(&ledger, timeline, process);
    /* A process's last gauge has its heap from after its teardown, and its RSS from before. */
    uint32_t end = timeline->last - (timeline->closing <= timeline->last && timeline->last > 1);
    ledger.bytes.total = ledger.total[end];
    for (enum part part = 0; part < PART_COUNT; part++)
        ledger.bytes.parts[part] = ledger.parts[part][end];
    double room = timeline->spare ? COLLECTOR_ROOM : ALLOCATOR_ROOM;
    ledger.within_peaks =
        ledger.bytes.parts[PART_HEAP] + ledger.bytes.parts[PART_FREE] < peak * room;
    if (!timeline->imported)
        find_surge(&ledger, timeline, process->ending.oom_killed);
    if (timeline->can_judge)
        measure(&ledger, timeline, process);
    if (ledger.within_peaks && !ledger.hidden &&
        (timeline->spare || ledger.rates.parts[PART_FREE] > ledger.rates.total / 2))
        ledger.peak_room = room;
    return ledger;
}
