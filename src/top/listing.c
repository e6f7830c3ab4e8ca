#include "top/listing.h"

#include "top/paint.h"
#include "views/names.h"

/* Optional columns give way until the names have this much room. */
enum { LEAST_NAME_COLUMNS = 28, GAP = 2 };

void listing_update(struct listing *listing, const struct scene *scene, struct cursor *cursor)
{
    const struct row *current = cursor->placed ? listing_row(listing, cursor) : NULL;
    if (current && scene != listing->scene)
        current = scene_find(scene, current->key, verdict_is_finding(current->site->trend.verdict));
    else if (!current)
        cursor->at = 0;
    /* Searching the rows in memory's order is several times faster than in the ranking's. */
    AUTO_FREE char *wanted = scene_fold(xstrdup(listing->filter));
    AUTO_FREE bool *hidden = xcalloc(scene->rows.count, sizeof *hidden);
    for (uint32_t i = 0; *wanted && i < scene->rows.count; i++)
        hidden[i] = !strstr(scene->rows.items[i].folded, wanted);
    listing->scene = scene;
    listing->rows.count = 0;
    for (uint32_t i = 0; i < scene->rows.count; i++) {
        uint32_t number = scene->orders[listing->ranking][i];
        if (hidden[number])
            continue;
        if (&scene->rows.items[number] == current)
            cursor->at = listing->rows.count;
        PUSH(listing->rows, &scene->rows.items[number]);
    }
}

static bool is_finding(const struct site *site)
{
    return verdict_is_finding(site->trend.verdict);
}

#define CELL(name)                                                                                 \
    static struct phrase name(const struct profile *profile __attribute__((unused)),               \
                              const struct site *site)

CELL(verdict_cell)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s", name_verdict(site->trend.verdict));
    return phrase;
}

CELL(growth_cell)
{
    return name_rate(profile, view_growth(site));
}

CELL(range_cell)
{
    return is_finding(site) ? name_range(profile, &site->trend.growth) : (struct phrase){"-"};
}

CELL(live_cell)
{
    return say_bytes(site->held);
}

CELL(peak_cell)
{
    return say_bytes(site->peak);
}

CELL(allocated_cell)
{
    return say_bytes(site->allocated);
}

CELL(trend_cell)
{
    return name_sparkline(site);
}

enum { NO_RANKING = RANK_COUNT };

static const struct column {
    const char *title;
    struct phrase (*cell)(const struct profile *profile, const struct site *site);
    int least_width;
    int ranking;
    int priority; /* the lowest is the first to give way, unless the list is sorted by it */
    bool judges;  /* it is in the verdict's colour, and faint if that is no finding */
} columns[] = {
    {"VERDICT", verdict_cell, 9, NO_RANKING, 6, true},
    {"GROWTH", growth_cell, 10, RANK_GROWTH, 7, true},
    {"95% RANGE", range_cell, 9, NO_RANKING, 5, true},
    {"LIVE", live_cell, 6, RANK_LIVE, 3},
    {"PEAK", peak_cell, 6, RANK_PEAK, 2},
    {"ALLOCATED", allocated_cell, 10, RANK_ALLOCATED, 1},
    {"TREND", trend_cell, SERIES_POINTS, NO_RANKING, 4},
};

/* As wide as the rows on the screen need; 0 for a column that has no room. */
static void fit_columns(const struct listing *listing, uint32_t first, uint32_t end, int *widths)
{
    int used = 1;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        widths[i] = columns[i].least_width;
        for (uint32_t at = first; at < end; at++) {
            int width = paint_width(
                columns[i].cell(listing->scene->study.profile, listing->rows.items[at]->site).text);
            widths[i] = width > widths[i] ? width : widths[i];
        }
        widths[i] += COLS > 100 ? GAP : 1;
        if (columns[i].cell == range_cell && !listing->scene->study.analysis.findings.count)
            widths[i] = 0;
        used += widths[i];
    }
    int wanted = COLS / 3 > LEAST_NAME_COLUMNS ? COLS / 3 : LEAST_NAME_COLUMNS;
    for (int priority = 1; priority <= (int)COUNT_OF(columns); priority++) {
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            /* The columns that make a finding stay for as long as a short name fits beside them. */
            if (columns[i].priority == priority && columns[i].ranking != (int)listing->ranking &&
                COLS - used < (priority > 2 ? LEAST_NAME_COLUMNS * 2 / 3 : wanted)) {
                used -= widths[i];
                widths[i] = 0;
            }
        }
    }
}

static void paint_cell(struct pen *pen, enum style style, const char *text, int width)
{
    int end = pen->x + width;
    if (width)
        paint_as(pen, style, text);
    pen->x = end;
}

static void draw_header(const struct listing *listing, const struct cursor *cursor,
                        const int *widths, int y)
{
    struct pen pen = paint_row(y, STYLE_HEADER);
    pen.x = 1;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        AUTO_FREE char *title = xasprintf("%s%s", columns[i].title,
                                          columns[i].ranking == (int)listing->ranking ? "▼" : "");
        paint_cell(&pen, STYLE_HEADER, title, widths[i]);
    }
    paint(&pen, "SITE ");
    paint_position(&pen, cursor->at, listing->rows.count);
}

static void draw_site(struct pen *pen, const struct analysis *analysis, const struct site *site,
                      const int *widths, int shift, bool full_names)
{
    enum style judged = site->trend.verdict == VERDICT_LEAK ? STYLE_LEAK
                        : is_finding(site)                  ? STYLE_GROWING
                                                            : STYLE_FAINT;
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        paint_cell(pen, columns[i].judges ? judged : STYLE_PLAIN,
                   columns[i].cell(analysis->profile, site).text, widths[i]);
    AUTO_FREE char *name = name_place(site_place(analysis, site), full_names);
    AUTO_FREE char *label = site->kind == KIND_MALLOC
                                ? xstrdup(name)
                                : xasprintf("%s [%s]", name, name_kind(site->kind));
    pen->skip = shift;
    paint_as(pen, is_finding(site) ? STYLE_STRONG : STYLE_PLAIN, label);
}

void listing_draw(const struct listing *listing, const struct cursor *cursor, bool full_names,
                  int y, int height)
{
    uint32_t end = cursor->first + (uint32_t)height;
    end = end < listing->rows.count ? end : listing->rows.count;
    int widths[COUNT_OF(columns)];
    fit_columns(listing, cursor->first, end, widths);
    draw_header(listing, cursor, widths, y);
    for (uint32_t at = cursor->first; at < end; at++) {
        struct pen pen = paint_item(++y, at == cursor->at);
        draw_site(&pen, &listing->scene->study.analysis, listing->rows.items[at]->site, widths,
                  cursor->shift, full_names);
    }
}
