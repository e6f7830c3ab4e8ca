#include "trend/evidence.h"

#include <math.h>

#include "trend/ages.h"
#include "trend/counts.h"

struct growth evidence_growth(const struct history *history, enum picked picked)
{
    const struct timeline *timeline = history->timeline;
    struct growth growth = {0};
    bool is_collected = history->nature == NATURE_CLOSURES;
    if (timeline->can_judge && is_collected)
        growth = count_rule(history, COUNTS_SURE);
    /* Floors find what a line cannot, a late leak or one under peaks, but need more counts. */
    if (!timeline->can_judge || growth.rule || (is_collected && timeline->sparse))
        return growth;
    AUTO_FREE struct survivors survivors = survivors_of(history);
    bool has_ages = history->nature == NATURE_BLOCKS || history->nature == NATURE_PAGES;
    /* A job that runs for minutes is no leak in a daemon that has run for weeks. */
    double now = timeline_end(timeline);
    double shortest = fmin(fmax(now / 16, SHORTEST_TRAILING_MS), ENOUGH_TRAILING_MS);
    /* The age rule finds a late start by itself. The others need the last half and quarter. */
    if (!has_ages)
        shortest = fmin(shortest, now / 5);
    struct window window = {timeline_start(timeline), false, picked == PICKED_POOLED};
    do {
        if (has_ages)
            growth = age_rule(&survivors, window);
        if (!growth.rule && (picked == PICKED_ALONE || !has_ages))
            growth = floor_rule(history, window);
        window.start_ms = (window.start_ms + now) / 2;
        window.trailing = true;
    } while (!growth.rule && now - window.start_ms >= shortest &&
             timeline_is_fine(timeline, window.start_ms));
    return growth;
}

static bool never_falls(const struct history *history)
{
    for (uint32_t epoch = history->timeline->first + 1; epoch <= history->timeline->last; epoch++)
        if (history->epochs[epoch].low < 0.98 * history->epochs[epoch - 1].live)
            return false;
    return true;
}

/* Also gives the bytes by which the floor rose in the second half. */
static enum shape shape_of(const struct history *history, double noise, double *rise)
{
    enum { HALF = FLOOR_STEPS / 2, TOP = FLOOR_STEPS - 1 };
    const struct timeline *timeline = history->timeline;
    double start = timeline_start(timeline), now = timeline_end(timeline), most = 0;
    for (uint32_t epoch = timeline->first + 1; epoch <= timeline->last; epoch++)
        most = greater(most, history->epochs[epoch].high);
    struct floors floors = floors_of(history, start, now);
    const double *low = floors.low;
    double tolerance = fmax(fmax(2 * noise, low[TOP] / 50), growth_least_bytes(now - start) / 4);
    double least = low[TOP];
    for (int j = HALF; j < TOP; j++) {
        tolerance = fmax(tolerance, 2 * (low[j] - low[j + 1]));
        least = fmin(least, low[j]);
    }
    double late = low[TOP] - low[HALF], early = low[HALF] - low[2];
    *rise = late;
    if (late <= tolerance)
        return least <= most / 4 ? SHAPE_TRANSIENT : SHAPE_PLATEAU;
    /* With only a few samples, even a steady rise comes in uneven steps. */
    bool is_coarse = nature_is_counted(history->nature) && fmax(late, early) < 16 * noise;
    /* Floors hide the latest rise, which on a stack without peaks is no peak either. */
    double top = never_falls(history) ? history->epochs[timeline->last].live : low[TOP];
    if (!is_coarse && top - low[TOP - 3] < fmax(late, early) / 4 &&
        (late < early || low[TOP] == low[TOP - 2]))
        return SHAPE_LEVELLING;
    return SHAPE_RISING;
}

static struct big_block big_block_of(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    uint32_t birth = timeline->last;
    double held = history->epochs[birth].live;
    while (birth && history->epochs[birth - 1].live >= 0.8 * held)
        birth--;
    /* Its weight dominates the squares. A sample that stands for many blocks does not count. */
    struct mass mass = history->epochs[birth].kept;
    if (mass.squares < 0.64 * held * held || mass.blocks >= mass.samples + 0.5 ||
        history->nature != NATURE_BLOCKS)
        return (struct big_block){0};
    return (struct big_block){
        held, timeline->ms[birth] > settled_ms(timeline_start(timeline), timeline_end(timeline))};
}

/* A leak that ran throughout left survivors in the emptiest quarter, and in the middle three. */
static void bound_by_survivors(struct evidence *evidence, const struct survivors *survivors,
                               double noise)
{
    static const double spans[][2] = {
        {0, 0.25}, {0.25, 0.5}, {0.5, 0.75}, {0.75, 1}, {0.125, 0.875}};
    const struct history *history = survivors->history;
    double start = timeline_start(history->timeline), width = timeline_width(history->timeline);
    double kept_rate = INFINITY, born_bytes[COUNT_OF(spans)];
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        struct mass born =
            survivors_between(survivors, start + width * spans[i][0], start + width * spans[i][1]);
        double most = born.bytes + Z_99 * sqrt(fmax(born.squares, 0)) + UNSAMPLED_99 * noise;
        double minutes = width / MINUTE_MS * (spans[i][1] - spans[i][0]);
        born_bytes[i] = born.bytes;
        evidence->ceiling = fmin(evidence->ceiling, most / minutes);
        kept_rate = fmin(kept_rate, born.samples >= LEAST_SAMPLES ? born.bytes / minutes : 0);
    }
    /* A cache that fills ever more slowly has fewer in each quarter than in the one before. */
    bool slows = born_bytes[3] < born_bytes[1] / 2;
    if (kept_rate > 0 && !slows && history->nature == NATURE_BLOCKS &&
        !floor_is_capped(history, start, start + width, kept_rate))
        evidence->kept_rate = kept_rate;
}

static void describe(struct evidence *evidence, const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    AUTO_FREE struct survivors survivors = survivors_of(history);
    double noise =
        history_noise(history, settled_ms(timeline_start(timeline), timeline_end(timeline)));
    double rise, minutes = timeline_width(timeline) / MINUTE_MS;
    evidence->shape = shape_of(history, noise, &rise);
    evidence->block = big_block_of(history);
    bound_by_survivors(evidence, &survivors, noise);
    /* Survivors do not bound reused pages, counts, or a buffer that is replaced as it grows. */
    if (history->nature != NATURE_BLOCKS || evidence->shape == SHAPE_RISING)
        evidence->ceiling = fmax(evidence->ceiling, 2 * evidence->drift);
    if (evidence->shape == SHAPE_RISING)
        evidence->ceiling = fmax(evidence->ceiling, rise / minutes);
    if (evidence->block.is_new && evidence->shape != SHAPE_TRANSIENT)
        evidence->ceiling = fmax(evidence->ceiling, evidence->block.bytes / minutes);
    if (evidence->growth.rule || evidence->live + evidence->drift <= 0)
        return;
    if (!nature_is_counted(history->nature))
        evidence->past = age_rule_past(&survivors);
    if (!evidence->past.rule)
        evidence->uneven = history->nature == NATURE_CLOSURES ? count_rule(history, COUNTS_UNEVEN)
                                                              : floor_uneven_rise(history);
}

static void trace(struct evidence *evidence, const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    AUTO_FREE double *piled = history_piled(history, &evidence->growth, timeline->ms);
    uint32_t epoch = timeline->first + 1;
    for (int point = 0; point < SERIES_POINTS; point++) {
        double earlier = timeline_width(timeline) * (SERIES_POINTS - 1 - point) / SERIES_POINTS;
        uint32_t end = timeline_tick(timeline, timeline_end(timeline) - earlier);
        double low = history->epochs[end].live;
        for (; epoch <= end; epoch++) {
            const struct moment *moment = &history->epochs[epoch];
            low = lesser(low, moment->low);
            evidence->peak = greater(evidence->peak, moment->high);
            evidence->allocated += moment->allocated.bytes;
            evidence->touched += lesser(moment->kept.bytes, moment->kept.blocks * SMALL_PAGE_BYTES);
        }
        evidence->floors[point] = low;
        evidence->piled[point] = piled[end];
    }
}

/* Too few dumps for a verdict still differ from one another. */
static double plain_slope(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    uint32_t first = timeline->first ?: 1;
    if (!timeline->imported || first >= timeline->last ||
        timeline->ms[first] >= timeline_end(timeline))
        return 0;
    return (history->epochs[timeline->last].live - history->epochs[first].live) /
           (timeline_end(timeline) - timeline->ms[first]) * MINUTE_MS;
}

struct evidence evidence_of(const struct history *history, struct growth growth, struct growth loss,
                            uint32_t surge_tick)
{
    const struct timeline *timeline = history->timeline;
    double live = history->epochs[timeline->last].live;
    struct evidence evidence = {
        .nature = history->nature,
        .growth = growth,
        .drift = timeline->can_judge ? floor_drift(history, 0).rate : plain_slope(history),
        .ceiling = INFINITY,
        .loss = loss,
        .live = live,
        .change = live - (timeline->first ? history->epochs[timeline->first].live : 0),
        .surge = live - history->epochs[surge_tick].live,
    };
    trace(&evidence, history);
    if (timeline->can_judge)
        describe(&evidence, history);
    return evidence;
}
