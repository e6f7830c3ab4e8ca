/*
 * The age rule. A leak leaves survivors from every part of the window, on a stack that otherwise
 * frees its blocks young. Peaks do not matter, since blocks younger than a cutoff are not counted.
 */
#include <math.h>

#include "trend/rules.h"

enum {
    PARTS = 16,
    LEAST_SAMPLES = 8,
    /* For evidence that is in any way second best: late, pooled, or on a stack with a past. */
    LEAST_DOUBTED_SAMPLES = 24,
    LEAST_PAGED_STEPS = 12,
    /* Old blocks that were freed may come to this fraction of the survivors. */
    FREED_SHARE = 32,
};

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
        /* A block that is simply large is no accident of sampling, and gets more benefit of doubt.
         */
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

void survivors_init(struct survivors *survivors, const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    *survivors =
        (struct survivors){history, xmalloc((timeline->last + 1) * sizeof(struct mass)), 0};
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++)
        survivors->before[epoch] = history->epochs[epoch].kept;
    /* Neither the start-up's blocks nor the young ones say what the usual weight is. */
    double start = timeline_start(timeline), end = timeline_end(timeline);
    trim(survivors, timeline_tick(timeline, settled_ms(start, end)) + 1,
         timeline_tick(timeline, end - (end - start) / 8));
    struct mass sum = {0};
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++) {
        mass_add(&sum, survivors->before[epoch], 1);
        survivors->before[epoch] = sum;
    }
}

void survivors_release(struct survivors *survivors)
{
    free(survivors->before);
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
    struct fit fit = {from_ms, until_ms, survivors_between(survivors, from_ms, until_ms), 0, 0,
                      0,       0};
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
            fit.spread &= upto[i + 4] - upto[i] >= total / 20;
    }
    fit.samples = total * total / fit.mass.squares;
    /* Blocks that leak in batches vary by more than their count suggests. */
    fit.variance = fmax(fit.mass.squares, scatter);
    return fit;
}

/* Bytes freed at an age of at least `lifetime_ms`, those before the window at a discount. */
static double freed_old(const struct history *history, double start_ms, double lifetime_ms,
                        bool forgive_one)
{
    const struct timeline *timeline = history->timeline;
    /* In proportion, a stack's rare long peaks would not count against the start of its next one.
     */
    double earlier = sqrt(fmin((timeline_end(timeline) - start_ms) / (start_ms + 1), 1));
    double bytes = 0, worst = 0;
    FOR_EACH(death, history->deaths) {
        if (death->lifetime_ms < lifetime_ms)
            continue;
        double share = timeline->ms[death->epoch] > start_ms ? 1 : earlier;
        bytes += share * death->mass.bytes;
        worst = fmax(worst, share * fmin(heaviest(death->mass),
                                         death->mass.bytes / sqrt(death->mass.samples)));
    }
    return forgive_one ? bytes - worst : bytes;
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
                    double until_ms, double fraction)
{
    double scale = (until_ms - from_ms) / (fit->until_ms - fit->from_ms);
    return scale * fit->samples >= 5 &&
           survivors_between(survivors, from_ms, until_ms).bytes <=
               scale * fit->mass.bytes * fraction &&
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
        .rate = rate,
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
    if (!can_narrow(fit, &since) || !is_lull(survivors, &since, earliest, onset, 1. / 8))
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
        !is_lull(survivors, &before, stop, now, 1. / 8))
        return 0;
    *fit = before;
    return stop;
}

static bool is_convincing(const struct survivors *survivors, struct look look,
                          const struct fit *fit)
{
    const struct history *history = survivors->history;
    double width = timeline_end(history->timeline) - look.start_ms;
    double settled = settled_ms(look.start_ms, timeline_end(history->timeline));
    double early_samples = survivors_between(survivors, look.start_ms, settled).samples;
    double middling = freed_old(history, look.start_ms, width / 128, false);
    bool churns = middling > fit->mass.bytes / 8;
    /*
     * A stack that rises and falls at random leaves survivors too, but in clumps. Its lives are of
     * all lengths, unlike those of a table that is rebuilt now and then.
     */
    bool wanders = churns && middling > 1.1 * freed_old(history, look.start_ms, width / 32, false);
    bool clumped = fit->variance > 2 * fit->mass.squares &&
                   pow(fit->mass.bytes, 2) < LEAST_DOUBTED_SAMPLES * fit->variance;
    if (wanders && (clumped || fit->empty_parts > 1 + 96 / fit->samples))
        return false;
    if (history->nature == NATURE_PAGES &&
        pow(fit->mass.bytes, 2) < LEAST_PAGED_STEPS * fit->variance)
        return false;
    /* A long cutoff must not hide that a cache filled up some time ago. */
    double busy_ms = history->timeline->busy_ms;
    struct mass latest = survivors_between(survivors, busy_ms - width / 4, busy_ms);
    if (latest.samples < 0.5)
        return false;
    /* Among few samples, one old block that was freed is enough to suggest a cache. */
    bool frees_old = freed_old(history, look.start_ms, width / 8, false) > 0;
    bool doubted = frees_old || look.pooled || look.trailing || fit->from_ms > settled ||
                   early_samples > fit->samples / 2 || churns;
    /* A cache that fills ever more slowly has its births early. */
    return fit->spread && fit->samples >= (doubted ? LEAST_DOUBTED_SAMPLES : LEAST_SAMPLES) &&
           fit->centre >= (look.pooled ? 0.41 : 0.35) + 1.2 / fit->samples &&
           fit->mass.bytes >= least_growth(history, width);
}

/* In a full cache, the entries that last can push out those that do not, while the total stays. */
static bool only_displaces(const struct history *history, struct look look, const struct fit *fit,
                           const struct growth *growth)
{
    double now = timeline_end(history->timeline);
    return freed_old(history, look.start_ms, (now - look.start_ms) / 128, false) >=
               fit->mass.bytes / 2 &&
           floor_is_capped(history, fmax(look.start_ms, growth->began_ms),
                           growth->stopped_ms ?: now, growth->rate);
}

static bool judge(const struct survivors *survivors, struct look look, double cutoff_ms,
                  double old_ms, struct growth *growth)
{
    const struct timeline *timeline = survivors->history->timeline;
    double now = timeline_end(timeline), width = now - look.start_ms;
    double from = settled_ms(look.start_ms, now);
    double until = timeline->ms[timeline_tick(timeline, fmin(now - cutoff_ms, timeline->busy_ms))];
    if (until - from < width / 4)
        return false;
    struct fit fit = fit_span(survivors, from, until);
    while (!fit.spread && fit.centre > 0.5 && until - (from += width / 16) >= width / 4)
        fit = fit_span(survivors, from, until);
    if (!fit.spread ||
        freed_old(survivors->history, look.start_ms, old_ms, fit.samples >= 2 * FREED_SHARE) *
                FREED_SHARE >
            fit.mass.bytes ||
        !is_convincing(survivors, look, &fit))
        return false;

    double began = find_onset(survivors, &fit), stopped = find_end(survivors, &fit);
    if (look.trailing && began < look.start_ms - width)
        return false;
    if (stopped && timeline->busy_ms - stopped > width / 6)
        return false;
    *growth = measure(survivors, &fit);
    growth->began_ms = began;
    growth->stopped_ms = stopped;
    return !only_displaces(survivors->history, look, &fit, growth);
}

bool age_rule(const struct survivors *survivors, struct look look, struct growth *growth)
{
    /*
     * As fractions of the window: the youngest blocks counted, and the lifetime that is too long.
     * The last two are for lives that are long, but have a limit, as a cache's entries do.
     */
    static const struct {
        double cutoff, old;
    } choices[] = {{1. / 16, 1. / 32}, {1. / 8, 1. / 16}, {1. / 4, 1. / 8},
                   {1. / 3, 1. / 5},   {1. / 3, 0.3},     {1. / 2, 0.42}};
    double width = timeline_end(survivors->history->timeline) - look.start_ms;
    /* Without such lives, so short a span would only hide that a cache has filled. */
    bool has_long_lives =
        !look.pooled &&
        freed_old(survivors->history, look.start_ms, width / 5, true) >
            survivors_between(survivors, look.start_ms, look.start_ms + width / 2).bytes / 8;
    size_t count = COUNT_OF(choices) -
                   (!look.trailing && (has_long_lives || look.start_ms >= width / 2) ? 0 : 2);
    for (size_t i = 0; i < count; i++)
        if (judge(survivors, look, choices[i].cutoff * width, choices[i].old * width, growth))
            return true;
    return false;
}

/* Of the blocks that were born before `now`. */
static bool judge_past(const struct survivors *survivors, double now, struct growth *growth)
{
    const struct timeline *timeline = survivors->history->timeline;
    double start = timeline_start(timeline);
    double least = least_growth(survivors->history, now - start);
    if (survivors->before[timeline->last].bytes < least)
        return false;
    double stop = turning_point(survivors, start, now, 1);
    /* A leak in the second half leaves the total below the line until its very end. */
    double onset = turning_point(survivors, start, now, -1);
    if (onset < stop || stop == now)
        stop = turning_point(survivors, onset < stop ? onset : start, now, 1);
    onset = turning_point(survivors, start, stop, -1);
    struct fit fit = fit_span(survivors, onset, stop);
    if (!is_lull(survivors, &fit, start, onset, 1. / 8))
        fit = fit_span(survivors, start, stop);
    /* Every program allocates for good while it starts up. */
    bool start_up = fit.from_ms < now / 16 && stop < now / 5;
    if (start_up || !fit.spread || fit.samples < LEAST_DOUBTED_SAMPLES ||
        timeline_tick(timeline, stop) < timeline_tick(timeline, fit.from_ms) + 4 ||
        fit.mass.bytes < least || !is_lull(survivors, &fit, stop, now, 1. / 8) ||
        now - stop < (now - start) / 8 ||
        freed_old(survivors->history, start, (now - stop) / 2, true) * FREED_SHARE > fit.mass.bytes)
        return false;
    *growth = measure(survivors, &fit);
    growth->began_ms = fit.from_ms;
    growth->stopped_ms = stop;
    return true;
}

bool age_rule_past(const struct survivors *survivors, struct growth *growth)
{
    const struct history *history = survivors->history;
    double start = timeline_start(history->timeline), now = timeline_end(history->timeline),
           width = now - start;
    /* On a stack that churns, the young blocks would hide the lull. */
    return judge_past(survivors, now, growth) ||
           (freed_old(history, start, width / 128, false) > 0 &&
            judge_past(survivors, now - width / 8, growth));
}
