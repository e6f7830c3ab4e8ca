#include "trend/history.h"

#include <math.h>

/* Service managers allow 90 seconds for a shutdown. */
#define MAX_SHUTDOWN_MS 120e3
#define MAX_SHUTDOWN_SHARE 0.25
#define MAX_IDLE_SHARE 0.3

static uint32_t local(const struct timeline *timeline, uint32_t epoch)
{
    uint32_t own = epoch > timeline->origin ? epoch - timeline->origin : 0;
    return own < timeline->last ? own : timeline->last;
}

/*
 * A soak test's load often ends before its daemon does. The leak then stops too, but it has not
 * levelled off, so the rules leave out a short idle tail.
 */
static void find_idle_tail(struct timeline *timeline, const struct process *process)
{
    AUTO_FREE double *blocks = xcalloc(timeline->last + 1, sizeof *blocks);
    for (const struct track *track = process->tracks; track; track = track->hh.next)
        FOR_EACH(level, track->levels)
            blocks[local(timeline, level->epoch)] +=
                track->ageless && !timeline->imported ? 0 : level->blocks;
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

/* The age from which a block that is freed near the end is being torn down. */
static double teardown_age_ms(const struct timeline *timeline)
{
    return fmin(timeline_end(timeline) * MAX_SHUTDOWN_SHARE, MAX_SHUTDOWN_MS);
}

/* A process that frees most of its old blocks in its last moments is freeing the younger too. */
static void find_clearance(struct timeline *timeline, const struct process *process)
{
    double end = timeline_end(timeline), old_ms = teardown_age_ms(timeline), kept = 0;
    /* Samples, so that one large buffer does not decide. Summed from the end backwards. */
    AUTO_FREE double *freed = xcalloc(timeline->last + 2, sizeof *freed);
    for (const struct track *track = process->tracks; process->end_ms && track;
         track = track->hh.next) {
        FOR_EACH(cohort, track->alive)
            kept += timeline->ms[local(timeline, cohort->birth)] <= end - old_ms
                        ? cohort->mass.samples
                        : 0;
        FOR_EACH(cohort, track->dead)
            freed[local(timeline, cohort->death)] +=
                cohort->lifetime_ms >= old_ms ? cohort->mass.samples : 0;
    }
    uint32_t first = timeline_tick(timeline, end - old_ms / 8) + 1;
    for (uint32_t epoch = timeline->last; epoch >= first; epoch--)
        freed[epoch] += freed[epoch + 1];
    timeline->clearance = freed[first] > kept / 2 ? first : timeline->last + 1;
    while (timeline->clearance < timeline->last &&
           freed[timeline->clearance + 1] >= 0.95 * freed[first])
        timeline->clearance++;
}

static void find_counts(struct timeline *timeline, const struct process *process)
{
    timeline->counted = xcalloc(timeline->last + 1, sizeof *timeline->counted);
    FOR_EACH(gauge, process->gauges)
        timeline->counted[local(timeline, gauge->epoch)] = timeline->imported && !gauge->uncounted;
    for (const struct track *track = process->tracks; track; track = track->hh.next)
        for (uint32_t i = 0; track->ageless && !timeline->imported && i < track->levels.count; i++)
            timeline->counted[local(timeline, track->levels.items[i].epoch)] = true;
}

void timeline_init(struct timeline *timeline, const struct profile *profile,
                   const struct process *process, uint64_t from_ms)
{
    uint32_t origin = process->gauges.count ? process->gauges.items[0].epoch - 1 : 0;
    uint32_t last = process->gauges.count ? LAST(process->gauges).epoch - origin : 0;
    *timeline = (struct timeline){
        .origin = origin, .last = last, .closing = last + 1, .imported = profile->source};
    timeline->ms = xcalloc(last + 1, sizeof *timeline->ms);
    timeline->run_ms = xcalloc(last + 1, sizeof *timeline->run_ms);
    FOR_EACH(gauge, process->gauges)
        timeline->ms[gauge->epoch - origin] = -gauge->paused_ms;
    for (uint32_t tick = 0; tick <= last; tick++) {
        double at = fmax((double)profile->ticks.items[origin + tick], (double)process->start_ms);
        timeline->run_ms[tick] = process->end_ms ? fmin(at, (double)process->end_ms) : at;
        if (tick)
            timeline->ms[tick] =
                timeline->ms[tick - 1] +
                fmax(timeline->ms[tick] + timeline->run_ms[tick] - timeline->run_ms[tick - 1], 0);
    }
    timeline->first = local(timeline, profile_nearest_tick(profile, from_ms));
    double end = timeline_end(timeline);
    if (process->end_ms)
        timeline->closing =
            timeline_tick(timeline, end - fmin(end * MAX_SHUTDOWN_SHARE, MAX_SHUTDOWN_MS)) + 1;
    find_idle_tail(timeline, process);
    find_clearance(timeline, process);
    find_counts(timeline, process);
}

void timeline_release(struct timeline *timeline)
{
    free(timeline->ms);
    free(timeline->run_ms);
    free(timeline->counted);
}

uint32_t timeline_tick(const struct timeline *timeline, double ms)
{
    uint32_t low = 0, high = timeline->last;
    while (low < high) {
        uint32_t middle = (low + high + 1) / 2;
        if (timeline->ms[middle] <= ms)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

double timeline_run_ms(const struct timeline *timeline, double ms)
{
    uint32_t tick = timeline_tick(timeline, ms);
    return timeline->run_ms[tick] + ms - timeline->ms[tick];
}

void history_init(struct history *history, const struct timeline *timeline)
{
    *history = (struct history){.timeline = timeline};
    history->epochs = xcalloc(timeline->last + 1, sizeof *history->epochs);
    history->scratch = xcalloc(timeline->last + 1, sizeof *history->scratch);
}

void history_release(struct history *history)
{
    free(history->epochs);
    free(history->scratch);
    free(history->deaths.items);
}

void history_clear(struct history *history)
{
    memset(history->epochs, 0, (history->timeline->last + 1) * sizeof *history->epochs);
    history->deaths.count = 0;
    history->forgotten = 0;
    history->nature = NATURE_BLOCKS;
}

/*
 * Near the end of a process, a track that has stopped allocating and frees its old blocks is being
 * torn down. That would hide a leak which the program cleans up on exit, so from the epoch that
 * this returns its frees do not count.
 */
static uint32_t teardown_of(const struct timeline *timeline, const struct track *track)
{
    uint32_t first = timeline->closing;
    if (first > timeline->last)
        return first;
    for (uint32_t i = track->levels.count; i-- && first == timeline->closing;) {
        uint32_t epoch = local(timeline, track->levels.items[i].epoch);
        if (epoch <= timeline->closing)
            break;
        first = track->levels.items[i].samples > 0 ? epoch : first;
    }
    double old_ms = teardown_age_ms(timeline);
    for (uint32_t i = 0; first <= timeline->last && i < track->dead.count; i++)
        if (local(timeline, track->dead.items[i].death) >= first &&
            track->dead.items[i].lifetime_ms >= old_ms)
            return first;
    return timeline->last + 1;
}

static bool is_kept(const struct timeline *timeline, const struct cohort *cohort, uint32_t teardown)
{
    uint32_t death = local(timeline, cohort->death);
    return cohort->death == EPOCH_NEVER || death >= teardown ||
           (death >= timeline->clearance && local(timeline, cohort->birth) < timeline->clearance);
}

/* The alive cohorts and then the dead ones, of the chosen threads. */
#define FOR_EACH_COHORT(cohort, track, threads)                                                    \
    for (uint32_t i_ = 0; i_ < (track)->alive.count + (track)->dead.count; i_++)                   \
        for (const struct cohort *cohort = i_ < (track)->alive.count                               \
                                               ? &(track)->alive.items[i_]                         \
                                               : &(track)->dead.items[i_ - (track)->alive.count];  \
             cohort && (!(threads) || (threads)[cohort->thread]); cohort = NULL)

void history_add(struct history *history, const struct track *track, const bool *threads)
{
    const struct timeline *timeline = history->timeline;
    uint32_t teardown = teardown_of(timeline, track);
    double *change = memset(history->scratch, 0, (timeline->last + 1) * sizeof *change);
    FOR_EACH_COHORT(cohort, track, threads) {
        uint32_t birth = local(timeline, cohort->birth), death = local(timeline, cohort->death);
        change[birth] += cohort->mass.bytes;
        if (is_kept(timeline, cohort, teardown)) {
            mass_add(&history->epochs[birth].kept, cohort->mass, 1);
        } else {
            change[death] -= cohort->mass.bytes;
            PUSH(history->deaths, (struct death){death, cohort->lifetime_ms, cohort->mass});
        }
    }
    if (local(timeline, track->forgotten) > history->forgotten)
        history->forgotten = local(timeline, track->forgotten);

    if (track->ageless || track->kind == KIND_MMAP)
        history->nature = track->ageless ? NATURE_COUNTS : NATURE_PAGES;

    double live = 0, *own = change;
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++) {
        live += change[epoch];
        own[epoch] = live > 0 ? live : 0;
        history->epochs[epoch].live += own[epoch];
        history->epochs[epoch].low += own[epoch];
        history->epochs[epoch].high += own[epoch];
    }
    FOR_EACH(level, track->levels) {
        uint32_t epoch = local(timeline, level->epoch);
        struct moment *moment = &history->epochs[epoch];
        /* Levels are not kept by thread. */
        if (!threads && epoch < teardown && level->low < own[epoch])
            moment->low = fmax(moment->low - (own[epoch] - level->low), 0);
        if (!threads && level->high > own[epoch])
            moment->high += level->high - own[epoch];
        moment->allocated_bytes += level->bytes;
        moment->allocated_blocks += level->blocks;
        moment->samples += level->samples;
    }
}

/* For a process that has ended, the tick from which the live bytes only fall. */
static uint32_t history_before_fall(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    uint32_t top = timeline->last;
    while (top && top >= timeline->closing &&
           history->epochs[top].live <= history->epochs[top - 1].live)
        top--;
    return top;
}

uint32_t history_settled_end(const struct history *history)
{
    uint32_t top = history_before_fall(history), last = history->timeline->last;
    bool torn_down = history->epochs[last].live < history->epochs[top].live / 2;
    /* A runtime touches fresh pages even as it shuts down. */
    for (uint32_t epoch = top + 2; epoch <= last && history->nature == NATURE_BLOCKS; epoch++)
        torn_down &= history->epochs[epoch].samples <= 0;
    return torn_down ? top : last;
}

static double lowest(const struct history *history, uint32_t last)
{
    double low = INFINITY;
    for (uint32_t epoch = last - last / 5; epoch <= last; epoch++)
        low = fmin(low, history->epochs[epoch].low);
    return low;
}

/* In a total, the teardown is the fall with which it ends, as far as that goes below its floor. */
static void hide_teardown(struct history *history)
{
    const struct timeline *timeline = history->timeline;
    uint32_t top = history_before_fall(history);
    double floor = lowest(history, top);
    for (struct moment *moment = history->epochs + top + 1;
         moment <= history->epochs + timeline->last; moment++) {
        moment->low = fmax(moment->low, floor);
        moment->live = fmax(moment->live, floor);
    }
}

void history_set_meters(struct history *history, const struct process *process,
                        const double factors[METER_COUNT])
{
    const struct timeline *timeline = history->timeline;
    history_clear(history);
    FOR_EACH(gauge, process->gauges) {
        struct moment *moment = &history->epochs[local(timeline, gauge->epoch)];
        for (size_t i = 0; i < METER_COUNT; i++) {
            moment->low += factors[i] * gauge->meters[i].low;
            moment->high += factors[i] * gauge->meters[i].high;
            moment->live += factors[i] * gauge->meters[i].last;
        }
    }
    hide_teardown(history);
}

struct outline track_outline(const struct timeline *timeline, const struct track *track,
                             const bool *threads)
{
    struct outline outline = {0};
    struct mass seen = {0};
    double start = timeline_start(timeline), width = timeline_end(timeline) - start;
    uint32_t teardown = teardown_of(timeline, track);
    FOR_EACH_COHORT(cohort, track, threads) {
        double born = timeline->ms[local(timeline, cohort->birth)];
        mass_add(&seen, cohort->mass, local(timeline, cohort->birth) > timeline->first);
        if (!is_kept(timeline, cohort, teardown)) {
            outline.late_bytes +=
                local(timeline, cohort->death) >= timeline->closing ? cohort->mass.bytes : 0;
            outline.old_freed += cohort->lifetime_ms >= width / 10 ? cohort->mass.bytes : 0;
            continue;
        }
        mass_add(&outline.kept, cohort->mass, 1);
        if (born <= start + width * (1 - OUTLINE_RECENT_SHARE) / 2)
            mass_add(&outline.early, cohort->mass, born > start);
        else if (born <= start + width * (1 + OUTLINE_RECENT_SHARE) / 2)
            mass_add(&outline.recent,
                     (struct mass){cohort->mass.bytes, pow(cohort->mass.bytes, 2),
                                   cohort->mass.blocks, cohort->mass.samples},
                     1);
    }
    outline.late_bytes += outline.kept.bytes;
    FOR_EACH(level, track->levels) {
        if (local(timeline, level->epoch) <= timeline->first)
            continue;
        outline.bytes += level->bytes;
        outline.blocks += level->blocks;
        outline.samples += level->samples;
    }
    /* Cohorts count blocks in fractions, but hold only the samples that a tick has seen. */
    outline.blocks_rounded =
        !track->ageless && (seen.samples != outline.samples || seen.bytes <= 0);
    if (!track->ageless && !outline.blocks_rounded)
        outline.blocks = seen.blocks * outline.bytes / seen.bytes;
    return outline;
}

double track_bytes_at(const struct timeline *timeline, const struct track *track,
                      const bool *threads, uint32_t tick, bool highest)
{
    if (tick < timeline->origin || tick > timeline->origin + timeline->last)
        return 0;
    uint32_t teardown = teardown_of(timeline, track), own = local(timeline, tick);
    double bytes = 0;
    FOR_EACH_COHORT(cohort, track, threads)
        if (local(timeline, cohort->birth) <= own &&
            (is_kept(timeline, cohort, teardown) || cohort->death > tick))
            bytes += cohort->mass.bytes;
    for (uint32_t i = 0; highest && !threads && i < track->levels.count; i++)
        if (track->levels.items[i].epoch == tick)
            bytes = fmax(bytes, track->levels.items[i].high);
    return bytes;
}
