#include "views/view.h"

#include <fnmatch.h>

#include "views/formats/formats.h"
#include "views/page/page.h"

const struct view views[] = {
    {"table", {"*.txt"}, 20, table_write, VIEW_REPEATS | VIEW_BRIEF},
    {"json", {"*.json"}, 1000, json_write, VIEW_REPEATS},
    {"html", {"*.html", "*.htm"}, PAGE_ROWS, page_write, 0},
    {"svg", {"*.svg"}, PAGE_ROWS, svg_write, 0},
    {"csv", {"*.csv"}, 0, csv_write, VIEW_BRIEF},
    {"markdown", {"*.md", "*.markdown"}, 20, markdown_write, VIEW_REPEATS | VIEW_BRIEF},
    {"pprof", {"*.pprof", "*.prof", "*.pb.gz", "*.pprof.gz"}, 0, pprof_write, VIEW_BINARY},
    {"folded", {"*.folded", "*.collapsed"}, 0, folded_write, 0},
    {"dot", {"*.dot", "*.gv"}, 60, dot_write, 0},
    {"callgrind", {"*.callgrind", "callgrind.out*"}, 0, callgrind_write, 0},
    {"massif", {"*.massif", "massif.out*"}, 0, massif_write, VIEW_ONE_RUN},
    {NULL, {NULL}, 0, NULL, 0},
};

static bool fits(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

const struct view *view_for_path(const char *path)
{
    for (const struct view *view = views; view->name; view++)
        if (matches_any(fits, base_name(path), view->patterns))
            return view;
    return NULL;
}

enum ranking view_weight(const struct analysis *analysis, const struct view_options *options)
{
    if (options->has_ranking)
        return options->ranking;
    bool grows =
        analysis->findings.count || (options->baseline && options->baseline->findings.count);
    return grows && !options->is_difference ? RANK_GROWTH : RANK_LIVE;
}

bool view_lists_sites(const struct analysis *analysis, const struct view_options *options)
{
    /* Without a verdict, what a few dumps hold is all that there is to show. */
    return options->lists_sites ||
           (analysis->profile->source && analysis->outcome == OUTCOME_TOO_EARLY);
}

const char *const ranking_names[RANK_COUNT] = {"growth", "live", "peak", "allocated"};

static double figure_of(const struct site *site, enum ranking ranking)
{
    const double figures[RANK_COUNT] = {view_growth(site), site->held, site->peak, site->allocated};
    return figures[ranking];
}

static int by_figure(const void *one, const void *other, void *context)
{
    const struct site *a = *(const struct site *const *)one,
                      *b = *(const struct site *const *)other;
    enum ranking ranking = *(enum ranking *)context;
    /* Growth that is established comes before any that is not. */
    int established = verdict_is_finding(b->trend.verdict) - verdict_is_finding(a->trend.verdict);
    if (ranking == RANK_GROWTH && established)
        return established;
    return ORDER(figure_of(b, ranking), figure_of(a, ranking))
               ?: ORDER(b->held, a->held) ?: ORDER(b->peak, a->peak) ?: ORDER(a->place, b->place);
}

site_ranking view_rank(const struct analysis *analysis, enum ranking ranking, bool with_findings)
{
    site_ranking order = {0};
    FOR_EACH(site, analysis->findings)
        if (with_findings)
            PUSH(order, site);
    FOR_EACH(site, analysis->sites)
        PUSH(order, site);
    if (order.count)
        qsort_r(order.items, order.count, ITEM_SIZE(order), by_figure, &ranking);
    return order;
}
