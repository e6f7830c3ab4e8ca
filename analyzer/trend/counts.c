/*
 * A count after a collection holds no garbage, so a few on one line say more than many readings of
 * a heap's size. Peaks and queues give themselves away by falling, and caches by bending.
 */
#include "trend/counts.h"

#include <math.h>

#include "trend/floors.h"

enum {
    /* A bare leak brings one collection for each doubling, and so only a few in any window. */
    LEAST_POINTS = 3,
    /* With fewer than these, the line must be all but exact. */
    FEW_POINTS = 6,
    LEAST_CLOSURES = 40,
};

struct point {
    double ms; /* of the run, since a heap grows during a pause too */
    double bytes;
    double watched_ms; /* on the timeline */
};

typedef ARRAY(struct point) point_list;

struct line {
    double slope, error; /* bytes a millisecond */
    double scatter;      /* bytes, of one point */
};

static struct line fit(const struct point *points, size_t count)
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
    return (struct line){slope, spread > 0 ? scatter / sqrt(spread) : INFINITY, scatter};
}

static point_list points_of(const struct history *counts, double from_ms, double until_ms)
{
    const struct timeline *timeline = counts->timeline;
    point_list points = {0};
    for (uint32_t tick = timeline_tick(timeline, from_ms) + 1;
         tick <= timeline->last && timeline->ms[tick] <= until_ms; tick++) {
        struct point point = {timeline->run_ms[tick], counts->epochs[tick].live,
                              timeline->ms[tick]};
        /* A program that is ending lets go of what it has leaked. */
        if (tick >= timeline->closing && points.count && point.bytes < LAST(points).bytes / 2)
            break;
        /* Until a count has met its holder, its bytes are another track's. */
        if (timeline->counted[tick] && (points.count || point.bytes > 0))
            PUSH(points, point);
    }
    return points;
}

/* A trace of a running heap may miss a part of it. One count in eight may be such a lone dip. */
static void drop_dips(point_list *points)
{
    uint32_t kept = 0, allowed = points->count / 8;
    for (uint32_t i = 0; i < points->count; i++) {
        const struct point *point = &points->items[i];
        bool dips = kept && i + 1 < points->count && i - kept < allowed &&
                    point->bytes < 0.8 * points->items[kept - 1].bytes &&
                    point[1].bytes >= points->items[kept - 1].bytes;
        if (!dips)
            points->items[kept++] = *point;
    }
    points->count = kept;
}

/* `noise` is the bytes that one sample stands for. */
static bool falls(const point_list *points, double rise, double noise)
{
    double highest = 0;
    FOR_EACH(point, *points) {
        if (highest - point->bytes > rise / 10 + fmin(4 * sqrt(noise * highest), rise / 2))
            return true;
        highest = fmax(highest, point->bytes);
    }
    return false;
}

/* Each half of the span must rise nearly as the whole does, and the last quarter too. */
static bool bends(const point_list *points, struct line whole)
{
    static const struct {
        double from, until, least;
    } parts[] = {{0, 0.5, 0.4}, {0.5, 1, 0.7}, {0.75, 1, 0.5}};
    double start = points->items[0].ms, width = LAST(*points).ms - start;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint32_t first = 0, last = points->count - 1;
        while (first + 2 < points->count &&
               points->items[first + 1].ms <= start + width * parts[i].from)
            first++;
        while (last > first + 1 && points->items[last - 1].ms >= start + width * parts[i].until)
            last--;
        struct line part = fit(points->items + first, last - first + 1);
        /* Only the last quarter has too few points to go without the benefit of their scatter. */
        if (part.slope + (parts[i].from > 0.5 ? 2 * part.error : 0) < parts[i].least * whole.slope)
            return true;
    }
    return false;
}

/* Whether minor collections have gone on promoting at least as much as the line would have it. */
static bool goes_on(const struct history *occupied, double since_ms, double until_ms, double slope)
{
    const struct timeline *timeline = occupied->timeline;
    double then = occupied->epochs[timeline_tick(timeline, since_ms)].live, most = then;
    for (uint32_t tick = timeline_tick(timeline, since_ms); tick <= timeline->last; tick++)
        most = fmax(most, occupied->epochs[tick].live);
    return most - then >= 0.6 * slope * (until_ms - since_ms);
}

static double closure_bytes(const struct history *counts)
{
    struct mass kept = {0};
    for (uint32_t epoch = 0; epoch <= counts->timeline->last; epoch++)
        mass_add(&kept, counts->epochs[epoch].kept, 1);
    return kept.bytes / fmax(kept.blocks, 1);
}

/* Student's t for a two-sided 95%, to within 2%. */
static double t_factor(uint32_t freedom)
{
    return freedom == 1 ? 12.7 : 1.96 + 2.4 / (freedom - 0.97);
}

struct growth count_rule(const struct history *counts, const struct history *occupied,
                         double errors)
{
    const struct timeline *timeline = counts->timeline;
    double start = timeline_start(timeline), end = timeline->busy_ms, width = end - start;
    double settled = settled_ms(start, end);
    AUTO_FREE point_list points = points_of(counts, settled, timeline_end(timeline));
    if (points.count < FEW_POINTS) {
        free(points.items);
        points = points_of(counts, (start + settled) / 2, timeline_end(timeline));
    }
    /* Counts in an idle tail say only that nothing happened. */
    while (points.count > FEW_POINTS && points.items[points.count - 2].watched_ms >= end)
        points.count--;
    drop_dips(&points);
    /* Of a forgotten past only the survivors are known, and those alone would look like a leak. */
    if (points.count < LEAST_POINTS || counts->forgotten > timeline->first)
        return (struct growth){0};

    struct line line = fit(points.items, points.count);
    double from = points.items[0].watched_ms, until = LAST(points).watched_ms;
    double rise = line.slope * (LAST(points).ms - points.items[0].ms);
    double size = closure_bytes(counts), noise = history_noise(counts, start);
    double least = fmax(2 * growth_least_bytes(width), fmax(LEAST_CLOSURES * size, 16 * noise));
    double exactness = points.count < FEW_POINTS ? rise / 25 : rise * 0.8 / errors;
    if (until - from < width / 3 || rise < least || line.slope < errors * line.error ||
        line.scatter > exactness || falls(&points, rise, noise) || bends(&points, line) ||
        (end - until > width / 6 && !goes_on(occupied, until, end, line.slope)))
        return (struct growth){0};

    /* A count is entered at the tick after it was made, which alone is worth about a hundredth. */
    double rate = line.slope * MINUTE_MS;
    double half = hypot(t_factor(points.count - 2) * line.error * MINUTE_MS, rate / 100);
    struct growth growth =
        growth_of(errors < COUNT_ERRORS ? RULE_WEAK_COUNTS : RULE_COUNTS, rate, half, from, until);
    growth.blocks = size > 0 ? rate / size : 0;
    return growth;
}
