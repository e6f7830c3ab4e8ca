#include "trend/history.h"

#include <math.h>

struct history history_new(const struct timeline *timeline)
{
    return (struct history){timeline, xcalloc(timeline->last + 1, sizeof(struct moment)),
                            .changes = xcalloc(timeline->last + 1, sizeof(double))};
}

void history_release(struct history *history)
{
    free(history->epochs);
    free(history->changes);
    free(history->deaths.items);
}

void history_clear(struct history *history)
{
    memset(history->epochs, 0, (history->timeline->last + 1) * sizeof *history->epochs);
    history->deaths.count = 0;
    history->forgotten = 0;
    history->nature = NATURE_BLOCKS;
}

static struct mass level_mass(const struct level *level)
{
    return (struct mass){level->bytes, 0, level->blocks, level->samples};
}

void track_add_changes(const struct timeline *timeline, const struct track *track,
                       double least_block, double *changes)
{
    FOR_EACH_COHORT(cohort, track, (const bool *)NULL) {
        double bytes =
            cohort->mass.bytes >= cohort->mass.blocks * least_block ? cohort->mass.bytes : 0;
        changes[timeline_own(timeline, cohort->birth)] += bytes;
        changes[timeline_own(timeline, cohort->death)] -= cohort->death != EPOCH_NEVER ? bytes : 0;
    }
}

/*
 * The tick at which a track is taken to have ended. A program that cleans up as it exits would hide
 * its leak, so the track's last fall does not count if it frees old blocks, or most of what the
 * track had long held. That covers a buffer too, whose one block is always young.
 */
static uint32_t end_of(const struct timeline *timeline, const struct track *track)
{
    if (timeline->closing > timeline->last || !track->dead.count)
        return timeline->last;
    AUTO_FREE double *changes = xcalloc(timeline->last + 1, sizeof *changes);
    track_add_changes(timeline, track, 0, changes);
    uint32_t top = timeline->last;
    while (top >= timeline->closing && changes[top] <= 0)
        top--;
    uint32_t since = timeline_tick(timeline, timeline->ms[top] - timeline->teardown_age_ms);
    FOR_EACH(cohort, track->dead)
        if (timeline_own(timeline, cohort->death) > top &&
            cohort->lifetime_ms >= timeline->teardown_age_ms)
            return top;
    double floor = INFINITY;
    FOR_EACH(level, track->levels) {
        uint32_t epoch = timeline_own(timeline, level->epoch);
        floor = epoch > since && epoch < top ? lesser(floor, level->low) : floor;
    }
    return isfinite(floor) && track_live_bytes(track) < floor / 2 ? top : timeline->last;
}

static bool is_kept(const struct timeline *timeline, const struct cohort *cohort, uint32_t end)
{
    uint32_t death = timeline_own(timeline, cohort->death);
    return cohort->death == EPOCH_NEVER || death > end ||
           (death >= timeline->clearance &&
            timeline_own(timeline, cohort->birth) < timeline->clearance);
}

/* Until history_close, `live` is an epoch's change, and the extremes are distances from it. */
void history_add(struct history *history, const struct track *track, const bool *threads)
{
    const struct timeline *timeline = history->timeline;
    if (timeline_own(timeline, track->forgotten) > history->forgotten)
        history->forgotten = timeline_own(timeline, track->forgotten);
    history->nature = timeline_nature(timeline, track) ?: history->nature;
    /* Collected objects move from track to track, so only their sum shows a teardown. */
    uint32_t end = history->nature == NATURE_CLOSURES ? timeline->last : end_of(timeline, track),
             tick = 0;
    FOR_EACH_COHORT(cohort, track, threads) {
        uint32_t birth = timeline_own(timeline, cohort->birth),
                 death = timeline_own(timeline, cohort->death);
        if (birth > end)
            continue;
        history->changes[birth] += cohort->mass.bytes;
        if (is_kept(timeline, cohort, end)) {
            mass_add(&history->epochs[birth].kept, cohort->mass, 1);
            continue;
        }
        PUSH(history->deaths, (struct death){death, cohort->lifetime_ms, cohort->mass});
        history->changes[death] -= cohort->mass.bytes;
    }
    /* Most tracks free each block before a tick sees it. */
    uint32_t ticks = track->alive.count | track->dead.count ? timeline->last + 1 : 0;
    double live = 0;
    FOR_EACH(level, track->levels) {
        uint32_t epoch = timeline_own(timeline, level->epoch);
        struct moment *moment = &history->epochs[epoch];
        for (; tick < ticks && tick <= epoch; tick++)
            live += history->changes[tick];
        /* A recording keeps no lows and highs by thread, so a filter on threads leaves them out. */
        moment->low += !threads && epoch <= end ? lesser(level->low - live, 0) : 0;
        moment->high += !threads ? greater(level->high - live, 0) : 0;
        mass_add(&moment->allocated, level_mass(level), 1);
    }
    for (tick = 0; tick < ticks; tick++) {
        history->epochs[tick].live += history->changes[tick];
        history->changes[tick] = 0;
    }
}

void history_close(struct history *history)
{
    double live = 0;
    for (struct moment *moment = history->epochs;
         moment <= history->epochs + history->timeline->last; moment++) {
        live += moment->live;
        moment->live = greater(live, 0);
        moment->low = greater(moment->low + live, 0);
        moment->high += moment->live;
    }
    /* A collected heap is torn down when most of it goes for good, while the process closes. */
    uint32_t last = history->end = history->timeline->last;
    double later = 0;
    for (uint32_t tick = last;
         history->nature == NATURE_CLOSURES && tick >= history->timeline->closing; tick--) {
        later = greater(later, history->epochs[tick].live);
        history->end = later < history->epochs[tick - 1].live / 2 ? tick - 1 : history->end;
    }
    for (uint32_t tick = history->end + 1; tick <= last; tick++)
        history->epochs[tick].low = history->epochs[tick].live = history->epochs[history->end].live;
}

/* In a total, the teardown is the fall with which it ends, as far as that goes below its floor. */
static void hide_teardown(struct history *history)
{
    const struct timeline *timeline = history->timeline;
    struct moment *epochs = history->epochs;
    uint32_t top = timeline->last;
    while (top && top >= timeline->closing && epochs[top].live <= epochs[top - 1].live)
        top--;
    double floor = INFINITY;
    for (uint32_t epoch = top - top / 5; epoch <= top; epoch++)
        floor = fmin(floor, epochs[epoch].low);
    for (uint32_t epoch = top + 1; epoch <= timeline->last; epoch++) {
        epochs[epoch].low = fmax(epochs[epoch].low, floor);
        epochs[epoch].live = fmax(epochs[epoch].live, floor);
    }
}

void history_set_series(struct history *history, const double *bytes)
{
    history_clear(history);
    history->nature = NATURE_CHARGED;
    for (uint32_t tick = 0; tick <= history->timeline->last; tick++)
        history->epochs[tick] =
            (struct moment){.live = bytes[tick], .low = bytes[tick], .high = bytes[tick]};
    hide_teardown(history);
}

void history_set_meters(struct history *history, const struct process *process,
                        const double factors[METER_COUNT])
{
    const struct timeline *timeline = history->timeline;
    history_clear(history);
    FOR_EACH(gauge, process->gauges) {
        struct moment *moment = &history->epochs[timeline_own(timeline, gauge->epoch)];
        for (size_t i = 0; i < METER_COUNT; i++) {
            moment->low += factors[i] * gauge->meters[i].low;
            moment->high += factors[i] * gauge->meters[i].high;
            moment->live += factors[i] * gauge->meters[i].last;
        }
    }
    hide_teardown(history);
}

double *history_piled(const struct history *history, const struct growth *growth,
                      const double *clock)
{
    const struct timeline *timeline = history->timeline;
    double *bytes = xcalloc(timeline->last + 1, sizeof *bytes);
    if (growth->rule != RULE_AGES) {
        double least = INFINITY;
        for (uint32_t tick = timeline->last + 1; tick--;) {
            bytes[tick] = lesser(least, history->epochs[tick].live);
            least = lesser(bytes[tick], history->epochs[tick].low);
        }
        return bytes;
    }
    double kept = 0, most = 0;
    for (uint32_t tick = 1; tick <= timeline->last; tick++) {
        double born = history->epochs[tick].kept.bytes;
        double pace = clock[tick] > growth->until_ms
                          ? growth->high * greater(growth->end_rate / growth->rate, 1)
                          : growth->high;
        if (clock[tick] > growth->from_ms && clock[tick - 1] < growth->until_ms)
            kept = most = bytes[tick - 1] + born;
        else if (clock[tick] >= growth->began_ms) {
            kept += born;
            most += pace * (timeline->ms[tick] - timeline->ms[tick - 1]) / MINUTE_MS;
        }
        bytes[tick] = lesser(kept, most);
    }
    return bytes;
}

/* `seen` is the cohorts that were born within the window. */
static struct traffic traffic_of(const struct timeline *timeline, const struct track *track,
                                 struct mass seen)
{
    struct mass sum = {0};
    FOR_EACH(level, track->levels)
        if (timeline_own(timeline, level->epoch) > timeline->first)
            mass_add(&sum, level_mass(level), 1);
    /* Cohorts count blocks in fractions, but hold only the samples that a tick has seen. */
    bool rounded = !track->ageless && (seen.samples != sum.samples || seen.bytes <= 0);
    return (struct traffic){
        sum.bytes, track->ageless || rounded ? sum.blocks : seen.blocks * sum.bytes / seen.bytes,
        (float)sum.samples, rounded};
}

struct outline track_outline(const struct timeline *timeline, const struct track *track,
                             const bool *threads, struct traffic *traffic)
{
    struct outline outline = {0};
    struct mass seen = {0}, early = {0};
    double start = timeline_start(timeline), width = timeline_end(timeline) - start;
    uint32_t end = end_of(timeline, track);
    FOR_EACH_COHORT(cohort, track, threads) {
        double born = timeline->ms[timeline_own(timeline, cohort->birth)];
        mass_add(&seen, cohort->mass, timeline_own(timeline, cohort->birth) > timeline->first);
        if (timeline_own(timeline, cohort->birth) > end)
            continue;
        if (!is_kept(timeline, cohort, end)) {
            if (cohort->lifetime_ms >= width / 10) {
                outline.old_freed += cohort->mass.bytes;
                outline.old_freed_blocks += cohort->mass.blocks;
            }
            continue;
        }
        mass_add(&outline.kept, cohort->mass, 1);
        if (born <= start + width * (1 - OUTLINE_RECENT_SHARE) / 2)
            mass_add(&early, cohort->mass, born > start);
        else if (born <= start + width * (1 + OUTLINE_RECENT_SHARE) / 2)
            mass_add(&outline.recent,
                     (struct mass){cohort->mass.bytes, cohort->mass.bytes * cohort->mass.bytes,
                                   cohort->mass.blocks, cohort->mass.samples},
                     1);
    }
    /* Start-up is sampled thinly, so one heavy sample from then does not make a warm-up. */
    outline.warms_up =
        early.samples >= greater(2, outline.recent.samples) && early.bytes > outline.recent.bytes;
    if (traffic)
        *traffic = traffic_of(timeline, track, seen);
    return outline;
}

struct bytes_at track_bytes_at(const struct timeline *timeline, const struct track *track,
                               const bool *threads, uint32_t tick)
{
    if (tick < timeline->origin || tick > timeline->origin + timeline->last)
        return (struct bytes_at){0};
    uint32_t end = end_of(timeline, track), own = timeline_own(timeline, tick);
    double live = 0;
    FOR_EACH_COHORT(cohort, track, threads)
        if (timeline_own(timeline, cohort->birth) <= (own < end ? own : end) &&
            (cohort->death > tick || is_kept(timeline, cohort, end)))
            live += cohort->mass.bytes;
    double high = live;
    FOR_EACH(level, track->levels)
        if (level->epoch == tick && !threads)
            high = fmax(high, level->high);
    return (struct bytes_at){live, high};
}
