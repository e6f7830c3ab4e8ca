#include "trend/timeline.h"

#include <math.h>

/* Service managers allow 90 seconds for a shutdown. */
#define MAX_SHUTDOWN_MS 120e3
#define MAX_SHUTDOWN_SHARE 0.25
#define MAX_IDLE_SHARE 0.3

/* What all of a process's tracks did. Samples are counted, so that one large buffer does not
 * decide. */
struct activity {
    double *blocks;    /* allocated in each epoch */
    double *old_freed; /* samples in each epoch, and one more; for a process that has ended */
    double old_kept;   /* samples */
};

static void observe(struct timeline *timeline, const struct track *track, struct activity *activity)
{
    bool is_sparse = track->ageless && !timeline->imported;
    if (is_sparse && track->kind == KIND_POOL)
        timeline->spare = track;
    FOR_EACH(level, track->levels) {
        if (is_sparse)
            timeline->counted[timeline_own(timeline, level->epoch)] = true;
        else
            activity->blocks[timeline_own(timeline, level->epoch)] += level->blocks;
    }
    if (timeline->closing > timeline->last)
        return;
    FOR_EACH(cohort, track->alive)
        if (timeline->ms[timeline_own(timeline, cohort->birth)] <=
            timeline_end(timeline) - timeline->teardown_age_ms)
            activity->old_kept += cohort->mass.samples;
    FOR_EACH(cohort, track->dead)
        if (cohort->lifetime_ms >= timeline->teardown_age_ms)
            activity->old_freed[timeline_own(timeline, cohort->death)] += cohort->mass.samples;
}

/*
 * A soak test's load often ends before its daemon does. The leak then stops too, but it has not
 * levelled off, so the rules leave out a short idle tail.
 */
static void find_idle_tail(struct timeline *timeline, const double *blocks)
{
    double start = timeline_start(timeline), end = timeline_end(timeline), middle = 0, tail = 0;
    uint32_t from = timeline_tick(timeline, start + (end - start) / 8);
    uint32_t until = timeline_tick(timeline, end - (end - start) * MAX_IDLE_SHARE);
    for (uint32_t epoch = from + 1; epoch <= until; epoch++)
        middle += blocks[epoch];
    double usual = middle / (timeline->ms[until] - timeline->ms[from] + 1);
    timeline->busy_ms = end;
    /* The last epoch may hold a burst of work for the shutdown. */
    for (uint32_t tick = timeline->last; tick-- > until;) {
        tail += tick + 1 < timeline->last ? blocks[tick + 1] : 0;
        if (tail > usual * (end - timeline->ms[tick]) / 16)
            break;
        timeline->busy_ms = tick > until ? timeline->ms[tick] : end;
    }
}

/* A process that frees most of its old blocks in its last moments is freeing the younger too. */
static void find_clearance(struct timeline *timeline, const struct process *process,
                           struct activity *activity)
{
    double *freed = activity->old_freed;
    uint32_t first =
        timeline_tick(timeline, timeline_end(timeline) - timeline->teardown_age_ms / 8) + 1;
    for (uint32_t epoch = timeline->last; epoch >= first; epoch--)
        freed[epoch] += freed[epoch + 1];
    timeline->clearance = freed[first] > activity->old_kept / 2 ? first : timeline->last + 1;
    while (timeline->clearance < timeline->last &&
           freed[timeline->clearance + 1] >= 0.95 * freed[first])
        timeline->clearance++;
    /* A cache frees old blocks as it works, but the heap does not fall. */
    for (uint32_t i = 1; i + 1 < process->gauges.count; i++) {
        const struct gauge *gauge = &process->gauges.items[i];
        if (gauge->epoch == timeline->origin + timeline->clearance &&
            gauge->meters[METER_HEAP].last >= 0.95 * gauge[-1].meters[METER_HEAP].last)
            timeline->clearance++;
    }
}

static void set_times(struct timeline *timeline, const struct profile *profile,
                      const struct process *process)
{
    FOR_EACH(gauge, process->gauges) {
        timeline->ms[gauge->epoch - timeline->origin] = -gauge->paused_ms;
        timeline->counted[gauge->epoch - timeline->origin] =
            timeline->imported && !gauge->uncounted;
    }
    for (uint32_t tick = 0; tick <= timeline->last; tick++) {
        double at =
            fmax((double)profile->ticks.items[timeline->origin + tick], (double)process->start_ms);
        timeline->run_ms[tick] = process->end_ms ? fmin(at, (double)process->end_ms) : at;
        if (tick)
            timeline->ms[tick] =
                timeline->ms[tick - 1] +
                fmax(timeline->ms[tick] + timeline->run_ms[tick] - timeline->run_ms[tick - 1], 0);
    }
}

/* Never falls as the time rises. */
static uint32_t slice_of(const struct timeline *timeline, double ms)
{
    return (uint32_t)greater(lesser(ms * timeline->slices_per_ms, timeline->slice_count - 1), 0);
}

static void cut_slices(struct timeline *timeline)
{
    timeline->slice_count = 4 * (timeline->last + 1);
    timeline->slices_per_ms = timeline->slice_count / (timeline_end(timeline) + 1);
    timeline->slices = xcalloc(timeline->slice_count + 1, sizeof *timeline->slices);
    for (uint32_t slice = 0, tick = 0; slice <= timeline->slice_count; slice++) {
        while (tick < timeline->last && slice_of(timeline, timeline->ms[tick + 1]) < slice)
            tick++;
        timeline->slices[slice] = (uint16_t)tick;
    }
}

void timeline_init(struct timeline *timeline, const struct profile *profile,
                   const struct process *process, uint64_t from_ms)
{
    uint32_t origin = process->gauges.count ? process->gauges.items[0].epoch - 1 : 0;
    uint32_t last = process->gauges.count ? LAST(process->gauges).epoch - origin : 0;
    *timeline = (struct timeline){.origin = origin,
                                  .last = last,
                                  .ms = xcalloc(last + 1, sizeof *timeline->ms),
                                  .run_ms = xcalloc(last + 1, sizeof *timeline->run_ms),
                                  .counted = xcalloc(last + 1, sizeof *timeline->counted),
                                  .imported = profile->source};
    set_times(timeline, profile, process);
    cut_slices(timeline);
    timeline->first = timeline_own(timeline, profile_nearest_tick(profile, from_ms));
    double end = timeline_end(timeline);
    timeline->teardown_age_ms = fmin(end * MAX_SHUTDOWN_SHARE, MAX_SHUTDOWN_MS);
    timeline->closing =
        (process->end_ms ? timeline_tick(timeline, end - timeline->teardown_age_ms) : last) + 1;

    AUTO_FREE double *blocks = xcalloc(last + 1, sizeof *blocks);
    AUTO_FREE double *old_freed = xcalloc(last + 2, sizeof *old_freed);
    struct activity activity = {blocks, old_freed, 0};
    FOR_EACH_TRACK(track, process)
        observe(timeline, track, &activity);
    find_idle_tail(timeline, blocks);
    find_clearance(timeline, process, &activity);
}

void timeline_release(struct timeline *timeline)
{
    free(timeline->ms);
    free(timeline->run_ms);
    free(timeline->counted);
    free(timeline->slices);
}

uint32_t timeline_tick(const struct timeline *timeline, double ms)
{
    uint32_t slice = slice_of(timeline, ms), low = timeline->slices[slice];
    /* Bisects without a branch, which would be mispredicted half the time. */
    for (uint32_t left = timeline->slices[slice + 1] - low + 1; left > 1; left -= left / 2)
        low += timeline->ms[low + left / 2] <= ms ? left / 2 : 0;
    return low;
}

double timeline_run_ms(const struct timeline *timeline, double ms)
{
    uint32_t tick = timeline_tick(timeline, ms);
    return timeline->run_ms[tick] + ms - timeline->ms[tick];
}
