/* The report for a terminal: the headline, the findings, and the tables that can be asked for. */
#include <math.h>

#include "base/units.h"
#include "views/collected.h"
#include "views/explain.h"
#include "views/names.h"
#include "views/remarks.h"
#include "views/source.h"
#include "views/view.h"

enum { LINE_COLUMNS = 100 };

struct table {
    FILE *out;
    const struct analysis *analysis;
    const struct view_options *options;
    int rate_width; /* columns */
};

static void write_site_name(const struct table *table, const struct analysis *analysis,
                            const struct site *site)
{
    const struct place *place = site_place(analysis, site);
    AUTO_FREE char *function = name_function(place, table->options->full_names);
    AUTO_FREE char *whole = name_place(place, table->options->full_names);
    const char *position = whole + strlen(function);
    if (table->options->inclusive && !verdict_is_finding(site->trend.verdict))
        position = "";
    fprintf(table->out, "%s%s%s", function, *position ? " " : "", position);
    if (site->kind != KIND_MALLOC && site->shares.count)
        fprintf(table->out, "  [%s]", name_kind(site->kind));
    if (!table->options->inclusive && view_is_rest_of_finding(analysis, site))
        fputs("  (its other blocks)", table->out);
    fputc('\n', table->out);
}

/* Writes up to `most` of the path's places from `first` on, wrapping the line. */
static void write_chain(const struct table *table, const struct path *path, uint32_t first,
                        unsigned most, bool with_plumbing)
{
    size_t column = 0;
    for (uint32_t at = first; at < path->length && most; at++) {
        const struct place *place = place_at(&table->analysis->places, path, at);
        if ((place->roles & (ROLE_PLUMBING | ROLE_CUT)) == ROLE_PLUMBING && !with_plumbing)
            continue;
        AUTO_FREE char *name = name_place(place, table->options->full_names);
        const char *before = column || !first ? "<" : "Called from";
        if (!column || column + strlen(name) + 3 > LINE_COLUMNS) {
            fputs(column ? "\n    " : "    ", table->out);
            column = 4;
        }
        column += (size_t)fprintf(table->out, " %s %s", before, name);
        most = (place->roles & ROLE_ENTRY) && !with_plumbing ? 0 : most - 1;
    }
    if (column)
        fputc('\n', table->out);
}

static void write_details(const struct table *table, const struct site *site)
{
    const struct analysis *analysis = table->analysis;
    struct path path;
    if (table->options->all_stacks) {
        FOR_EACH(share, site->shares) {
            fprintf(table->out, "     %s from\n",
                    name_rate(table->analysis->profile, share->rate).text);
            places_path(&analysis->places, share->track, &path);
            write_chain(table, &path, 0, PATH_MAX_PLACES, true);
        }
    } else if (site->shares.count &&
               !collected_write_parts(table->out, analysis, site, table->options->full_names)) {
        view_main_path(analysis, site, &path);
        uint32_t at = site_position(analysis, site, &path);
        if (!(site_place(analysis, site)->roles & ROLE_ENTRY))
            write_chain(table, &path, at + 1, CALLERS_SHOWN, false);
        remarks_on_callers(table->out, analysis, site, table->options->full_names);
    }
    remarks_on_finding(table->out, analysis, site);
    if (table->options->explains)
        explain_site(table->out, analysis, site);
    source_write(table->out, site_place(analysis, site), table->options->context,
                 analysis->profile->start_unix_ms);
}

static void write_findings(const struct table *table)
{
    const struct analysis *analysis = table->analysis;
    if (analysis->findings.count)
        fprintf(table->out, "\n   %-*s 95%% RANGE   BLOCKS/MIN  HELD    TREND     SITE\n",
                table->rate_width, "RATE");
    for (uint32_t i = 0; i < analysis->findings.count; i++) {
        if (i && i == table->options->limit) {
            fprintf(table->out, "   and %u more; --limit 0 shows all\n",
                    analysis->findings.count - i);
            break;
        }
        const struct site *site = &analysis->findings.items[i];
        const struct growth *growth = &site->trend.growth;
        fprintf(table->out, "%-2u %-*s %-11s %-11s %-7s ", i + 1, table->rate_width,
                name_rate(table->analysis->profile, growth->rate).text,
                name_range(analysis->profile, growth).text,
                growth->blocks > 0 && !analysis->profile->timebase.unit
                    ? say_count(growth->blocks).text
                    : "-",
                say_bytes(site->held).text);
        fputs(name_sparkline(site).text, table->out);
        fputs("  ", table->out);
        write_site_name(table, analysis, site);
        write_details(table, site);
    }
}

static void write_sites(const struct table *table)
{
    const struct view_options *options = table->options;
    AUTO_FREE site_ranking order =
        view_rank(table->analysis, options->ranking, !options->inclusive);
    fprintf(table->out, "\nVERDICT        %-*s  %s     PEAK     ALLOCATED  TREND     %s\n",
            table->rate_width, "GROWTH", options->is_difference ? "CHANGE" : "LIVE  ",
            options->inclusive ? "FUNCTION AND ITS CALLEES" : "SITE");
    for (uint32_t i = 0; i < view_rows(options, order.count); i++) {
        const struct site *site = order.items[i];
        bool has_stopped = site->reason->standing == STANDING_CLEAR && site->trend.growth.rate > 0;
        fprintf(table->out, "%-14s %-*s %-10s %-8s %-10s ",
                has_stopped ? "stopped" : name_verdict(site->trend.verdict), table->rate_width + 1,
                name_rate(table->analysis->profile, view_growth(site)).text,
                say_bytes(options->is_difference ? site->change : site->held).text,
                say_bytes(site->peak).text, say_bytes(site->allocated).text);
        fputs(name_sparkline(site).text, table->out);
        fputs("  ", table->out);
        write_site_name(table, table->analysis, site);
        if (options->explains && !verdict_is_finding(site->trend.verdict))
            explain_site(table->out, table->analysis, site);
    }
    if (view_rows(options, order.count) < order.count)
        fprintf(table->out, "and %u more; --limit 0 shows all\n", order.count - options->limit);
}

static void write_comparison(const struct table *table)
{
    const struct analysis *baseline = table->options->baseline;
    AUTO_FREE pairing_list pairings = compare_findings(baseline, table->analysis);
    if (baseline->outcome == OUTCOME_TOO_EARLY)
        fputs("\nThe first run has no verdict, so what reads as new may have been there.\n",
              table->out);
    if (pairings.count)
        fprintf(table->out, "\nCHANGE   %-*s %-*s SITE\n", table->rate_width, "BEFORE",
                table->rate_width, "AFTER");
    else
        fputs("\nNeither run has a finding.\n", table->out);
    FOR_EACH(pairing, pairings) {
        fprintf(table->out, "%-8s %-*s %-*s ", name_pairing(pairing, table->analysis),
                table->rate_width,
                pairing->before
                    ? name_rate(baseline->profile, pairing->before->trend.growth.rate).text
                    : "-",
                table->rate_width,
                pairing->after
                    ? name_rate(table->analysis->profile, pairing->after->trend.growth.rate).text
                    : "-");
        if (pairing->after)
            write_site_name(table, table->analysis, pairing->after);
        else if (pairing->before)
            write_site_name(table, baseline, pairing->before);
    }
}

void table_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    int rate_width = (int)strlen(name_rate(analysis->profile, 0).text) + (int)strlen("-999 M") - 1;
    struct table table = {out, analysis, options, rate_width};
    fputs("heaptrend: ", out);
    remarks_headline(out, analysis);
    collected_write_opening(out, analysis);
    if (options->baseline)
        write_comparison(&table);
    write_findings(&table);
    if (view_lists_sites(analysis, options))
        write_sites(&table);
    fputc('\n', out);
    remarks_on_run(out, analysis, options);
}
