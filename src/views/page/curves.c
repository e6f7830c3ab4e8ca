#include "views/page/curves.h"

#include <math.h>

/* As in trend_drift: a shorter window may lie wholly within a peak. */
#define FLOOR_WINDOW_SHARE 0.25

/* Mappings that are less than this beside the heap hardly show in a chart or a total. */
#define LEAST_MAPPED_SHARE 0.05

/* The points at which one process ran. */
struct stretch {
    uint32_t first, end;
};

static uint32_t point_of(const struct grid *grid, uint32_t tick)
{
    return (tick - grid->first_tick + grid->stride - 1) / grid->stride;
}

static bool is_mapped(const struct site *site)
{
    return site->kind == KIND_MMAP || site->kind == KIND_THREAD_STACK;
}

void grid_init(struct grid *grid, const struct analysis *analysis)
{
    const struct profile *profile = analysis->profile;
    uint32_t last = profile_last_tick(profile);
    /* Nothing was measured at tick 0. */
    uint32_t first = profile_nearest_tick(profile, analysis->from_ms) ?: last > 0;
    *grid = (struct grid){.analysis = analysis,
                          .first_tick = first,
                          .stride = (last - first) / (GRID_MAX_POINTS - 1) + 1};
    grid->count = analysis->hosts.count ? 0 : point_of(grid, last) + 1;
    for (uint32_t tick = first; tick <= last; tick++)
        grid->ms[point_of(grid, tick)] = (double)profile->ticks.items[tick];
    /* The table and the flame graph have the mappings, and the totals must agree with them. */
    double mapped = 0;
    FOR_EACH(site, analysis->sites)
        mapped += is_mapped(site) ? site->held : 0;
    grid->with_mappings = mapped > LEAST_MAPPED_SHARE * analysis->peak_bytes;
    FOR_EACH(site, analysis->findings)
        grid->with_mappings |= is_mapped(site);
}

double curves_highest(const struct curves *curves, enum curve curve)
{
    double most = 0;
    for (int point = 0; point < GRID_MAX_POINTS; point++)
        most = fmax(most, curves->at[curve][point]);
    return most;
}

static void clear(struct curves *curves)
{
    curves->end = 0;
    for (int curve = 0; curve < CURVE_COUNT; curve++)
        for (int point = 0; point < GRID_MAX_POINTS; point++)
            curves->at[curve][point] = NAN;
}

static void add(double *sum, double value)
{
    *sum = isnan(*sum) ? value : isnan(value) ? *sum : *sum + value;
}

/* The first of a process's epochs that is in the grid. */
static uint32_t first_epoch(const struct grid *grid, const struct timeline *timeline)
{
    return grid->first_tick > timeline->origin ? grid->first_tick - timeline->origin : 1;
}

static struct stretch stretch_of(const struct grid *grid, const struct timeline *timeline)
{
    return (struct stretch){point_of(grid, timeline->origin + first_epoch(grid, timeline)),
                            point_of(grid, timeline->origin + timeline->last) + 1};
}

/* Takes each point's extremes: the least goes where the floor will be. */
static void set_extremes(struct curves *curves, const struct grid *grid,
                         const struct history *history, enum curve most)
{
    const struct timeline *timeline = history->timeline;
    for (uint32_t epoch = first_epoch(grid, timeline); epoch <= timeline->last; epoch++) {
        uint32_t point = point_of(grid, timeline->origin + epoch);
        double *high = &curves->at[most][point], *low = &curves->at[CURVE_FLOOR][point];
        *high = fmax(*high, history->epochs[epoch].high);
        if (most == CURVE_PEAK)
            *low = fmin(*low, history->epochs[epoch].low);
    }
}

static void set_pauses(struct curves *curves, const struct grid *grid,
                       const struct process *process)
{
    FOR_EACH(gauge, process->gauges) {
        if (gauge->epoch < grid->first_tick)
            continue;
        uint32_t point = point_of(grid, gauge->epoch);
        double before = point ? grid->ms[point - 1]
                              : (double)grid->analysis->profile->ticks.items[gauge->epoch - 1];
        add(&curves->at[CURVE_PAUSED][point], gauge->paused_ms / fmax(grid->ms[point] - before, 1));
    }
}

/* One process's part of a finding. False if it has none. */
static bool set_finding(struct curves *curves, const struct grid *grid, const struct site *site,
                        const struct balance *balance)
{
    const struct timeline *timeline = &balance->timeline;
    AUTO_HISTORY struct history history = history_new(timeline);
    bool has_part = !site->shares.count && site->process == balance->process;
    FOR_EACH(share, site->shares) {
        if (share->track->process == balance->process)
            history_add(&history, share->track, balance->threads);
        has_part |= share->track->process == balance->process;
    }
    if (!has_part)
        return false;
    history_close(&history);
    if (!site->shares.count) {
        AUTO_FREE struct memory_ledger ledger =
            memory_ledger_of(timeline, balance->process, balance->peak);
        history_set_series(&history, ledger.parts[part_of_kind(site->kind)]);
    }
    clear(curves);
    set_extremes(curves, grid, &history, CURVE_PEAK);
    AUTO_FREE double *bytes = history_piled(&history, &site->trend.growth, timeline->run_ms);
    for (uint32_t epoch = first_epoch(grid, timeline); epoch <= timeline->last; epoch++)
        curves->at[CURVE_GROWN][point_of(grid, timeline->origin + epoch)] = bytes[epoch];
    return true;
}

/* The least of a series from one moment to another. */
static double least_between(const double *values, const struct grid *grid, struct stretch stretch,
                            double from_ms, double until_ms)
{
    double least = INFINITY;
    for (uint32_t point = stretch.first; point < stretch.end; point++)
        if (grid->ms[point] >= from_ms && grid->ms[point] <= until_ms)
            least = fmin(least, values[point]);
    return least;
}

/*
 * Within the last window a rise cannot be told from the start of a peak. Drawing it flat would say
 * that growth has stopped, so it may go on as it did in both of the windows before.
 */
static void extend_rise(double *floor, const double *low, const struct grid *grid,
                        struct stretch stretch, double window_ms)
{
    double end_ms = grid->ms[stretch.end - 1], least[3];
    for (int i = 0; i < 3; i++)
        least[i] =
            least_between(low, grid, stretch, end_ms - (i + 1) * window_ms, end_ms - i * window_ms);
    double slope = fmin(least[0] - least[1], least[1] - least[2]) / window_ms, ahead = INFINITY;
    for (uint32_t point = stretch.end; window_ms > 0 && point-- > stretch.first;) {
        double within_ms = grid->ms[point] - (end_ms - window_ms);
        ahead = fmin(ahead, low[point]);
        if (within_ms >= 0)
            floor[point] = fmax(floor[point], fmin(ahead, least[0] + fmax(slope, 0) * within_ms));
    }
}

/*
 * A moment's floor is the highest level that the series stays above for a whole window around it.
 * The findings are known to be no peaks, so they are set aside meanwhile.
 */
static void settle_floor(struct curves *curves, const struct grid *grid, struct stretch stretch)
{
    double *floor = curves->at[CURVE_FLOOR], *grown = curves->at[CURVE_GROWN];
    double low[GRID_MAX_POINTS], settled[GRID_MAX_POINTS] = {0};
    double window_ms = (grid->ms[stretch.end - 1] - grid->ms[stretch.first]) * FLOOR_WINDOW_SHARE;
    for (uint32_t point = stretch.first; point < stretch.end; point++)
        low[point] = floor[point] - fmax(grown[point], 0);
    for (uint32_t from = stretch.first, to = from; from < stretch.end; from++) {
        while (to < stretch.end && grid->ms[to] < grid->ms[from] + window_ms)
            to++;
        if (to == stretch.end)
            break;
        double least = least_between(low, grid, (struct stretch){from, to + 1}, 0, INFINITY);
        for (uint32_t point = from; point <= to; point++)
            settled[point] = fmax(settled[point], least);
    }
    extend_rise(settled, low, grid, stretch, window_ms);
    for (uint32_t point = stretch.first; point < stretch.end; point++)
        floor[point] = fmin(settled[point] + fmax(grown[point], 0), curves->at[CURVE_PEAK][point]);
}

static void set_process(struct curves *curves, const struct grid *grid,
                        const struct balance *balance)
{
    const struct process *process = balance->process;
    AUTO_HISTORY struct history history = history_new(&balance->timeline);
    clear(curves);
    struct moment *last = &history.epochs[balance->timeline.last];
    double meters[METER_COUNT] = {[METER_MAPPED] = grid->with_mappings};
    history_set_meters(&history, process, meters);
    double mapped = last->live;
    meters[METER_HEAP] = 1;
    history_set_meters(&history, process, meters);
    /* The last gauge of a process that has ended shows it after its teardown. */
    if (process->end_ms && balance->timeline.last > 1)
        last->low = fmax(last->low, last[-1].low);
    curves->end = fmax(balance->heap + mapped, last->low);
    last->high = fmax(last->high, curves->end);
    set_extremes(curves, grid, &history, CURVE_PEAK);
    history_set_meters(&history, process, (double[METER_COUNT]){[METER_RESIDENT] = 1});
    set_extremes(curves, grid, &history, CURVE_RESIDENT);
    set_pauses(curves, grid, process);
    struct stretch stretch = stretch_of(grid, history.timeline);
    struct curves part;
    FOR_EACH(site, grid->analysis->findings)
        if (site->shares.count && set_finding(&part, grid, site, balance))
            for (uint32_t point = stretch.first; point < stretch.end; point++)
                add(&curves->at[CURVE_GROWN][point], part.at[CURVE_GROWN][point]);
    settle_floor(curves, grid, stretch);
}

/* Adds one process. With `lasting`, its last values hold to the grid's end. */
static void add_process(struct curves *sum, const struct curves *part, const struct grid *grid,
                        struct stretch stretch, enum curve curve, bool lasting)
{
    for (uint32_t point = stretch.first; point < (lasting ? grid->count : stretch.end); point++)
        add(&sum->at[curve][point], part->at[curve][point < stretch.end ? point : stretch.end - 1]);
}

void curves_of_run(struct curves *curves, const struct grid *grid, const struct balance *balance)
{
    struct curves part;
    clear(curves);
    FOR_EACH(each, grid->analysis->balances) {
        if (!grid->count || (balance && balance != each))
            continue;
        struct stretch stretch = stretch_of(grid, &each->timeline);
        set_process(&part, grid, each);
        curves->end += each->stayed || balance ? part.end : 0;
        for (enum curve curve = 0; curve < CURVE_PAUSED; curve++)
            add_process(curves, &part, grid, stretch, curve, each->stayed);
        for (uint32_t point = stretch.first; point < stretch.end; point++)
            curves->at[CURVE_PAUSED][point] =
                fmax(curves->at[CURVE_PAUSED][point], part.at[CURVE_PAUSED][point]);
    }
}

void curves_of_finding(struct curves *curves, const struct grid *grid, const struct site *site)
{
    struct curves part;
    clear(curves);
    FOR_EACH(balance, grid->analysis->balances) {
        if (!grid->count || !set_finding(&part, grid, site, balance))
            continue;
        if (balance->process == site->process)
            set_pauses(curves, grid, site->process);
        struct stretch stretch = stretch_of(grid, &balance->timeline);
        add_process(curves, &part, grid, stretch, CURVE_PEAK, balance->stayed);
        add_process(curves, &part, grid, stretch, CURVE_GROWN, true);
    }
}
