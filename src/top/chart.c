#include "top/chart.h"

#include <math.h>

#include "top/paint.h"
#include "views/names.h"

enum {
    GUTTER = 8,       /* for the scale */
    FRAME_ROWS = 3,   /* the title, the axis and its times */
    LEAST_BARS = 2,   /* rows of them */
    LEAST_WIDTH = 24, /* of a plot */

};

static const struct {
    const char *title;
    enum meter meter;
    enum style style;
} plots[CHART_PLOTS] = {
    [CHART_HEAP] = {"Heap", METER_HEAP, STYLE_HEAP},
    [CHART_RESIDENT] = {"RSS", METER_RESIDENT, STYLE_RESIDENT},
};

static void add_gauge(struct chart_epoch *epoch, const struct gauge *gauge)
{
    epoch->paused |= gauge->paused_ms > 0;
    for (int plot = 0; plot < CHART_PLOTS; plot++) {
        epoch->low[plot] += gauge->meters[plots[plot].meter].low;
        epoch->high[plot] += gauge->meters[plots[plot].meter].high;
    }
}

void chart_init(struct chart *chart, const struct analysis *analysis)
{
    uint32_t count = analysis->profile->ticks.count;
    *chart = (struct chart){analysis, xcalloc(count, sizeof *chart->epochs)};
    FOR_EACH(balance, analysis->balances) {
        FOR_EACH(gauge, balance->process->gauges) {
            /* In another profiler's file, a process may be measured only at some ticks. */
            uint32_t end =
                gauge < &LAST(balance->process->gauges) ? gauge[1].epoch : gauge->epoch + 1;
            for (uint32_t epoch = gauge->epoch; epoch < end; epoch++)
                add_gauge(&chart->epochs[epoch], gauge);
        }
    }
    for (uint32_t epoch = 0; epoch < count; epoch++)
        for (int plot = 0; plot < CHART_PLOTS; plot++)
            chart->most[plot] = fmaxf(chart->most[plot], chart->epochs[epoch].high[plot]);
    chart->now[CHART_HEAP] = (float)analysis->live_bytes;
    FOR_EACH(balance, analysis->balances)
        if (balance->stayed)
            chart->now[CHART_RESIDENT] += (float)balance->resident;
}

void chart_release(struct chart *chart)
{
    free(chart->epochs);
}

struct area {
    const struct chart *chart;
    int plot;
    int x, y, width, height; /* of the bars */
};

struct bar {
    float low, high;
    bool paused;
};

static struct bar bar_at(const struct area *area, int column)
{
    const struct profile *profile = area->chart->analysis->profile;
    uint64_t span = LAST(profile->ticks), width = (uint64_t)area->width;
    uint32_t first = profile_epoch_at(profile, span * (uint64_t)column / width + 1);
    uint32_t last = profile_epoch_at(profile, span * (uint64_t)(column + 1) / width);
    struct bar bar = {INFINITY, 0, false};
    for (uint32_t number = first; number == first || number <= last; number++) {
        const struct chart_epoch *epoch = &area->chart->epochs[number];
        bar = (struct bar){fminf(bar.low, epoch->low[area->plot]),
                           fmaxf(bar.high, epoch->high[area->plot]), bar.paused || epoch->paused};
    }
    return bar;
}

/* The floor is solid, since that is what a leak lifts, and the peaks above it are shaded. */
static const char *cell_of(const struct area *area, struct bar bar, int row)
{
    static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    double scale = area->height / fmax(area->chart->most[area->plot], 1);
    double floor_part = fmin(fmax(bar.low * scale - row, 0), 1), peak_part = bar.high * scale - row;
    int filled = (int)(row ? round(floor_part * 8) : ceil(floor_part * 8));
    return !filled && peak_part >= 0.5 ? "░" : eighths[filled];
}

static void put(const struct area *area, int column, int row, enum style style, const char *text)
{
    struct pen pen = {area->y + area->height - 1 - row, area->x + column, area->x + area->width};
    paint_as(&pen, style, text);
}

/* Marks are told apart by one character, which the legend repeats. */
static struct phrase mark_sign(const struct profile *profile, const struct mark *mark)
{
    static const char signs[] = "123456789abcdefghijklmnopqrstuvwxyz";
    return (struct phrase){{signs[(size_t)(mark - profile->marks.items) % (sizeof signs - 1)]}};
}

static void draw_bars(const struct area *area)
{
    const struct profile *profile = area->chart->analysis->profile;
    AUTO_FREE const struct mark **marks = xcalloc((size_t)area->width, sizeof *marks);
    FOR_EACH(mark, profile->marks)
        marks[(int)fmin((double)mark->time_ms * area->width / fmax((double)LAST(profile->ticks), 1),
                        area->width - 1)] = mark;
    for (int column = 0; column < area->width; column++) {
        struct bar bar = bar_at(area, column);
        for (int row = 0; row < area->height; row++) {
            const char *cell = cell_of(area, bar, row);
            if (marks[column])
                put(area, column, row, STYLE_MARK,
                    equals(cell, " ") || equals(cell, "░") ? "│" : cell);
            else
                put(area, column, row, plots[area->plot].style, cell);
        }
        if (marks[column])
            put(area, column, -1, STYLE_MARK, mark_sign(profile, marks[column]).text);
        else
            put(area, column, -1, STYLE_FAINT, bar.paused ? "┄" : "─");
    }
}

static void draw_scale(const struct area *area, int row, double bytes)
{
    struct pen pen = {area->y + area->height - 1 - row, area->x - GUTTER, area->x - 1};
    paint_right(&pen, STYLE_FAINT, say_bytes(bytes).text);
}

static void draw_plot(const struct area *area)
{
    const struct chart *chart = area->chart;
    const struct profile *profile = chart->analysis->profile;
    struct pen title = {area->y - 1, area->x, area->x + area->width};
    paint_as(&title, STYLE_STRONG, plots[area->plot].title);
    if (chart->now[area->plot] > 0) {
        paint(&title, " ");
        paint(&title, say_bytes(chart->now[area->plot]).text);
    }
    if (area->plot == CHART_HEAP && title.end - title.x > 16)
        paint_right(&title, STYLE_FAINT, "█ floor ░ peaks");
    draw_bars(area);
    draw_scale(area, area->height - 1, chart->most[area->plot]);
    draw_scale(area, -1, 0);
    struct pen times = {area->y + area->height + 1, area->x, area->x + area->width};
    paint_right(&times, STYLE_FAINT, name_time(profile, (double)LAST(profile->ticks)).text);
    paint_as(&times, STYLE_FAINT, "0");
}

static char *legend_entry(const struct profile *profile, const struct mark *mark)
{
    AUTO_FREE char *text = safe_text(mark->text, false);
    return xasprintf(" %s (%s)  ", text, name_time(profile, (double)mark->time_ms).text);
}

/* As many of the latest as fit. */
static void draw_legend(const struct profile *profile, int y)
{
    struct pen pen = {y, GUTTER, COLS};
    const struct mark *first = &LAST(profile->marks) + 1;
    for (int width = 0; first > profile->marks.items; first--) {
        AUTO_FREE char *entry = legend_entry(profile, first - 1);
        width += 1 + paint_width(entry);
        if (width > pen.end - pen.x && first <= &LAST(profile->marks))
            break;
    }
    paint_right(&(struct pen){y, 0, GUTTER - 1}, STYLE_FAINT, "marks");
    for (; first <= &LAST(profile->marks); first++) {
        AUTO_FREE char *entry = legend_entry(profile, first);
        paint_as(&pen, STYLE_MARK, mark_sign(profile, first).text);
        paint(&pen, entry);
    }
}

int chart_draw(const struct chart *chart, int y, int height)
{
    const struct profile *profile = chart->analysis->profile;
    int bars = height - FRAME_ROWS - (profile->marks.count > 0), count = 0, drawn = 0;
    for (int plot = 0; plot < CHART_PLOTS; plot++)
        count += chart->most[plot] > 0;
    /* One epoch, as in a single dump, is no course of events. */
    if (!count || profile->ticks.count <= 2 || bars < LEAST_BARS || COLS / count < LEAST_WIDTH)
        return 0;
    int width = (COLS - 1) / count;
    for (int plot = 0; plot < CHART_PLOTS; plot++)
        if (chart->most[plot] > 0)
            draw_plot(
                &(struct area){chart, plot, width * drawn++ + GUTTER, y + 1, width - GUTTER, bars});
    if (profile->marks.count)
        draw_legend(profile, y + height - 1);
    return height;
}
