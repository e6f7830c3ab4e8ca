#include <math.h>

#include "base/units.h"
#include "commands/commands.h"
#include "files/outlet.h"
#include "files/study.h"
#include "views/names.h"
#include "views/notices.h"

/* Bytes a minute of established growth, less what the baseline has too. */
static double excess_of(const struct analysis *analysis, const struct analysis *baseline,
                        bool lost_only)
{
    AUTO_FREE pairing_list pairings = compare_findings(baseline, analysis);
    double excess = 0;
    FOR_EACH(pairing, pairings) {
        if (pairing->change > CHANGE_FASTER)
            continue;
        const struct growth *growth = &pairing->after->trend.growth;
        /* One that has sped up counts as it goes now. */
        double rate = pairing->difference + fmax(growth->end_rate - growth->rate, 0);
        excess += lost_only ? rate * site_lost_rate(pairing->after) / growth->rate : rate;
    }
    return excess;
}

/* Without a certain scan of it, a finding may be lost for all that is known. */
static bool has_unscanned_finding(const struct analysis *analysis)
{
    FOR_EACH(site, analysis->findings) {
        AUTO_KEPT struct kept kept = site_kept(analysis, site);
        if (kind_is_allocated(site->kind) &&
            (!kept.certain || (kept.lost > LOST_SHARE && site_lost_rate(site) <= 0)))
            return true;
    }
    return false;
}

/* The fastest growth that may have been missed: below the limit, or at a site whose floor rose. */
static double doubt_of(const struct analysis *analysis)
{
    double doubt = analysis->limit;
    FOR_EACH(site, analysis->sites)
        if (!site_replaces(site) && site->place != NO_PLACE)
            doubt = fmax(doubt, fmin(site->drift, site->trend.ceiling));
    return doubt;
}

static int judge(const struct study *study, const struct analysis *baseline, double max_rate,
                 bool lost_only)
{
    const struct analysis *analysis = &study->analysis;
    double excess = excess_of(analysis, baseline, lost_only);
    const char *what = lost_only ? "lost blocks" : "growth";
    if (excess > max_rate) {
        notice("%s FAILS: %s of %s%s, over the limit of %s", study->path,
               name_rate(study->profile, excess).text, baseline->profile ? "new " : "", what,
               name_rate(study->profile, max_rate).text);
        return STATUS_OVER_LIMIT;
    }
    if (!analysis->conclusive || !study->whole) {
        notice("%s is too early to say: %s", study->path,
               !study->whole              ? "its end is missing"
               : analysis_lapse(analysis) ? analysis_lapse(analysis)->text
               : study->profile->source   ? "it is too short or too sparse to clear every site"
                                          : "the report above says why");
        return STATUS_TOO_EARLY;
    }
    if (lost_only && has_unscanned_finding(analysis)) {
        notice("%s is too early to say: no scan has shown for certain whether its growth is lost",
               study->path);
        return STATUS_TOO_EARLY;
    }
    if (max_rate > 0 && doubt_of(analysis) > max_rate) {
        notice(
            "%s is too early to say: it could have missed %s, and the limit is %s; run for longer",
            study->path, say_rate(doubt_of(analysis)).text, say_rate(max_rate).text);
        return STATUS_TOO_EARLY;
    }
    notice("%s passes: %s of %s%s", study->path, name_rate(study->profile, excess).text,
           baseline->profile ? "new " : "", what);
    return STATUS_OK;
}

int command_check(const struct settings *settings, struct error *error)
{
    struct outlet outlet;
    double max_rate = 0;
    FINAL_STUDY struct study baseline, study;
    if (!settings->operand_count)
        return refuse(error, "check needs a recording; see heaptrend check --help");
    if (!outlet_init(&outlet, settings, error) ||
        (settings->max_rate && !parse_rate(settings->max_rate, &max_rate, error)))
        return STATUS_ERROR;
    if (settings->baseline) {
        if (!study_open_all(&baseline, (const char *[]){settings->baseline, NULL}, settings,
                            error) ||
            !study_analyse(&baseline, settings, 0, error))
            return STATUS_ERROR;
        outlet.options.baseline = &baseline.analysis;
    }
    int worst = STATUS_OK;
    AUTO_STUDIES struct studies studies = studies_of(OPERANDS(settings), settings, false);
    for (;;) {
        struct study next = {0};
        if (!studies_next(&studies, &next, error))
            return STATUS_ERROR;
        if (!next.profile)
            return worst;
        study_release(&study);
        study = next;
        if (max_rate > 0 && study.profile->timebase.unit)
            return refuse(error,
                          "%s counts %s and not time, so --max-rate cannot apply; without it, any "
                          "finding fails",
                          study.path, name_units(study.profile).text);
        if ((baseline.profile && !study_share_clock(&baseline, &study, error)) ||
            !study_analyse(&study, settings, 0, error) ||
            !outlet_write(&outlet, &study.analysis, error))
            return STATUS_ERROR;
        fflush(stdout);
        int status = judge(&study, &baseline.analysis, max_rate, settings->lost);
        worst = worst == STATUS_OVER_LIMIT || status == STATUS_OK ? worst : status;
    }
}
