/*
 * The floor rule, for growth whose blocks are replaced, and for series without ages. It follows the
 * least live bytes of each sixteenth of the window. The steps between them carry the error, and not
 * the levels, which are far from independent.
 */
#include "trend/floors.h"

#include <math.h>

enum { TOP = FLOOR_STEPS - 1 };

struct floors floors_of(const struct history *history, double start_ms, double end_ms)
{
    const struct timeline *timeline = history->timeline;
    struct floors floors = {.first = FLOOR_SKIPPED, .top = TOP};
    uint32_t tick = timeline_tick(timeline, start_ms);
    for (int j = 0; j < FLOOR_STEPS; j++) {
        uint32_t end =
            timeline_tick(timeline, start_ms + (end_ms - start_ms) * (j + 1) / FLOOR_STEPS);
        floors.start_ms[j] = timeline->ms[tick];
        floors.low[j] = history->epochs[tick].live;
        for (; tick < end; tick++)
            floors.low[j] = lesser(floors.low[j], history->epochs[tick + 1].low);
    }
    return floors;
}

struct fitted_line line_through(const struct point *points, size_t count)
{
    struct point mean = {0};
    double spread = 0, together = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        mean.ms += points[i].ms / (double)count;
        mean.bytes += points[i].bytes / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        spread += pow(points[i].ms - mean.ms, 2);
        together += (points[i].ms - mean.ms) * (points[i].bytes - mean.bytes);
    }
    double slope = spread > 0 ? together / spread : 0;
    for (size_t i = 0; i < count; i++)
        squares += pow(points[i].bytes - mean.bytes - slope * (points[i].ms - mean.ms), 2);
    double scatter = count > 2 ? sqrt(squares / (double)(count - 2)) : 0;
    return (struct fitted_line){slope, spread > 0 ? scatter / sqrt(spread) : INFINITY, scatter};
}

struct slope floor_slope(const struct history *history, double start_ms, double end_ms)
{
    struct floors floors = floors_of(history, start_ms, end_ms);
    struct point points[FLOOR_STEPS];
    for (int j = 0; j < FLOOR_STEPS; j++)
        points[j] = (struct point){(end_ms - start_ms) * j / FLOOR_STEPS, floors.low[j]};
    struct fitted_line line = line_through(points, FLOOR_STEPS);
    return (struct slope){line.slope * MINUTE_MS,
                          3 * line.scatter / (end_ms - start_ms) * MINUTE_MS};
}

bool floor_is_capped(const struct history *history, double start_ms, double end_ms, double rate)
{
    end_ms = fmin(end_ms, history->timeline->busy_ms);
    double width = end_ms - start_ms;
    if (width <= 0)
        return false;
    struct slope late = floor_slope(history, start_ms + width / 2, end_ms);
    struct slope before = floor_slope(history, start_ms + width / 4, start_ms + width / 2);
    bool rose_with_them =
        before.rate > rate / 2 && before.rate < 2 * rate && before.margin < rate / 2;
    return fabs(late.rate) + late.margin < rate / 4 && !rose_with_them;
}

/* Of the steps that hold a count, each at the moment of its lowest. */
static struct floors floors_of_counts(const struct history *history, double start_ms, double end_ms,
                                      int steps)
{
    const struct timeline *timeline = history->timeline;
    struct floors floors = {.top = -1};
    int open = -1;
    for (uint32_t tick = timeline_tick(timeline, start_ms) + 1;
         tick <= timeline->last && timeline->ms[tick] <= end_ms; tick++) {
        if (!timeline->counted[tick])
            continue;
        int step =
            (int)fmin((timeline->ms[tick] - start_ms) / (end_ms - start_ms) * steps, steps - 1);
        if (floors.top < 0 || step != open) {
            floors.low[++floors.top] = INFINITY;
            floors.first += step < steps / 8;
            open = step;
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
        mass_add(&kept, history->epochs[epoch].kept, 1);
        mass_add(&allocated, history->epochs[epoch].allocated, 1);
    }
    /* Thinning shows only in kept samples, but a stack that keeps none has only its traffic. */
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
    double squares; /* of the steps */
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
        rise.squares += step * step;
        rise.steps_up += step > 0;
    }
    rise.error = sqrt(rise.error);
    return rise;
}

static struct growth growth_of_rise(const struct floors *floors, const struct rise *rise)
{
    return growth_of(RULE_FLOOR, rise->bytes / rise->ms * MINUTE_MS,
                     T_95 * rise->error / rise->ms * MINUTE_MS, floors->start_ms[floors->first],
                     floors->start_ms[floors->top]);
}

static bool rises_steadily(const struct floors *floors, double least, double errors, bool by_stairs,
                           struct growth *growth)
{
    struct rise rise = rise_of(floors);
    int late = floors->top - (floors->top + 1) / 4;
    double expected =
        rise.bytes * (floors->start_ms[floors->top] - floors->start_ms[late]) / rise.ms;
    if (rise.bytes < least || rise.centre < LEAST_FLOOR_CENTRE ||
        floors->low[floors->top] - floors->low[late] < LEAST_LATE_PACE * expected || rise.ms <= 0)
        return false;
    bool clear = rise.bytes >= errors * rise.error;
    /* Stairs that all come late are as likely the rising edge of a sawtooth. */
    bool stairs = by_stairs && rise.centre <= 0.65 && rise.fallen <= 0 &&
                  rise.largest <= rise.bytes / 3 && rise.steps_up >= LEAST_STEPS;
    if (clear || stairs)
        *growth = growth_of_rise(floors, &rise);
    return clear || stairs;
}

/* A vector that doubles grows in a few steps, each later than the last. */
static bool doubles(const struct floors *floors, double least, struct growth *growth)
{
    int count = 0, last = 0, before = 0;
    for (int j = 1; j < FLOOR_STEPS; j++) {
        if (floors->low[j] < floors->low[j - 1])
            return false;
        if (j >= 2 && floors->low[j - 1] > 0 &&
            floors->low[j] >= DOUBLING_RATIO * floors->low[j - 1]) {
            count++;
            before = last;
            last = j;
        }
    }
    if (count < 3 || last < FLOOR_STEPS / 2 || last < before + 3 ||
        floors->low[last] - floors->low[last - 1] < least ||
        floors->start_ms[last - 1] <= floors->start_ms[0])
        return false;
    /* It was full when it last doubled, at some time in the step before. */
    double used = floors->low[last - 1] * MINUTE_MS, start = floors->start_ms[0];
    double soonest = floors->start_ms[last - 1] - start, latest = floors->start_ms[last] - start;
    *growth = growth_of(RULE_FLOOR, 2 * used / (soonest + latest), used / soonest - used / latest,
                        start, floors->start_ms[last]);
    return true;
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
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++)
        if (timeline->ms[epoch] > floors->start_ms[0])
            mass_add(&halves[timeline->ms[epoch] > floors->start_ms[FLOOR_STEPS / 2]],
                     history->epochs[epoch].allocated, 1);
    for (int half = 0; half < 2; half++)
        sizes[half] = halves[half].bytes / fmax(halves[half].blocks, 1);
    double held = fmax(round(floors->low[TOP] / fmax(sizes[1], 1)), 1);
    bool explains =
        (sizes[1] - sizes[0]) * held >= (floors->low[TOP] - floors->low[FLOOR_SKIPPED]) / 4;
    bool credible = fmin(halves[0].samples, halves[1].samples) >= 16 || held < 2.5;
    return (struct blocks){fmax(sizes[0], sizes[1]), explains && credible};
}

/* Whether the stack has been this high before, apart from its warm-up. */
static bool is_new_ground(const struct history *history, struct window window,
                          const struct growth *growth)
{
    const struct timeline *timeline = history->timeline;
    double width = timeline_end(timeline) - window.start_ms, least = INFINITY, most = 0;
    double earlier_end = fmax(window.start_ms - width, window.start_ms / 2);
    for (uint32_t epoch = timeline_tick(timeline, earlier_end / 4) + 1;
         epoch <= timeline_tick(timeline, earlier_end); epoch++) {
        least = fmin(least, history->epochs[epoch].low);
        most = fmax(most, history->epochs[epoch].live);
    }
    return most - least <= growth->rate * width / MINUTE_MS / 8;
}

static bool blocks_rise(const struct history *history, struct window window,
                        const struct floors *floors, double least, struct growth *growth)
{
    struct blocks blocks = blocks_of(history, floors);
    bool is_one_block = floors->low[TOP] <= 1.75 * blocks.size;

    return rises_steadily(floors, fmax(least, LEAST_BLOCKS * blocks.size), BLOCK_ERRORS, false,
                          growth) ||
           (blocks.resized &&
            (rises_steadily(floors, least, RESIZE_ERRORS, is_one_block, growth) ||
             (!window.trailing && doubles(floors, fmax(least, LEAST_DOUBLING_BYTES), growth))));
}

/* Sparse counts miss the low points between them, so steps twice as wide are tried too. */
static bool counts_rise(const struct history *history, struct window window, double end_ms,
                        struct growth *growth)
{
    double noise = history_noise(history, settled_ms(window.start_ms, end_ms));
    double least = 2 * growth_least_bytes(end_ms - window.start_ms);
    for (int steps = FLOOR_STEPS; steps >= FLOOR_STEPS / 2; steps /= 2) {
        struct floors floors = floors_of_counts(history, window.start_ms, end_ms, steps);
        if (floors.top - floors.first < LEAST_STEPS)
            return false;
        /* Samples of which none is ever freed say as much as ages do, and fewer are enough. */
        bool never_falls = true;
        for (uint32_t i = 0; i < history->deaths.count && never_falls; i++)
            never_falls = history->timeline->ms[history->deaths.items[i].epoch] > end_ms;
        double samples = never_falls && !window.pooled && !window.trailing ? LEAST_UNFREED_SAMPLES
                                                                           : LEAST_FLOOR_SAMPLES;
        /* A random walk takes six steps up in a row too often, so a staircase needs eight. */
        bool by_stairs = never_falls && floors.top - floors.first >= 8;
        if (rises_steadily(&floors, fmax(least, samples * noise),
                           never_falls ? PAGE_ERRORS : BLOCK_ERRORS, by_stairs, growth))
            return true;
    }
    struct floors floors = floors_of(history, window.start_ms, end_ms);
    /* Sparse counts of anything that rises look like doublings. Only an array's really are. */
    return !window.trailing && !window.pooled &&
           (history->nature != NATURE_CLOSURES ||
            blocks_of(history, &floors).size >= LEAST_DOUBLING_BYTES / 8.) &&
           doubles(&floors, fmax(16 * noise, LEAST_DOUBLING_BYTES), growth);
}

static bool floor_rises(const struct history *history, struct window window, double end_ms,
                        struct growth *growth)
{
    if (nature_is_counted(history->nature))
        return counts_rise(history, window, end_ms, growth);
    double width = timeline_end(history->timeline) - window.start_ms;
    struct floors floors = floors_of(history, window.start_ms, end_ms);
    /* Without the ages' evidence, growth has to be larger to be worth an alarm. */
    double least =
        fmax(LEAST_FLOOR_SAMPLES * history_noise(history, floors.start_ms[FLOOR_SKIPPED]),
             fmax(4 * growth_least_bytes(width), history_least_growth(history, width)));
    if (history->nature == NATURE_BLOCKS)
        return blocks_rise(history, window, &floors, least, growth);
    /* A process has few mappings and totals, so these give few chances of a false alarm. */
    return rises_steadily(&floors, least,
                          history->nature == NATURE_PAGES ? PAGE_ERRORS : BLOCK_ERRORS, false,
                          growth);
}

struct growth floor_rule(const struct history *history, struct window window)
{
    const struct timeline *timeline = history->timeline;
    double width = timeline_end(timeline) - window.start_ms, end_ms = history->timeline->busy_ms;
    struct growth growth;
    if (history->forgotten > timeline_tick(timeline, window.start_ms) ||
        end_ms - window.start_ms < width / 2 || !floor_rises(history, window, end_ms, &growth) ||
        (window.trailing && !is_new_ground(history, window, &growth)))
        return (struct growth){0};
    growth.began_ms = window.trailing ? window.start_ms : 0;
    return growth;
}

struct growth floor_uneven_rise(const struct history *history)
{
    enum { FIRST_THIRD = 7, LAST_THIRD = 11 }; /* where one ends, and the other begins */
    const struct timeline *timeline = history->timeline;
    struct floors floors = floors_of(history, timeline_start(timeline), history->timeline->busy_ms);
    struct rise rise = rise_of(&floors);
    double early = floors.low[FIRST_THIRD] - floors.low[FLOOR_SKIPPED],
           late = floors.low[TOP] - floors.low[LAST_THIRD];
    if (history->forgotten > timeline->first || rise.ms <= 0 ||
        rise.bytes <= floors.low[TOP] * UNEVEN_RISE_SHARE ||
        rise.bytes * rise.bytes < LEAST_UNEVEN_STEPS * rise.squares ||
        rise.fallen > rise.bytes * UNEVEN_FALL_SHARE ||
        fmin(early, late) < rise.bytes * UNEVEN_THIRD_SHARE)
        return (struct growth){0};
    struct growth growth = growth_of_rise(&floors, &rise);
    double since = floors.start_ms[LAST_THIRD];
    double pace = late / greater(growth.until_ms - since, 1) * MINUTE_MS;
    if (pace > growth.rate * CHANGE_RATIO || pace < growth.rate / CHANGE_RATIO) {
        growth.end_rate = pace;
        growth.changed_ms = since;
    }
    return growth;
}

struct slope floor_drift(const struct history *history, double from_ms)
{
    enum { QUARTER = FLOOR_STEPS / 4, LAST_QUARTER = FLOOR_STEPS - QUARTER };
    from_ms = greater(from_ms, timeline_start(history->timeline));
    struct floors floors = floors_of(history, from_ms, timeline_end(history->timeline));
    /* By quarters, since a sixteenth may lie wholly within a peak. */
    double early = INFINITY, late = INFINITY;
    for (int j = 0; j < QUARTER; j++) {
        early = lesser(early, floors.low[FLOOR_SKIPPED + j]);
        late = lesser(late, floors.low[LAST_QUARTER + j]);
    }
    double minutes = (floors.start_ms[LAST_QUARTER] - floors.start_ms[FLOOR_SKIPPED]) / MINUTE_MS;
    return minutes > 0 ? (struct slope){(late - early) / minutes,
                                        late > early ? T_95 * rise_of(&floors).error / minutes : 0}
                       : (struct slope){0};
}
