#include "trend/history.h"

#include <math.h>

void history_init(struct history *history, const struct timeline *timeline)
{
    *history = (struct history){.timeline = timeline};
    history->epochs = xcalloc(timeline->last + 1, sizeof *history->epochs);
    history->changes = xcalloc(timeline->last + 1, sizeof *history->changes);
    history->changed = xcalloc(timeline->last / 64 + 1, sizeof *history->changed);
}

void history_release(struct history *history)
{
    free(history->epochs);
    free(history->changes);
    free(history->changed);
    free(history->deaths.items);
}

void history_clear(struct history *history)
{
    memset(history->epochs, 0, (history->timeline->last + 1) * sizeof *history->epochs);
    history->deaths.count = 0;
    history->forgotten = 0;
    history->nature = NATURE_BLOCKS;
}

/* Whether what it freed around an epoch made way for as much again, as when a vector doubles. */
static bool is_replacement(const struct timeline *timeline, const struct track *track,
                           uint32_t epoch)
{
    double born = 0, died = 0;
    FOR_EACH_COHORT(cohort, track, (const bool *)NULL) {
        bool is_new = timeline_own(timeline, cohort->birth) + 1 >= epoch;
        uint32_t death =
            cohort->death == EPOCH_NEVER ? UINT32_MAX : timeline_own(timeline, cohort->death);
        born += is_new && death > epoch + 1 ? cohort->mass.bytes : 0;
        died += !is_new && death >= epoch && death <= epoch + 1 ? cohort->mass.bytes : 0;
    }
    return died > 0 && born >= 0.9 * died;
}

/*
 * Near the end of a process, a track that has stopped allocating and frees its old blocks is being
 * torn down. That would hide a leak which the program cleans up on exit, so from the epoch that
 * this returns its frees do not count.
 */
static inline uint32_t teardown_of(const struct timeline *timeline, const struct track *track)
{
    uint32_t first = timeline->closing, latest = 0;
    for (uint32_t i = 0; first <= timeline->last && i < track->dead.count; i++)
        if (track->dead.items[i].lifetime_ms >= timeline->teardown_age_ms &&
            track->dead.items[i].death > latest)
            latest = track->dead.items[i].death;
    latest = timeline_own(timeline, latest);
    if (latest < first)
        return timeline->last + 1;
    for (uint32_t i = track->levels.count; i-- && first == timeline->closing;) {
        uint32_t epoch = timeline_own(timeline, track->levels.items[i].epoch);
        if (epoch <= timeline->closing)
            break;
        first = track->levels.items[i].samples > 0 ? epoch : first;
    }
    if (latest >= first && is_replacement(timeline, track, first))
        first += 2;
    return latest >= first ? first : timeline->last + 1;
}

static bool is_kept(const struct timeline *timeline, const struct cohort *cohort, uint32_t teardown)
{
    uint32_t death = timeline_own(timeline, cohort->death);
    return cohort->death == EPOCH_NEVER || death >= teardown ||
           (death >= timeline->clearance &&
            timeline_own(timeline, cohort->birth) < timeline->clearance);
}

static void note_change(struct history *history, uint32_t epoch, double bytes)
{
    history->epochs[epoch].live += bytes;
    history->changes[epoch] += bytes;
    history->changed[epoch / 64] |= UINT64_C(1) << epoch % 64;
}

/* `live` is the track's own bytes at the level's tick. */
static inline void add_level(struct history *history, const struct level *level, double live,
                             uint32_t teardown, const bool *threads)
{
    uint32_t epoch = timeline_own(history->timeline, level->epoch);
    struct moment *moment = &history->epochs[epoch];
    /* Levels are not kept by thread. */
    if (!threads) {
        moment->low += epoch < teardown ? lesser(level->low - live, 0) : 0;
        moment->high += greater(level->high - live, 0);
    }
    moment->allocated_bytes += level->bytes;
    moment->allocated_blocks += level->blocks;
    moment->samples += level->samples;
}

/* Takes the track's changes in order, and leaves none. */
static void add_levels(struct history *history, const struct track *track, uint32_t teardown,
                       const bool *threads)
{
    const struct timeline *timeline = history->timeline;
    const struct level *levels = track->levels.items;
    uint32_t next = 0, count = track->levels.count;
    double live = 0;
    for (uint32_t word = 0; word <= timeline->last / 64; word++) {
        for (uint64_t bits = history->changed[word]; bits; bits &= bits - 1) {
            uint32_t epoch = word * 64 + (uint32_t)__builtin_ctzll(bits);
            for (; next < count && timeline_own(timeline, levels[next].epoch) < epoch; next++)
                add_level(history, &levels[next], live, teardown, threads);
            live += history->changes[epoch];
            history->changes[epoch] = 0;
        }
        history->changed[word] = 0;
    }
    for (; next < count; next++)
        add_level(history, &levels[next], live, teardown, threads);
}

/* Until history_close, `live` is an epoch's change, and the extremes are distances from it. */
void history_add(struct history *history, const struct track *track, const bool *threads)
{
    const struct timeline *timeline = history->timeline;
    if (timeline_own(timeline, track->forgotten) > history->forgotten)
        history->forgotten = timeline_own(timeline, track->forgotten);
    history->nature = timeline_nature(timeline, track) ?: history->nature;
    /* Most tracks free each block before a tick sees it. */
    if (!(track->alive.count | track->dead.count)) {
        FOR_EACH(level, track->levels)
            add_level(history, level, 0, timeline->last + 1, threads);
        return;
    }
    uint32_t teardown = teardown_of(timeline, track);
    FOR_EACH_COHORT(cohort, track, threads) {
        uint32_t birth = timeline_own(timeline, cohort->birth),
                 death = timeline_own(timeline, cohort->death);
        note_change(history, birth, cohort->mass.bytes);
        if (is_kept(timeline, cohort, teardown)) {
            mass_add(&history->epochs[birth].kept, cohort->mass, 1);
            continue;
        }
        PUSH(history->deaths, (struct death){death, cohort->lifetime_ms, cohort->mass});
        note_change(history, death, -cohort->mass.bytes);
    }
    add_levels(history, track, teardown, threads);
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
}

void history_set(struct history *history, const struct track *track, const bool *threads)
{
    history_clear(history);
    history_add(history, track, threads);
    history_close(history);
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
    /* Passing blocks beside a buffer that stays as it is show that the work goes on. */
    for (uint32_t epoch = top + 1;
         epoch < last && history->epochs[epoch].live >= 0.99 * history->epochs[top].live; epoch++)
        top = history->epochs[epoch].samples > 0 ? epoch : top;
    bool torn_down = history->epochs[last].live < history->epochs[top].live / 2;
    /*
     * Later blocks show that the fall was no teardown, unless they are the buffer itself: a tick
     * may catch it between realloc's free and its allocation. A runtime touches fresh pages even
     * as it shuts down.
     */
    for (uint32_t epoch = top + 2; epoch <= last && history->nature == NATURE_BLOCKS; epoch++)
        torn_down &= history->epochs[epoch].samples <= 0 ||
                     history->epochs[epoch].high >= history->epochs[top].live;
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
        uint32_t end = history_settled_end(history);
        double least = history->epochs[end].live;
        for (uint32_t tick = timeline->last + 1; tick--;) {
            bytes[tick] = least = tick <= end ? lesser(least, history->epochs[tick].live) : least;
            least = tick <= end ? lesser(least, history->epochs[tick].low) : least;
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
            mass_add(&sum, (struct mass){level->bytes, 0, level->blocks, level->samples}, 1);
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
    uint32_t teardown = teardown_of(timeline, track);
    FOR_EACH_COHORT(cohort, track, threads) {
        double born = timeline->ms[timeline_own(timeline, cohort->birth)];
        mass_add(&seen, cohort->mass, timeline_own(timeline, cohort->birth) > timeline->first);
        if (!is_kept(timeline, cohort, teardown)) {
            outline.late_bytes +=
                timeline_own(timeline, cohort->death) >= timeline->closing ? cohort->mass.bytes : 0;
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
    outline.late_bytes += outline.kept.bytes;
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
    uint32_t teardown = teardown_of(timeline, track), own = timeline_own(timeline, tick);
    double live = 0;
    FOR_EACH_COHORT(cohort, track, threads)
        if (timeline_own(timeline, cohort->birth) <= own &&
            (cohort->death > tick || is_kept(timeline, cohort, teardown)))
            live += cohort->mass.bytes;
    double high = live;
    FOR_EACH(level, track->levels)
        if (level->epoch == tick && !threads)
            high = fmax(high, level->high);
    return (struct bytes_at){live, high};
}
