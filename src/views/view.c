#include "views/view.h"

const struct view views[] = {
    {"table", ".txt", 20, table_write},
    {"json", ".json", 1000, json_write},
    {NULL, NULL, 0, NULL},
};

const char *const ranking_names[RANK_COUNT] = {"growth", "live", "peak", "allocated"};

static double figure_of(const struct site *site, enum ranking ranking)
{
    const double figures[RANK_COUNT] = {
        verdict_is_finding(site->trend.verdict) ? site->trend.growth.rate : site->drift, site->held,
        site->peak, site->allocated};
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
