#include "views/view.h"

#include <fnmatch.h>

#include "views/formats/formats.h"
#include "views/page/page.h"

const struct view views[] = {
    {"table", {"*.txt"}, 20, table_write, VIEW_REPEATS},
    {"json", {"*.json"}, 1000, json_write, VIEW_REPEATS},
    {"html", {"*.html", "*.htm"}, PAGE_ROWS, page_write, 0},
    {"svg", {"*.svg"}, PAGE_ROWS, svg_write, 0},
    {"csv", {"*.csv"}, 0, csv_write, 0},
    {"markdown", {"*.md", "*.markdown"}, 20, markdown_write, VIEW_REPEATS},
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

bool view_is_rest_of_finding(const struct analysis *analysis, const struct site *site)
{
    FOR_EACH(finding, analysis->findings)
        if (finding->place == site->place && site->place != NO_PLACE)
            return !verdict_is_finding(site->trend.verdict);
    return false;
}

const char *const ranking_names[RANK_COUNT] = {"growth", "live", "peak", "allocated"};

static double figure_of(const struct site *site, enum ranking ranking)
{
    const double figures[RANK_COUNT] = {view_growth(site), site->held, site->peak, site->allocated};
    return figures[ranking];
}

/* Sites are large and many, so a sort reads only this. */
struct standing {
    bool established; /* such growth comes before any that is not */
    uint32_t place;
    double figure, held, peak;
    const struct site *site;
};

static int by_standing(const void *one, const void *other)
{
    const struct standing *a = one, *b = other;
    return ORDER(b->established, a->established) ?: ORDER(b->figure, a->figure) ?: ORDER(b->held, a->held) ?: ORDER(b->peak, a->peak) ?: ORDER(a->place, b->place);
}

site_ranking view_rank(const struct analysis *analysis, enum ranking ranking, bool with_findings)
{
    AUTO_FREE ARRAY(struct standing) standings = {0};
    const site_list *lists[] = {&analysis->findings, &analysis->sites};
    for (size_t i = !with_findings; i < COUNT_OF(lists); i++)
        FOR_EACH(site, *lists[i])
            PUSH(standings, (struct standing){ranking == RANK_GROWTH &&
                                                  verdict_is_finding(site->trend.verdict),
                                              site->place, figure_of(site, ranking), site->held,
                                              site->peak, site});
    SORT(standings, by_standing);
    site_ranking order = {0};
    FOR_EACH(standing, standings)
        PUSH(order, standing->site);
    return order;
}

bool view_passes_site(const struct analysis *analysis, const struct site *site,
                      const struct path *path)
{
    uint32_t at = site_position(analysis, site, path);
    return at < path->length &&
           (!at || !place_is(&analysis->places, path->places[0], ROLE_INTERPRETER));
}

void view_main_path(const struct analysis *analysis, const struct site *site, struct path *path)
{
    FOR_EACH(share, site->shares) {
        places_path(&analysis->places, share->track, path);
        if (view_passes_site(analysis, site, path))
            return;
    }
    places_path(&analysis->places, site->shares.items[0].track, path);
}
