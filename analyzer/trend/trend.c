#include "trend/trend.h"

#include <math.h>

#include "trend/rules.h"

static bool is_fine_enough(const struct timeline *timeline, double start_ms)
{
    uint32_t before = timeline_tick(timeline, start_ms), ticks = 0;
    double widest = 0;
    for (uint32_t tick = before + 1; tick <= timeline->last; tick++) {
        widest = greater(widest, timeline->ms[tick] - timeline->ms[before]);
        if (!timeline->imported || timeline->counted[tick]) {
            before = tick;
            ticks++;
        }
    }
    return ticks >= (timeline->imported ? TREND_LEAST_DUMPS : 16) &&
           widest <= (timeline_end(timeline) - start_ms) / 3;
}

bool trend_can_judge(const struct timeline *timeline)
{
    /* Whoever profiles a short job with another tool still wants to know what grew in it. */
    return (timeline->imported ||
            timeline_end(timeline) - timeline_start(timeline) >= TREND_LEAST_MS) &&
           is_fine_enough(timeline, timeline_start(timeline));
}

struct trend trend_find(const struct history *history, bool pooled)
{
    const struct timeline *timeline = history->timeline;
    struct trend trend = {.verdict = VERDICT_TOO_EARLY};
    if (!trend_can_judge(timeline))
        return trend;
    __attribute__((cleanup(survivors_release))) struct survivors survivors;
    survivors_init(&survivors, history);

    /* A job that runs for minutes is no leak in a daemon that has run for weeks. */
    double now = timeline_end(timeline);
    double shortest = fmin(fmax(now / 16, 2 * MINUTE_MS), 20 * MINUTE_MS);
    /* The age rule finds a late start by itself. Counts need the last half, and the last quarter.
     */
    if (history->nature == NATURE_COUNTS)
        shortest = fmin(shortest, now / 5);
    struct look look = {timeline_start(timeline), false, pooled};
    bool has_ages = history->nature != NATURE_COUNTS;
    do {
        if (has_ages && age_rule(&survivors, look, &trend.growth))
            trend.verdict = VERDICT_LEAK;
        else if (((!pooled && !history->only_ages) || !has_ages) &&
                 floor_rule(history, look, &trend.growth))
            trend.verdict = VERDICT_GROWING;
        look.start_ms = (look.start_ms + now) / 2;
        look.trailing = true;
    } while (!verdict_is_finding(trend.verdict) && now - look.start_ms >= shortest &&
             is_fine_enough(timeline, look.start_ms));
    if (!verdict_is_finding(trend.verdict))
        trend.growth = (struct growth){0};
    return trend;
}

static bool never_falls(const struct history *history, uint32_t from, uint32_t until)
{
    for (uint32_t epoch = from + 1; epoch <= until; epoch++)
        if (history->epochs[epoch].low < 0.98 * history->epochs[epoch - 1].live)
            return false;
    return true;
}

/* Also gives the bytes by which the floor rose in the second half. */
static enum verdict shape_of(const struct history *history, double noise, double *rise)
{
    enum { HALF = FLOOR_WINDOWS / 2, TOP = FLOOR_WINDOWS - 1 };
    const struct timeline *timeline = history->timeline;
    double start = timeline_start(timeline), now = timeline_end(timeline), most = 0;
    for (uint32_t epoch = timeline->first + 1; epoch <= timeline->last; epoch++)
        most = greater(most, history->epochs[epoch].high);
    /* What it held for the last quarter is no peak, though the exit has freed it. */
    uint32_t end = history_settled_end(history);
    for (uint32_t epoch = timeline_tick(timeline, timeline->ms[end] - (now - start) / 4) + 1;
         epoch <= end && end < timeline->last; epoch++)
        end = history->epochs[epoch].low > most / 4 ? end : timeline->last;
    now = timeline->ms[end];
    struct floors floors = floors_of(history, start, now);
    const double *low = floors.low;
    double tolerance = fmax(fmax(2 * noise, low[TOP] / 50), trend_least_bytes(now - start) / 4);
    double least = low[TOP];
    for (int j = HALF; j < TOP; j++) {
        tolerance = fmax(tolerance, 2 * (low[j] - low[j + 1]));
        least = fmin(least, low[j]);
    }
    double late = low[TOP] - low[HALF], early = low[HALF] - low[2];
    *rise = late;
    if (late <= tolerance)
        return least <= most / 4 ? VERDICT_TRANSIENT : VERDICT_PLATEAU;
    /* A few samples come unevenly, whatever they are samples of. */
    bool is_coarse = history->nature == NATURE_COUNTS && fmax(late, early) < 16 * noise;
    /* Floors hide the latest rise, which on a stack without peaks is no peak either. */
    double top = never_falls(history, timeline->first, end) ? history->epochs[end].live : low[TOP];
    if (!is_coarse && top - low[TOP - 3] < fmax(late, early) / 4 &&
        (late < early || low[TOP] == low[TOP - 2]))
        return VERDICT_LEVELLING;
    return VERDICT_TOO_EARLY;
}

static bool is_big_block(struct mass mass, double held)
{
    /* Its weight dominates the squares. A sample that stands for many blocks does not count. */
    return mass.squares >= 0.64 * held * held && mass.blocks < mass.samples + 0.5;
}

struct big_block trend_big_block(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    uint32_t end = history_settled_end(history), birth = end;
    double held = history->epochs[end].live;
    while (birth && history->epochs[birth - 1].live >= 0.8 * held)
        birth--;
    bool found = is_big_block(history->epochs[birth].kept, held);
    /* The exit may have freed it too young for that to count as teardown. */
    FOR_EACH(death, history->deaths)
        found |= death->epoch > end && is_big_block(death->mass, held);
    if (!found || history->nature != NATURE_BLOCKS)
        return (struct big_block){0};
    bool is_new =
        timeline->ms[birth] > settled_ms(timeline_start(timeline), timeline_end(timeline));
    return (struct big_block){held, is_new, is_new && history->epochs[birth - 1].low >= held / 3};
}

struct trend trend_describe(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    struct trend trend = {.verdict = VERDICT_TOO_EARLY, .ceiling = INFINITY};
    if (!trend_can_judge(timeline))
        return trend;
    __attribute__((cleanup(survivors_release))) struct survivors survivors;
    survivors_init(&survivors, history);
    double start = timeline_start(timeline), width = timeline_end(timeline) - start;
    double noise = history_noise(history, settled_ms(start, start + width)),
           minutes = width / MINUTE_MS;
    double rise;
    trend.verdict = shape_of(history, noise, &rise);

    /* A leak that ran throughout left survivors in the emptiest quarter, and in the middle three.
     */
    enum { LEAST_KEPT_SAMPLES = 8 };
    static const double spans[][2] = {
        {0, 0.25}, {0.25, 0.5}, {0.5, 0.75}, {0.75, 1}, {0.125, 0.875}};
    double kept_rate = INFINITY, born_bytes[COUNT_OF(spans)];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        struct mass born =
            survivors_between(&survivors, start + width * spans[i][0], start + width * spans[i][1]);
        double most = born.bytes + 2.3 * sqrt(fmax(born.squares, 0)) + 4.6 * noise;
        born_bytes[i] = born.bytes;
        double span_minutes = minutes * (spans[i][1] - spans[i][0]);
        trend.ceiling = fmin(trend.ceiling, most / span_minutes);
        kept_rate =
            fmin(kept_rate, born.samples >= LEAST_KEPT_SAMPLES ? born.bytes / span_minutes : 0);
    }
    /* A cache that fills ever more slowly has fewer in each quarter than in the one before. */
    bool slows = born_bytes[3] < born_bytes[1] / 2;
    if (kept_rate > 0 && !slows && history->nature == NATURE_BLOCKS &&
        !floor_is_capped(history, start, start + width, kept_rate))
        trend.kept_rate = kept_rate;
    /* Survivors bound neither pages, which a runtime reuses, nor sparse counts, nor a buffer that
     * is replaced as it grows. */
    if (history->nature != NATURE_BLOCKS || trend.verdict == VERDICT_TOO_EARLY)
        trend.ceiling = fmax(trend.ceiling, 2 * trend_drift(history));
    if (trend.verdict == VERDICT_TOO_EARLY)
        trend.ceiling = fmax(trend.ceiling, rise / minutes);
    struct big_block block = trend_big_block(history);
    trend.enlarged = block.enlarged;
    if (block.is_new && trend.verdict != VERDICT_TRANSIENT)
        trend.ceiling = fmax(trend.ceiling, block.bytes / minutes);
    if (history->nature != NATURE_COUNTS && age_rule_past(&survivors, &trend.growth) &&
        trend.verdict == VERDICT_TOO_EARLY)
        trend.verdict = VERDICT_LEVELLING;
    return trend;
}

static struct floors settled_floors(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    return floors_of(history, timeline_start(timeline),
                     fmax(timeline_start(timeline), timeline->ms[history_settled_end(history)]));
}

/* Of the quarter from this window on, since a sixteenth may lie wholly within a peak. */
static double quarter_floor(const struct floors *floors, int first)
{
    double low = INFINITY;
    for (int j = first; j < first + FLOOR_WINDOWS / 4; j++)
        low = lesser(low, floors->low[j]);
    return low;
}

enum { THIRD_QUARTER = FLOOR_WINDOWS / 2, LAST_QUARTER = FLOOR_WINDOWS * 3 / 4 };

double trend_drift(const struct history *history)
{
    struct floors floors = settled_floors(history);
    double rise = quarter_floor(&floors, LAST_QUARTER) - quarter_floor(&floors, FLOOR_SKIPPED);
    double ms = floors.start_ms[LAST_QUARTER] - floors.start_ms[FLOOR_SKIPPED];
    return ms > 0 ? rise / ms * MINUTE_MS : 0;
}

double trend_late_rise(const struct history *history)
{
    struct floors floors = settled_floors(history);
    return quarter_floor(&floors, LAST_QUARTER) - quarter_floor(&floors, THIRD_QUARTER);
}
