#include "trend/timeline.h"

#include <math.h>
#include <signal.h>

#include "profile/sorts.h"

/* What all of a process's tracks did. Samples are counted, so that one large buffer does not
 * decide. */
struct activity {
    double *blocks;    /* allocated in each epoch */
    double *old_freed; /* samples in each epoch, and one more; for a process that has ended */
    double old_kept;   /* samples */
};

enum nature timeline_nature(const struct timeline *timeline, const struct track *track)
{
    if (!track->ageless)
        return track->kind == KIND_MMAP ? NATURE_PAGES : NATURE_BLOCKS;
    bool is_spare = sort_is_spare(timeline->profile, track);
    return timeline->imported ? NATURE_DUMPS : is_spare ? NATURE_SPARE : NATURE_CLOSURES;
}

static void observe(struct timeline *timeline, const struct track *track, struct activity *activity)
{
    enum nature nature = timeline_nature(timeline, track);
    if (nature == NATURE_SPARE && track->kind == KIND_POOL)
        timeline->spare = track;
    FOR_EACH(level, track->levels) {
        if (nature == NATURE_CLOSURES || nature == NATURE_SPARE)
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
    uint32_t from = timeline_tick(timeline, start + (end - start) * WARM_UP_SHARE);
    uint32_t until = timeline_tick(timeline, end - (end - start) * IDLE_TAIL_SHARE);
    for (uint32_t epoch = from + 1; epoch <= until; epoch++)
        middle += blocks[epoch];
    double usual = middle / (timeline->ms[until] - timeline->ms[from] + 1);
    timeline->busy_ms = end;
    /* The last epoch may hold a burst of work for the shutdown. */
    for (uint32_t tick = timeline->last; tick-- > until;) {
        tail += tick + 1 < timeline->last ? blocks[tick + 1] : 0;
        if (tail > usual * (end - timeline->ms[tick]) * IDLE_PACE)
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
    for (uint32_t i = 1; i < process->gauges.count; i++) {
        const struct gauge *gauge = &process->gauges.items[i];
        if (gauge->epoch == timeline->origin + timeline->clearance &&
            gauge->meters[METER_HEAP].last >= 0.95 * gauge[-1].meters[METER_HEAP].last)
            timeline->clearance++;
    }
}

static void set_times(struct timeline *timeline, const struct process *process)
{
    const uint64_t *ticks = timeline->profile->ticks.items + timeline->origin;
    FOR_EACH(gauge, process->gauges) {
        timeline->ms[gauge->epoch - timeline->origin] = -gauge->paused_ms;
        timeline->heap[gauge->epoch - timeline->origin] = gauge->meters[METER_HEAP].last;
        timeline->counted[gauge->epoch - timeline->origin] =
            timeline->imported && !gauge->uncounted;
    }
    for (uint32_t tick = 0; tick <= timeline->last; tick++) {
        double at = fmax((double)ticks[tick], (double)process->start_ms);
        timeline->run_ms[tick] = process->end_ms ? fmin(at, (double)process->end_ms) : at;
        if (tick)
            timeline->ms[tick] =
                timeline->ms[tick - 1] +
                fmax(timeline->ms[tick] + timeline->run_ms[tick] - timeline->run_ms[tick - 1], 0);
    }
}

/* Counts the ticks from a moment on. Returns the first epoch that is a gap in that time, or 0. */
static uint32_t find_gap(const struct timeline *timeline, double start_ms, bool *has_enough)
{
    uint32_t before = timeline_tick(timeline, start_ms), ticks = 0, gap = 0;
    for (uint32_t tick = before + 1; tick <= timeline->last; tick++) {
        if (timeline->ms[tick] - timeline->ms[before] >
            (timeline_end(timeline) - start_ms) * GAP_SHARE)
            gap = gap ?: tick;
        if (!timeline->imported || timeline->counted[tick]) {
            before = tick;
            ticks++;
        }
    }
    *has_enough = ticks >= (timeline->imported ? LEAST_DUMPS : LEAST_TICKS);
    return gap;
}

bool timeline_is_fine(const struct timeline *timeline, double start_ms)
{
    bool has_enough;
    return !find_gap(timeline, start_ms, &has_enough) && has_enough;
}

/* A program may raise any other signal again once it has cleaned up. */
static bool was_killed(const struct ending *ending)
{
    return ending->oom_killed || (ending->how == ENDING_SIGNAL &&
                                  (ending->number == SIGKILL || ending->number == SIGABRT ||
                                   ending->number == SIGSEGV || ending->number == SIGBUS));
}

void timeline_init(struct timeline *timeline, const struct profile *profile,
                   const struct process *process, uint64_t from_ms)
{
    uint32_t origin = process->gauges.count ? process->gauges.items[0].epoch - 1 : 0;
    uint32_t last = process->gauges.count ? LAST(process->gauges).epoch - origin : 0;
    *timeline = (struct timeline){.profile = profile,
                                  .origin = origin,
                                  .last = last,
                                  .ms = xcalloc(last + 1, sizeof *timeline->ms),
                                  .run_ms = xcalloc(last + 1, sizeof *timeline->run_ms),
                                  .heap = xcalloc(last + 1, sizeof *timeline->heap),
                                  .counted = xcalloc(last + 1, sizeof *timeline->counted),
                                  .killed = was_killed(&process->ending),
                                  .imported = profile->source};
    set_times(timeline, process);
    timeline->first = timeline_own(timeline, profile_nearest_tick(profile, from_ms));
    double end = timeline_end(timeline);
    timeline->teardown_age_ms = fmin(end * SHUTDOWN_SHARE, SHUTDOWN_MS);
    timeline->closing = (process->end_ms && !timeline->killed
                             ? timeline_tick(timeline, end - timeline->teardown_age_ms)
                             : last) +
                        1;
    timeline->gap = find_gap(timeline, timeline_start(timeline), &timeline->can_judge);
    /* Ages reach across a gap. Whoever profiles a short job with another tool wants an answer. */
    timeline->can_judge &=
        timeline->imported ? !timeline->gap : timeline_width(timeline) >= LEAST_FINDING_MS;

    AUTO_FREE double *blocks = xcalloc(last + 1, sizeof *blocks);
    AUTO_FREE double *old_freed = xcalloc(last + 2, sizeof *old_freed);
    struct activity activity = {blocks, old_freed, 0};
    FOR_EACH_TRACK(track, process)
        observe(timeline, track, &activity);
    find_idle_tail(timeline, blocks);
    find_clearance(timeline, process, &activity);
    /* Five eighths after the warm-up must each have a count, and one of the last two. */
    double start = timeline_start(timeline);
    unsigned eighths = 0;
    for (uint32_t tick = timeline->first + 1; tick <= last; tick++)
        eighths |= timeline->counted[tick]
                   << (int)fmin((timeline->ms[tick] - start) / (end - start) * 8, 7);
    timeline->sparse = timeline->spare && (__builtin_popcount(eighths >> 1) < 5 || !(eighths >> 6));
}

void timeline_release(struct timeline *timeline)
{
    free(timeline->ms);
    free(timeline->run_ms);
    free(timeline->heap);
    free(timeline->counted);
}

static uint32_t tick_at(const struct timeline *timeline, const double *clock, double ms)
{
    uint32_t low = 0;
    for (uint32_t left = timeline->last + 1; left > 1; left -= left / 2)
        low += clock[low + left / 2] <= ms ? left / 2 : 0;
    return low;
}

uint32_t timeline_tick(const struct timeline *timeline, double ms)
{
    return tick_at(timeline, timeline->ms, ms);
}

double timeline_own_ms(const struct timeline *timeline, double run_ms)
{
    uint32_t tick = tick_at(timeline, timeline->run_ms, run_ms);
    return timeline->ms[tick + (tick < timeline->last && timeline->run_ms[tick] < run_ms)];
}

double timeline_run_ms(const struct timeline *timeline, double ms)
{
    uint32_t tick = timeline_tick(timeline, ms);
    return timeline->run_ms[tick] + ms - timeline->ms[tick];
}
