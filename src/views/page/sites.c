#include <math.h>

#include "views/page/data.h"
#include "views/page/markup.h"

/* The height of a sparkline, in pixels. */
enum { SPARK_LEVELS = 14 };

struct columns {
    text_column verdicts, kinds, names, positions;
    number_column growth, grown, change, live, peak, at_peak, allocated, findings;
    ARRAY(uint8_t) series;
};

static void add_row(struct columns *columns, const struct analysis *analysis,
                    const struct view_options *options, const struct site *site)
{
    bool is_finding = verdict_is_finding(site->trend.verdict);
    AUTO_LABEL struct label label = label_of(site_place(analysis, site), options->full_names);
    column_add_line(&columns->verdicts, name_verdict(site->trend.verdict));
    column_add_line(&columns->kinds, name_kind(site->kind));
    column_add_line(&columns->names, label.name);
    column_add_line(&columns->positions, options->inclusive ? "" : label.position);
    /* Whole numbers compress to a few bytes, and the units that they are shown in need no more. */
    double factor = name_rate_factor(analysis->profile);
    double at_peak = 0;
    FOR_EACH(share, site->shares)
        at_peak += share->at_peak;
    PUSH(columns->growth, is_finding ? round(site->trend.growth.rate * factor) : 0);
    PUSH(columns->grown, is_finding ? round(markup_grown(analysis, site)) : 0);
    PUSH(columns->change, options->is_difference ? round(site->change) : 0);
    PUSH(columns->live, round(site->held));
    PUSH(columns->peak, round(site->peak));
    PUSH(columns->at_peak, round(at_peak));
    PUSH(columns->allocated, round(site->allocated));
    PUSH(columns->findings, data_finding_number(analysis, site));
    double most = 1;
    for (int i = 0; i < SERIES_POINTS; i++)
        most = fmax(most, site->series[i]);
    for (int i = 0; i < SERIES_POINTS; i++)
        PUSH(columns->series, (uint8_t)round(fmax(site->series[i] / most, 0) * SPARK_LEVELS));
}

static void choose_once(site_ranking *chosen, struct intern *seen, const struct site *site)
{
    if (intern_number(seen, &(uintptr_t){(uintptr_t)site}, sizeof(uintptr_t)) == chosen->count)
        PUSH(*chosen, site);
}

/*
 * Takes the findings, and then from each ranking in turn, so that whichever column is sorted, its
 * top is there.
 */
static site_ranking choose(const struct analysis *analysis, bool with_findings, uint32_t most)
{
    site_ranking orders[RANK_COUNT] = {view_rank(analysis, RANK_GROWTH, with_findings)},
                 chosen = {0};
    if (orders[0].count <= most)
        return orders[0];
    for (enum ranking ranking = 1; ranking < RANK_COUNT; ranking++)
        orders[ranking] = view_rank(analysis, ranking, with_findings);
    AUTO_INTERN struct intern seen = {0};
    FOR_EACH(finding, analysis->findings)
        if (with_findings && chosen.count < most)
            choose_once(&chosen, &seen, finding);
    for (uint32_t turn = 0; chosen.count < most; turn++)
        choose_once(&chosen, &seen, orders[turn % RANK_COUNT].items[turn / RANK_COUNT]);
    for (enum ranking ranking = 0; ranking < RANK_COUNT; ranking++)
        free(orders[ranking].items);
    return chosen;
}

json_t *data_sites(const struct material *material, uint32_t most)
{
    const struct analysis *analysis = material->analysis;
    const struct view_options *options = material->options;
    AUTO_FREE site_ranking chosen = choose(analysis, !options->inclusive, most);
    struct columns columns = {0};
    FOR_EACH(site, chosen)
        add_row(&columns, analysis, options, *site);
    return json_pack(
        "{so so so so so so so so so so so so so si sb}", "verdicts", PACK(columns.verdicts),
        "kinds", PACK(columns.kinds), "names", PACK(columns.names), "positions",
        PACK(columns.positions), "growth", PACK(columns.growth), "grown", PACK(columns.grown),
        "atPeak", PACK(columns.at_peak), "change", PACK(columns.change), "live", PACK(columns.live),
        "peak", PACK(columns.peak), "allocated", PACK(columns.allocated), "findings",
        PACK(columns.findings), "series", PACK(columns.series), "total",
        analysis->sites.count + (options->inclusive ? 0 : analysis->findings.count), "inclusive",
        options->inclusive);
}
