/*
 * The floor rule, for growth whose blocks are replaced, and for series without ages. It follows the
 * least live bytes of each sixteenth of the window. The steps between them carry the error, and not
 * the levels, which are far from independent.
 */
#include <math.h>

#include "trend/rules.h"

enum {
    TOP = FLOOR_WINDOWS - 1,
    LEAST_STEPS = 5,
    LEAST_BLOCKS = 40,
    /* The table of any small cache doubles a few times as it fills. */
    LEAST_DOUBLING_BYTES = 128000,
};

struct floors floors_of(const struct history *history, double start_ms, double end_ms)
{
    const struct timeline *timeline = history->timeline;
    struct floors floors = {.first = FLOOR_SKIPPED, .top = TOP};
    uint32_t tick = timeline_tick(timeline, start_ms);
    for (int j = 0; j < FLOOR_WINDOWS; j++) {
        uint32_t end =
            timeline_tick(timeline, start_ms + (end_ms - start_ms) * (j + 1) / FLOOR_WINDOWS);
        floors.start_ms[j] = timeline->ms[tick];
        floors.low[j] = history->epochs[tick].live;
        for (; tick < end; tick++)
            floors.low[j] = lesser(floors.low[j], history->epochs[tick + 1].low);
    }
    return floors;
}

/* Bytes a minute. The floors are far from independent, so `error` is only a rough margin. */
struct slope {
    double rate, error;
};

static struct slope slope_of(const struct history *history, double start_ms, double end_ms)
{
    struct floors floors = floors_of(history, start_ms, end_ms);
    double mean = 0, moment = 0, spread = 0, squares = 0;
    for (int j = 0; j < FLOOR_WINDOWS; j++) {
        mean += floors.low[j] / FLOOR_WINDOWS;
        moment += floors.low[j] * (j - TOP / 2.);
        spread += pow(j - TOP / 2., 2);
    }
    for (int j = 0; j < FLOOR_WINDOWS; j++)
        squares += pow(floors.low[j] - mean - moment / spread * (j - TOP / 2.), 2);
    double minutes = (end_ms - start_ms) / MINUTE_MS;
    return (struct slope){moment / spread * FLOOR_WINDOWS / minutes,
                          3 * sqrt(squares / (FLOOR_WINDOWS - 2)) / minutes};
}

bool floor_is_capped(const struct history *history, double start_ms, double end_ms, double rate)
{
    const struct timeline *timeline = history->timeline;
    end_ms = fmin(end_ms, fmin(timeline->busy_ms, timeline->ms[history_settled_end(history)]));
    double width = end_ms - start_ms;
    if (width <= 0)
        return false;
    struct slope late = slope_of(history, start_ms + width / 2, end_ms);
    struct slope before = slope_of(history, start_ms + width / 4, start_ms + width / 2);
    bool rose_with_them =
        before.rate > rate / 2 && before.rate < 2 * rate && before.error < rate / 2;
    return fabs(late.rate) + late.error < rate / 4 && !rose_with_them;
}

/* Of the windows that hold a count, each at the moment of its lowest. */
static struct floors floors_of_counts(const struct history *history, double start_ms, double end_ms,
                                      int windows)
{
    const struct timeline *timeline = history->timeline;
    struct floors floors = {.top = -1};
    int open = -1;
    for (uint32_t tick = timeline_tick(timeline, start_ms) + 1;
         tick <= timeline->last && timeline->ms[tick] <= end_ms; tick++) {
        if (!timeline->counted[tick])
            continue;
        int window =
            (int)fmin((timeline->ms[tick] - start_ms) / (end_ms - start_ms) * windows, windows - 1);
        if (floors.top < 0 || window != open) {
            floors.low[++floors.top] = INFINITY;
            floors.first += window < windows / 8;
            open = window;
        }
        if (history->epochs[tick].low < floors.low[floors.top]) {
            floors.low[floors.top] = history->epochs[tick].low;
            floors.start_ms[floors.top] = timeline->ms[tick];
        }
    }
    return floors;
}

double history_noise(const struct history *history, double start_ms)
{
    const struct timeline *timeline = history->timeline;
    struct mass kept = {0}, allocated = {0};
    for (uint32_t epoch = timeline_tick(timeline, start_ms) + 1; epoch <= timeline->last; epoch++) {
        const struct moment *moment = &history->epochs[epoch];
        mass_add(&kept, moment->kept, 1);
        allocated.bytes += moment->allocated_bytes;
        allocated.blocks += moment->allocated_blocks;
        allocated.samples += moment->samples;
    }
    /* Thinning shows only in the kept samples, and a stack that keeps nothing only in its traffic.
     */
    double noise = 0;
    for (const struct mass *mass = &kept; mass; mass = mass == &kept ? &allocated : NULL)
        if (mass->samples > 0 && mass->blocks > mass->samples)
            noise = fmax(noise, mass->bytes / mass->samples * (1 - mass->samples / mass->blocks));
    return noise;
}

struct rise {
    double bytes, ms, error;
    double centre; /* of the steps in time, from 0 to 1 */
    double fallen, largest;
    int steps_up;
};

static struct rise rise_of(const struct floors *floors)
{
    int steps = floors->top - floors->first;
    struct rise rise = {.bytes = floors->low[floors->top] - floors->low[floors->first],
                        .ms = floors->start_ms[floors->top] - floors->start_ms[floors->first]};
    for (int j = floors->first; j < floors->top && rise.ms > 0 && rise.bytes > 0; j++) {
        double step = floors->low[j + 1] - floors->low[j];
        double width = fmax(floors->start_ms[j + 1] - floors->start_ms[j], rise.ms / steps / 4);
        rise.error += pow(step - rise.bytes * width / rise.ms, 2) / width * rise.ms / (steps - 1);
        rise.centre += step / rise.bytes *
                       (floors->start_ms[j] + width / 2 - floors->start_ms[floors->first]) /
                       rise.ms;
        rise.fallen += fmax(-step, 0);
        rise.largest = fmax(rise.largest, step);
        rise.steps_up += step > 0;
    }
    rise.error = sqrt(rise.error);
    return rise;
}

static bool rises_steadily(const struct floors *floors, double least, double errors, bool by_stairs,
                           struct growth *growth)
{
    struct rise rise = rise_of(floors);
    int late = floors->top - (floors->top + 1) / 4;
    /* The last quarter of the windows must keep over half the pace. */
    double expected =
        rise.bytes * (floors->start_ms[floors->top] - floors->start_ms[late]) / rise.ms;
    if (rise.bytes < least || rise.centre < 0.43 ||
        floors->low[floors->top] - floors->low[late] < 0.54 * expected)
        return false;
    /* A queue that wanders has runs of luck, but seldom without a step back. */
    bool clear = rise.bytes >= errors * rise.error * (rise.fallen > rise.bytes / 100 ? 1.25 : 1);
    /* Stairs that all come late are as likely the rising edge of a sawtooth. */
    bool stairs = by_stairs && rise.centre <= 0.65 && rise.fallen <= 0 &&
                  rise.largest <= rise.bytes / 3 && rise.steps_up >= LEAST_STEPS;
    if (!clear && !stairs)
        return false;
    double minutes = rise.ms / MINUTE_MS;
    *growth = (struct growth){
        .rate = rise.bytes / minutes,
        .low = fmax(rise.bytes - 2.2 * rise.error, 0) / minutes,
        .high = (rise.bytes + 2.2 * rise.error) / minutes,
        .from_ms = floors->start_ms[floors->first],
        .until_ms = floors->start_ms[floors->top],
    };
    return true;
}

/* A vector that doubles grows in a few steps, each later than the last. */
static bool doubles(const struct floors *floors, double least, struct growth *growth)
{
    int count = 0, last = 0, before = 0;
    for (int j = 1; j < FLOOR_WINDOWS; j++) {
        if (floors->low[j] < floors->low[j - 1])
            return false;
        if (j >= 2 && floors->low[j - 1] > 0 && floors->low[j] >= 1.4 * floors->low[j - 1]) {
            count++;
            before = last;
            last = j;
        }
    }
    if (count < 3 || last < FLOOR_WINDOWS / 2 || last < before + 3 ||
        floors->low[last] - floors->low[last - 1] < least)
        return false;
    /* It was full when it last doubled, at some time in the window before. */
    double used = floors->low[last - 1] * MINUTE_MS, start = floors->start_ms[0];
    double soonest = floors->start_ms[last - 1] - start, latest = floors->start_ms[last] - start;
    *growth = (struct growth){
        .rate = 2 * used / (soonest + latest),
        .low = used / latest * 0.9,
        .high = used / soonest * 1.1,
        .from_ms = start,
        .until_ms = floors->start_ms[last],
    };
    return soonest > 0;
}

struct blocks {
    double size;  /* the mean, of late */
    bool resized; /* the floor rises because the blocks grow, and not because their number does */
};

static struct blocks blocks_of(const struct history *history, const struct floors *floors)
{
    const struct timeline *timeline = history->timeline;
    struct mass halves[2] = {0};
    double sizes[2];
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++) {
        const struct moment *moment = &history->epochs[epoch];

        if (timeline->ms[epoch] > floors->start_ms[0])
            mass_add(&halves[timeline->ms[epoch] > floors->start_ms[FLOOR_WINDOWS / 2]],
                     (struct mass){moment->allocated_bytes, 0, moment->allocated_blocks,
                                   moment->samples},
                     1);
    }
    for (int half = 0; half < 2; half++)
        sizes[half] = halves[half].bytes / fmax(halves[half].blocks, 1);
    double held = fmax(round(floors->low[TOP] / fmax(sizes[1], 1)), 1);
    bool explains =
        (sizes[1] - sizes[0]) * held >= (floors->low[TOP] - floors->low[FLOOR_SKIPPED]) / 4;
    bool credible = fmin(halves[0].samples, halves[1].samples) >= 16 || held < 2.5;
    return (struct blocks){fmax(sizes[0], sizes[1]), explains && credible};
}

/* Whether the stack has been this high before, apart from its warm-up. */
static bool is_new_ground(const struct history *history, struct look look,
                          const struct growth *growth)
{
    const struct timeline *timeline = history->timeline;
    double width = timeline_end(timeline) - look.start_ms, least = INFINITY, most = 0;
    double earlier_end = fmax(look.start_ms - width, look.start_ms / 2);
    for (uint32_t epoch = timeline_tick(timeline, earlier_end / 4) + 1;
         epoch <= timeline_tick(timeline, earlier_end); epoch++) {
        least = fmin(least, history->epochs[epoch].low);
        most = fmax(most, history->epochs[epoch].live);
    }
    return most - least <= growth->rate * width / MINUTE_MS / 8;
}

static bool blocks_rise(const struct history *history, struct look look,
                        const struct floors *floors, double least, struct growth *growth)
{
    struct blocks blocks = blocks_of(history, floors);
    bool is_one_block = floors->low[TOP] <= 1.75 * blocks.size;
    /* A count of blocks that goes from 3 to 12 may well be chance. */
    return rises_steadily(floors, fmax(least, LEAST_BLOCKS * blocks.size), 8, false, growth) ||
           (blocks.resized &&
            (rises_steadily(floors, least, 12, is_one_block, growth) ||
             (!look.trailing && doubles(floors, fmax(least, LEAST_DOUBLING_BYTES), growth))));
}

/* Counts miss the troughs between them, so wider windows get a try too. */
static bool counts_rise(const struct history *history, struct look look, double end_ms,
                        struct growth *growth)
{
    double noise = history_noise(history, settled_ms(look.start_ms, end_ms));
    double least = 2 * trend_least_bytes(end_ms - look.start_ms);
    for (int windows = FLOOR_WINDOWS; windows >= FLOOR_WINDOWS / 2; windows /= 2) {
        struct floors floors = floors_of_counts(history, look.start_ms, end_ms, windows);
        if (floors.top - floors.first < LEAST_STEPS)
            return false;
        /* Samples of which none is ever freed say as much as ages do, and fewer are enough. */
        bool never_falls = true;
        for (uint32_t i = 0; i < history->deaths.count && never_falls; i++)
            never_falls = history->timeline->ms[history->deaths.items[i].epoch] > end_ms;
        double samples = never_falls && !look.pooled && !look.trailing ? 10 : 32;
        /* A random walk takes six steps up in a row too often. */
        bool by_stairs = never_falls && floors.top - floors.first >= 8;
        if (rises_steadily(&floors, fmax(least, samples * noise), never_falls ? 5 : 8, by_stairs,
                           growth))
            return true;
    }
    struct floors floors = floors_of(history, look.start_ms, end_ms);
    return !look.trailing && !look.pooled &&
           doubles(&floors, fmax(16 * noise, LEAST_DOUBLING_BYTES), growth);
}

static bool floor_rises(const struct history *history, struct look look, double end_ms,
                        struct growth *growth)
{
    if (history->nature == NATURE_COUNTS)
        return counts_rise(history, look, end_ms, growth);
    double width = timeline_end(history->timeline) - look.start_ms;
    struct floors floors = floors_of(history, look.start_ms, end_ms);
    /* Without the ages' evidence, growth has to be larger to be worth an alarm. */
    double least = fmax(32 * history_noise(history, floors.start_ms[FLOOR_SKIPPED]),
                        fmax(4 * trend_least_bytes(width), least_growth(history, width)));
    /* Arenas are few, and have few chances. */
    return history->nature == NATURE_PAGES ? rises_steadily(&floors, least, 5, false, growth)
                                           : blocks_rise(history, look, &floors, least, growth);
}

bool floor_rule(const struct history *history, struct look look, struct growth *growth)
{
    const struct timeline *timeline = history->timeline;
    double width = timeline_end(timeline) - look.start_ms;
    if (history->forgotten > timeline_tick(timeline, look.start_ms))
        return false;
    double end_ms = fmin(timeline->busy_ms, timeline->ms[history_settled_end(history)]);
    if (end_ms - look.start_ms < width / 2 || !floor_rises(history, look, end_ms, growth))
        return false;
    growth->began_ms = look.trailing ? look.start_ms : 0;
    return !look.trailing || is_new_ground(history, look, growth);
}
