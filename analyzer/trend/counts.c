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

typedef ARRAY(struct point) point_list;

static point_list points_of(const struct history *counts, double from_ms)
{
    const struct timeline *timeline = counts->timeline;
    point_list points = {0};
    for (uint32_t tick = timeline_tick(timeline, from_ms) + 1; tick <= counts->end; tick++) {
        struct point point = {timeline->run_ms[tick], counts->epochs[tick].live,
                              timeline->ms[tick]};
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

/* The slope between two shares of their span, with so many standard errors added. */
static double pace(const point_list *points, double from, double until, double errors)
{
    double start = points->items[0].ms, width = LAST(*points).ms - start;
    uint32_t first = 0, last = points->count - 1;
    while (first + 2 < points->count && points->items[first + 1].ms <= start + width * from)
        first++;
    while (last > first + 1 && points->items[last - 1].ms >= start + width * until)
        last--;
    struct fitted_line part = line_through(points->items + first, last - first + 1);
    return part.slope + errors * part.error;
}

/* Whether minor collections have gone on promoting at least as much as the line would have it. */
static bool goes_on(const struct timeline *timeline, double since_ms, double slope)
{
    uint32_t since = timeline_tick(timeline, since_ms);
    double most = 0;
    for (uint32_t tick = since; tick <= timeline->last; tick++)
        most = fmax(most, timeline->heap[tick] - timeline->heap[since]);
    return most >= 0.6 * slope * (timeline->busy_ms - since_ms);
}

struct growth count_rule(const struct history *counts, enum demand demand)
{
    const struct timeline *timeline = counts->timeline;
    double start = timeline_start(timeline), end = timeline->busy_ms, width = end - start;
    double settled = settled_ms(start, end);
    AUTO_FREE point_list points = points_of(counts, settled);
    if (points.count < FEW_POINTS) {
        free(points.items);
        points = points_of(counts, (start + settled) / 2);
    }
    /* Counts in an idle tail say only that nothing happened. */
    while (points.count > FEW_POINTS && points.items[points.count - 2].watched_ms >= end)
        points.count--;
    drop_dips(&points);
    /* Of a forgotten past only the survivors are known, and those alone would look like a leak. */
    if (points.count < LEAST_POINTS || counts->forgotten > timeline->first)
        return (struct growth){0};

    struct fitted_line line = line_through(points.items, points.count);
    double from = points.items[0].watched_ms, until = LAST(points).watched_ms;
    double rise = line.slope * (LAST(points).ms - points.items[0].ms);
    struct mass gained = {0};
    for (uint32_t epoch = 0; epoch <= timeline->last; epoch++)
        mass_add(&gained, counts->epochs[epoch].allocated, 1);
    double size = gained.bytes / fmax(gained.blocks, 1), noise = history_noise(counts, start);
    double least = fmax(2 * growth_least_bytes(width), fmax(LEAST_CLOSURES * size, 16 * noise));
    double errors = demand == COUNTS_SURE ? COUNT_ERRORS : COUNT_PART_ERRORS, fallen = 0;
    for (uint32_t i = 1; i < points.count; i++)
        fallen += fmax(points.items[i - 1].bytes - points.items[i].bytes, 0);
    /* It is more than chance, and has not ended. */
    bool rises = (line.slope >= errors * line.error || fallen < rise * UNEVEN_FALL_SHARE) &&
                 fmin(pace(&points, 0.5, 1, 1), pace(&points, 0.75, 1, 2)) >= 0.3 * line.slope;
    /* Each half rises nearly as the whole does, and the last quarter too. */
    bool is_straight =
        rise >= least && line.slope >= errors * line.error &&
        line.scatter <= (points.count < FEW_POINTS ? rise / 25 : rise * 0.8 / errors) &&
        pace(&points, 0, 0.5, 0) >= 0.4 * line.slope &&
        pace(&points, 0.5, 1, 0) >= 0.7 * line.slope &&
        pace(&points, 0.75, 1, 2) >= 0.5 * line.slope && until - from >= width / 3 &&
        (end - until <= width / 6 || goes_on(timeline, until, line.slope));
    if (rise <= 0 || !(demand == COUNTS_UNEVEN ? rises : is_straight))
        return (struct growth){0};

    /* Student's t for a two-sided 95%, to within 2%. */
    double t = points.count == 3 ? 12.7 : 1.96 + 2.4 / (points.count - 2.97);
    /* A count is entered at the tick after it was made, which alone is worth about a hundredth. */
    double rate = line.slope * MINUTE_MS, half = hypot(t * line.error * MINUTE_MS, rate / 100);
    struct growth growth = growth_of(RULE_COUNTS, rate, half, from, until);
    growth.blocks = size > 0 ? rate / size : 0;
    return growth;
}
