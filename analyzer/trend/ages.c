#include "trend/ages.h"

#include <math.h>

enum { PARTS = 16 };

/* No sample in a sum is heavier than this (Samuelson's inequality). */
static double heaviest(struct mass mass)
{
    if (mass.samples <= 1)
        return mass.bytes;
    double mean = mass.bytes / mass.samples, spread = fmax(mass.squares - mass.bytes * mean, 0);
    return fmin(mean + sqrt(spread * (mass.samples - 1) / mass.samples), mass.bytes);
}

/*
 * One sample that was drawn during a burst, or in a shared stratum, can outweigh hundreds. Up to
 * four such are cut down to the usual weight.
 */
static void trim(struct survivors *survivors, uint32_t first, uint32_t last)
{
    struct mass *kept = survivors->before;
    for (int round = 0; round < 4; round++) {
        struct mass total = {0};
        uint32_t worst = first;
        double weight = 0;
        for (uint32_t epoch = first; epoch <= last; epoch++) {
            mass_add(&total, kept[epoch], 1);
            if (kept[epoch].bytes > weight && heaviest(kept[epoch]) > weight) {
                weight = heaviest(kept[epoch]);
                worst = epoch;
            }
        }
        if (total.samples < LEAST_DOUBTED_SAMPLES)
            return;
        double usual = (total.bytes - weight) / (total.samples - 1);
        /* A block that is simply large is no accident of sampling, and is trimmed less readily. */
        bool by_chance = kept[worst].blocks >= kept[worst].samples + 8;
        if (weight < total.bytes / (by_chance ? 24 : 8) || weight < 16 * usual)
            return;
        double left = kept[worst].bytes - weight + usual;
        kept[worst].blocks =
            fmax(kept[worst].blocks * left / kept[worst].bytes, kept[worst].samples);
        kept[worst].squares = fmax(kept[worst].squares - weight * weight, 0) + usual * usual;
        kept[worst].bytes = left;
        survivors->trimmed_bytes += weight - usual;
    }
}

struct survivors survivors_of(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    struct survivors survivors = {xmalloc((timeline->last + 1) * sizeof(struct mass)), history};
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++)
        survivors.before[epoch] = history->epochs[epoch].kept;
    /* Neither the start-up's blocks nor the young ones say what the usual weight is. */
    double start = timeline_start(timeline), end = timeline_end(timeline);
    trim(&survivors, timeline_tick(timeline, settled_ms(start, end)) + 1,
         timeline_tick(timeline, end - (end - start) / 8));
    for (uint32_t epoch = 1; epoch <= timeline->last; epoch++)
        mass_add(&survivors.before[epoch], survivors.before[epoch - 1], 1);
    return survivors;
}

/* Births are taken to be spread evenly within an epoch. */
static struct mass born_before(const struct survivors *survivors, double ms)
{
    const struct timeline *timeline = survivors->history->timeline;
    uint32_t tick = timeline_tick(timeline, ms);
    struct mass mass = survivors->before[tick];
    if (tick < timeline->last && ms > timeline->ms[tick]) {
        double part = (ms - timeline->ms[tick]) / (timeline->ms[tick + 1] - timeline->ms[tick]);
        mass_add(&mass, survivors->before[tick + 1], part);
        mass_add(&mass, survivors->before[tick], -part);
    }
    return mass;
}

struct mass survivors_between(const struct survivors *survivors, double from_ms, double until_ms)
{
    struct mass mass = born_before(survivors, until_ms);
    mass_add(&mass, born_before(survivors, from_ms), -1);
    return mass;
}

/* The survivors born in a span. */
struct fit {
    double from_ms, until_ms;
    struct mass mass;
    double samples; /* how many of equal weight would be as precise */
    double centre;  /* of the births, from 0 to 1; a steady leak has 0.5 */
    double variance;
    bool spread; /* each quarter has its share */
    int empty_parts;
};

static struct fit fit_span(const struct survivors *survivors, double from_ms, double until_ms)
{
    struct fit fit = {from_ms, until_ms, survivors_between(survivors, from_ms, until_ms)};
    double total = fit.mass.bytes, upto[PARTS + 1], scatter = 0;
    if (total <= 0 || fit.mass.squares <= 0)
        return fit;
    for (int i = 0; i <= PARTS; i++)
        upto[i] = born_before(survivors, from_ms + (until_ms - from_ms) * i / PARTS).bytes;
    fit.spread = true;
    for (int i = 0; i < PARTS; i++) {
        fit.centre += (upto[i + 1] - upto[i]) / total * (i + 0.5) / PARTS;
        fit.empty_parts += upto[i + 1] - upto[i] < total / PARTS / 16;
        if (i % 2 == 0)
            scatter += pow(upto[i + 2] - upto[i] - total / 8, 2) * 8 / 7;
        if (i % 4 == 0)
            fit.spread &= upto[i + 4] - upto[i] >= total * QUARTER_SHARE;
    }
    fit.samples = total * total / fit.mass.squares;
    /* Blocks that leak in batches vary by more than their count suggests. */
    fit.variance = fmax(fit.mass.squares, scatter);
    return fit;
}

/*
 * Bytes freed at an age of at least `lifetime_ms`. Those before a trailing window count less, or
 * weeks of rare long lives would hide a leak that has just begun. In plain proportion they would
 * count too little against the start of the next long peak.
 */
static double freed_old(const struct history *history, double start_ms, double lifetime_ms)
{
    const struct timeline *timeline = history->timeline;
    double earlier = sqrt(fmin((timeline_end(timeline) - start_ms) / (start_ms + 1), 1)), bytes = 0;
    FOR_EACH(death, history->deaths)
        if (death->lifetime_ms >= lifetime_ms)
            bytes += death->mass.bytes * (timeline->ms[death->epoch] > start_ms ? 1 : earlier);
    return bytes;
}

/* The longest time in a span during which no survivor was born. */
static double longest_gap(const struct history *history, double from_ms, double until_ms)
{
    const struct timeline *timeline = history->timeline;
    double longest = 0, since = -1;
    for (uint32_t epoch = timeline_tick(timeline, from_ms) + 1;
         epoch <= timeline->last && timeline->ms[epoch] <= until_ms; epoch++) {
        if (history->epochs[epoch].kept.samples <= 0)
            continue;
        if (since >= 0)
            longest = fmax(longest, timeline->ms[epoch - 1] - since);
        since = timeline->ms[epoch];
    }
    return longest;
}

/* Whether a span has far fewer survivors than the fit's rate predicts, beyond chance or habit. */
static bool is_lull(const struct survivors *survivors, const struct fit *fit, double from_ms,
                    double until_ms)
{
    double scale = (until_ms - from_ms) / (fit->until_ms - fit->from_ms);
    return scale * fit->samples >= 5 &&
           survivors_between(survivors, from_ms, until_ms).bytes <=
               scale * fit->mass.bytes * LULL_PACE &&
           until_ms - from_ms > 1.5 * longest_gap(survivors->history, fit->from_ms, fit->until_ms);
}

/* The tick at which the survivors' total lies furthest below (-1) or above (+1) a straight line. */
static double turning_point(const struct survivors *survivors, double from_ms, double until_ms,
                            double side)
{
    const struct timeline *timeline = survivors->history->timeline;
    double base = born_before(survivors, from_ms).bytes;
    double slope = (born_before(survivors, until_ms).bytes - base) / (until_ms - from_ms);
    double best_ms = side < 0 ? from_ms : until_ms, best = 0;
    for (uint32_t tick = timeline_tick(timeline, from_ms) + 1;
         tick <= timeline->last && timeline->ms[tick] < until_ms; tick++) {
        double off =
            side * (survivors->before[tick].bytes - base - slope * (timeline->ms[tick] - from_ms));
        if (off > best) {
            best = off;
            best_ms = timeline->ms[tick];
        }
    }
    return best_ms;
}

static struct growth measure(const struct survivors *survivors, const struct fit *fit)
{
    double minutes = (fit->until_ms - fit->from_ms) / MINUTE_MS, rate = fit->mass.bytes / minutes;
    double half = sqrt(fit->variance) / fit->mass.bytes;
    /* The square root of a Poisson count is nearly normal, with a deviation of one half. */
    return (struct growth){
        .rule = RULE_AGES,
        .rate = rate,
        .end_rate = rate,
        .low = rate * pow(fmax(1 - half, 0), 2),
        .high = rate * pow(1 + half, 2) + survivors->trimmed_bytes / minutes,
        /* A difference of running totals leaves a trace of rounding. */
        .blocks = fit->mass.blocks > 1e-6 ? fit->mass.blocks / minutes : 0,
        .from_ms = fit->from_ms,
        .until_ms = fit->until_ms,
    };
}

/* Every quarter of the fit had its share, so a turn that leaves little of it is only one lump. */
static bool can_narrow(const struct fit *fit, const struct fit *part)
{
    return part->spread && part->until_ms - part->from_ms >= (fit->until_ms - fit->from_ms) / 2;
}

/* Narrows or widens the fit to the time for which the leak has run. Returns when it began. */
static double find_onset(const struct survivors *survivors, struct fit *fit)
{
    double earliest = fmin(fit->from_ms, fit->until_ms / 16);
    double onset = turning_point(survivors, earliest, fit->until_ms, -1);
    struct fit since = fit_span(survivors, onset, fit->until_ms);
    if (!can_narrow(fit, &since) || !is_lull(survivors, &since, earliest, onset))
        return 0;
    if (onset > timeline_start(survivors->history->timeline))
        *fit = since;
    return onset;
}

/* Narrows the fit if the leak has ended. Returns when, or 0. */
static double find_end(const struct survivors *survivors, struct fit *fit)
{
    const struct timeline *timeline = survivors->history->timeline;
    double now = timeline_end(timeline), stop = turning_point(survivors, fit->from_ms, now, 1);
    struct fit before = fit_span(survivors, fit->from_ms, fmin(stop, fit->until_ms));
    /* A stack that shares a busy stratum goes unsampled for up to a sixteenth of a young run. */
    if (!can_narrow(fit, &before) || now - stop < fmin(now / 12, 2 * MINUTE_MS) ||
        !is_lull(survivors, &before, stop, now))
        return 0;
    *fit = before;
    return stop;
}

static bool is_convincing(const struct survivors *survivors, struct window window,
                          const struct fit *fit)
{
    const struct history *history = survivors->history;
    double width = timeline_end(history->timeline) - window.start_ms;
    double settled = settled_ms(window.start_ms, timeline_end(history->timeline));
    double middling = freed_old(history, window.start_ms, width * CHURN_LIFE);
    bool churns = middling > fit->mass.bytes / 8;
    /*
     * A stack that rises and falls at random leaves survivors too, but in clumps. Its lives are of
     * all lengths, unlike those of a table that is rebuilt now and then.
     */
    bool wanders = churns && middling > 1.1 * freed_old(history, window.start_ms, width / 32);
    bool clumped = fit->variance > 2 * fit->mass.squares &&
                   pow(fit->mass.bytes, 2) < LEAST_DOUBTED_SAMPLES * fit->variance;
    if (wanders && (clumped || fit->empty_parts > 1 + 96 / fit->samples))
        return false;
    /* The fit leaves out young blocks. Without any, it is a cache that filled some time ago. */
    double busy_ms = history->timeline->busy_ms;
    struct mass latest = survivors_between(survivors, busy_ms - width / 4, busy_ms);
    if (latest.samples < 0.5)
        return false;
    bool doubted = window.pooled || window.trailing || fit->from_ms > settled || churns;
    /* In a cache that fills ever more slowly, most survivors were born early. */
    return fit->spread && fit->samples >= (doubted ? LEAST_DOUBTED_SAMPLES : LEAST_SAMPLES) &&
           fit->centre >=
               (window.pooled ? LEAST_POOLED_CENTRE : LEAST_CENTRE) + 1.2 / fit->samples &&
           fit->mass.bytes >= history_least_growth(history, width);
}

/* In a full cache, the entries that last can push out those that do not, while the total stays. */
static bool only_displaces(const struct history *history, struct window window,
                           const struct fit *fit, const struct growth *growth)
{
    double now = timeline_end(history->timeline);
    return freed_old(history, window.start_ms, (now - window.start_ms) * CHURN_LIFE) >=
               fit->mass.bytes / 2 &&
           floor_is_capped(history, fmax(window.start_ms, growth->began_ms),
                           growth->stopped_ms ?: now, growth->rate);
}

/* Sets the rate at the end, if the pace has changed at some moment by more than chance. */
static void find_change(const struct survivors *survivors, double until_ms, struct growth *growth)
{
    const struct timeline *timeline = survivors->history->timeline;
    double most_errors = CHANGE_ERRORS;
    for (int side = -1; side <= 1; side += 2) {
        double turn = turning_point(survivors, growth->from_ms, until_ms, side);
        double early_ms = turn - growth->from_ms, late_ms = until_ms - turn;
        if (fmin(early_ms, late_ms) < (until_ms - growth->from_ms) / PARTS ||
            timeline_tick(timeline, turn) + 4 > timeline_tick(timeline, until_ms))
            continue;
        struct fit early = fit_span(survivors, growth->from_ms, turn),
                   late = fit_span(survivors, turn, until_ms);
        double scale = late_ms / early_ms, expected = early.mass.bytes * scale;
        double errors =
            fabs(late.mass.bytes - expected) /
            sqrt(fmax(late.variance, early.variance * scale) + early.variance * scale * scale);
        /* A single batch of blocks is not a change of pace, so the later ones must be spread. */
        if (errors > most_errors && (late.mass.bytes > expected * CHANGE_RATIO
                                         ? late.spread
                                         : late.mass.bytes < expected / CHANGE_RATIO)) {
            most_errors = errors;
            growth->end_rate = late.mass.bytes / late_ms * MINUTE_MS;
            growth->changed_ms = turn;
        }
    }
}

/* The blocks that are well past an age, from when they began to be spread over the time. */
static struct fit fit_older(const struct survivors *survivors, struct window window, double life_ms)
{
    const struct timeline *timeline = survivors->history->timeline;
    double now = timeline_end(timeline), width = now - window.start_ms;
    double from = settled_ms(window.start_ms, now),
           youngest = fmin(life_ms + fmin(life_ms, width / 8), width / 2);
    double until = timeline->ms[timeline_tick(timeline, fmin(now - youngest, timeline->busy_ms))];
    if (until - from < width / 4)
        return (struct fit){0};
    struct fit fit = fit_span(survivors, from, until);
    while (!fit.spread && fit.centre > 0.5 && until - (from += width / PARTS) >= width / 4)
        fit = fit_span(survivors, from, until);
    return fit;
}

/* The survivors beyond the first age that convinces. If none does, the fit is not `spread`. */
static struct fit fit_plateau(const struct survivors *survivors, struct window window)
{
    const struct history *history = survivors->history;
    double width = timeline_end(history->timeline) - window.start_ms;
    double start = window.start_ms,
           early = survivors_between(survivors, start, start + width / 2).bytes;
    /* Only long lives justify the short fit that they leave, in which a cache seems not to fill. */
    bool lives_long = start >= width / 2 || freed_old(history, start, width / 5) > early / 8;
    double longest =
        lives_long && !window.trailing && !window.pooled ? LONGEST_LIFE : LONGEST_LIFE / 2;
    for (double life = SHORTEST_LIFE;; life = fmin(life * 2, longest)) {
        struct fit fit = fit_older(survivors, window, life * width);
        fit.spread =
            fit.spread &&
            freed_old(history, window.start_ms, life * width) <= fit.mass.bytes * FREED_SHARE &&
            is_convincing(survivors, window, &fit);
        if (fit.spread || life >= longest)
            return fit;
    }
}

struct growth age_rule(const struct survivors *survivors, struct window window)
{
    const struct history *history = survivors->history;
    const struct timeline *timeline = history->timeline;
    double now = timeline_end(timeline), width = now - window.start_ms;
    struct fit fit = fit_plateau(survivors, window);
    if (!fit.spread)
        return (struct growth){0};
    double began = find_onset(survivors, &fit), stopped = find_end(survivors, &fit);
    if ((window.trailing && began < window.start_ms - width) ||
        (stopped && timeline->busy_ms - stopped > width * STOPPED_SHARE))
        return (struct growth){0};
    struct growth growth = measure(survivors, &fit);
    growth.began_ms = began;
    growth.stopped_ms = stopped;
    /* Where no block is freed old, the young ones tell the pace too. */
    bool churns =
        freed_old(history, window.start_ms, width * CHURN_LIFE) > fit.mass.bytes * FREED_SHARE;
    if (stopped)
        growth.end_rate = 0;
    else
        find_change(survivors,
                    churns ? fit.until_ms : fmin(now - 2 * width * CHURN_LIFE, timeline->busy_ms),
                    &growth);
    return only_displaces(history, window, &fit, &growth) ? (struct growth){0} : growth;
}

struct growth age_rule_past(const struct survivors *survivors)
{
    const struct timeline *timeline = survivors->history->timeline;
    double start = timeline_start(timeline), now = timeline_end(timeline);
    double least = history_least_growth(survivors->history, now - start);
    if (survivors->before[timeline->last].bytes < least)
        return (struct growth){0};
    double stop = turning_point(survivors, start, now, 1);
    /* A leak in the second half leaves the total below the line until its very end. */
    double onset = turning_point(survivors, start, now, -1);
    if (onset < stop || stop == now)
        stop = turning_point(survivors, onset < stop ? onset : start, now, 1);
    onset = turning_point(survivors, start, stop, -1);
    struct fit fit = fit_span(survivors, onset, stop);
    if (!is_lull(survivors, &fit, start, onset))
        fit = fit_span(survivors, start, stop);
    /* Every program allocates lasting blocks while it starts up, and that is no past leak. */
    bool start_up = fit.from_ms < now / 16 && stop < now / 5;
    if (start_up || !fit.spread || fit.samples < LEAST_DOUBTED_SAMPLES ||
        timeline_tick(timeline, stop) < timeline_tick(timeline, fit.from_ms) + 4 ||
        fit.mass.bytes < least || !is_lull(survivors, &fit, stop, now) ||
        now - stop < (now - start) / 8 ||
        freed_old(survivors->history, start, (now - stop) / 2) > fit.mass.bytes * FREED_SHARE)
        return (struct growth){0};
    struct growth growth = measure(survivors, &fit);
    growth.began_ms = fit.from_ms;
    growth.stopped_ms = stop;
    growth.end_rate = 0;
    return growth;
}
