#include "findings/analysis.h"

#include <math.h>

#include "base/progress.h"
#include "findings/closures.h"
#include "findings/tally.h"

/* A process is judged once it has lived for this share of the window, or for this long. */
#define LEAST_LIFE_SHARE 0.25
#define ENOUGH_LIFE_MS (20 * MINUTE_MS)
/* A window's ends snap to ticks, which may take a little off its length. */
#define SNAPPING 0.96

struct survey {
    struct analysis *analysis;
    const struct selection *selection;
    ARRAY(struct subject) subjects;
    /* Both have room for every track, and so never move. */
    ARRAY(struct member) members;
    ARRAY(struct outline) outlines;
};

static const struct trend no_trend = {.verdict = VERDICT_TOO_EARLY};

void member_set_trend(struct member *member, const struct trend *trend)
{
    if (member->trend != &no_trend)
        free((void *)member->trend);
    member->trend = trend && (verdict_is_finding(trend->verdict) || trend->growth.rate != 0)
                        ? memcpy(xmalloc(sizeof *trend), trend, sizeof *trend)
                        : &no_trend;
}

static bool is_named(const char *wanted, int32_t number, const char *name)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    return !wanted || equals(wanted, digits) || equals(wanted, name);
}

static bool passes_filters(const struct survey *survey, const struct track *track,
                           const bool *threads)
{
    const struct selection *selection = survey->selection;
    bool module = !selection->module, function = !selection->function, thread = !threads;
    for (uint32_t i = 0; !thread && i < track->alive.count; i++)
        thread = threads[track->alive.items[i].thread];
    for (uint32_t i = 0; !thread && i < track->dead.count; i++)
        thread = threads[track->dead.items[i].thread];
    struct path path;
    path.length = 0;
    if (!module || !function)
        places_path(&survey->analysis->places, track, &path);
    for (uint32_t at = 0; at < path.length; at++) {
        const struct place *place = place_at(&survey->analysis->places, &path, at);
        module = module || contains(place->module->path, selection->module);
        function = function || contains(place->symbol.function ?: "", selection->function);
    }
    return module && function && thread;
}

static void judge_member(struct member *member, struct history *history,
                         const struct subject *subject)
{
    const struct outline *outline = member->outline;
    if (!subject->judged || !member->track->depth || member_is_closures(subject, member))
        return;
    if (outline->late_bytes >= subject->least_late_bytes) {
        history_set(history, member->track, subject->threads);
        struct trend trend = trend_find(history, false);
        member_set_trend(member, &trend);
    }
    /* One that had enough to be judged, and was not flagged, has had its chance. */
    bool slight = outline->recent.samples < 48 || outline->recent.bytes < 2 * subject->least_bytes;
    member->keeps = outline->recent.bytes > 0 && outline->old_freed <= outline->recent.bytes / 16 &&
                    !outline->warms_up;
    member->thin = member->keeps && slight && !verdict_is_finding(member->trend->verdict);
}

static bool has_lived_enough(const struct analysis *analysis, const struct subject *subject)
{
    const struct timeline *timeline = &subject->timeline;
    double life = timeline->run_ms[timeline->last] - timeline->run_ms[timeline->first];
    /* One that has ended has given its memory back, so it matters only if it was much of the run.
     */
    return life >= LEAST_LIFE_SHARE * (double)(analysis->until_ms - analysis->from_ms) ||
           (life >= ENOUGH_LIFE_MS &&
            timeline->run_ms[timeline->last] + ENOUGH_LIFE_MS >= (double)analysis->until_ms);
}

static void add_subject(struct survey *survey, const struct process *process)
{
    const struct analysis *analysis = survey->analysis;
    const struct selection *selection = survey->selection;
    PUSH(survey->subjects, (struct subject){.process = process});
    struct subject *subject = &LAST(survey->subjects);
    timeline_init(&subject->timeline, analysis->profile, process, selection->from_ms);
    subject->judged = trend_can_judge(&subject->timeline) && has_lived_enough(analysis, subject);
    double width = timeline_end(&subject->timeline) - timeline_start(&subject->timeline);
    subject->least_bytes = trend_least_bytes(width);
    subject->least_late_bytes = trend_least_bytes(fmin(width, 2 * MINUTE_MS));
    if (subject->judged)
        witness_hear(subject);
    if (selection->thread) {
        subject->threads = xcalloc(process->threads.count, sizeof *subject->threads);
        for (uint32_t i = 0; i < process->threads.count; i++)
            subject->threads[i] = is_named(selection->thread, process->threads.items[i].tid,
                                           process->threads.items[i].name);
    }
}

/* Stacks reach their highs at different moments, so those add up to more than an epoch's peak. */
static double peak_reach(const struct process *process, uint32_t epoch, struct bytes_at sum)
{
    double peak = 0;
    FOR_EACH(gauge, process->gauges)
        peak = gauge->epoch == epoch ? gauge->meters[METER_HEAP].high : peak;
    return sum.high > sum.live ? fmin(fmax((peak - sum.live) / (sum.high - sum.live), 0), 1) : 0;
}

static const struct outline *keep_outline(struct survey *survey, const struct outline *outline)
{
    static const struct outline blank;
    if (outline->late_bytes <= 0 && outline->kept.samples <= 0 && outline->old_freed_blocks <= 0 &&
        outline->old_freed <= 0 && outline->at_peak.high <= 0)
        return &blank;
    PUSH(survey->outlines, *outline);
    return &LAST(survey->outlines);
}

static void add_members(struct survey *survey, struct subject *subject)
{
    const struct timeline *timeline = &subject->timeline;
    bool findings_only = survey->selection->findings_only;
    if (findings_only && !subject->judged)
        return;
    uint32_t peak_epoch = survey->analysis->peak_epoch;
    struct bytes_at at_peak = {0};
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    FOR_EACH_TRACK(track, subject->process) {
        progress_at(survey->members.count + subject->member_count);
        struct member *member = &subject->members[subject->member_count++];
        *member = (struct member){.track = track,
                                  .kind = track->kind,
                                  .depth = track->depth,
                                  .ageless = track->ageless,
                                  .trend = &no_trend};
        struct outline outline = track_outline(timeline, track, subject->threads, &member->traffic);
        if (!findings_only)
            outline.at_peak = track_bytes_at(timeline, track, subject->threads, peak_epoch);
        member->outline = keep_outline(survey, &outline);
        judge_member(member, &history, subject);
        if (track->kind != KIND_MALLOC)
            continue;
        subject->kept_bytes += outline.kept.bytes;
        struct bytes_at whole =
            subject->threads ? track_bytes_at(timeline, track, NULL, peak_epoch) : outline.at_peak;
        at_peak.live += whole.live;
        at_peak.high += whole.high;
    }
    subject->peak_reach = peak_reach(subject->process, peak_epoch, at_peak);
}

static bool is_suppressed(const struct survey *survey, const struct member *member, int8_t *known)
{
    const struct places *places = &survey->analysis->places;
    struct path path;
    places_path(places, member->track, &path);
    for (uint32_t at = 0; at < path.length; at++) {
        int8_t *answer = &known[path.places[at]];
        if (!*answer)
            *answer =
                suppressions_match(survey->selection->suppressions, place_at(places, &path, at))
                    ? 1
                    : -1;
        if (*answer > 0)
            return true;
    }
    return false;
}

/* Comes after the sites are chosen, since the stacks that it leaves out are evidence for those. */
static void narrow(struct survey *survey, struct subject *subject, int8_t *known)
{
    const struct selection *selection = survey->selection;
    if (!selection->module && !selection->function && !selection->thread &&
        !selection->suppressions) {
        survey->analysis->selected_tracks += subject->member_count;
        return;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < subject->member_count; i++) {
        struct member *member = &subject->members[i];
        bool selected = passes_filters(survey, member->track, subject->threads);
        bool suppressed =
            selected && selection->suppressions && is_suppressed(survey, member, known);
        survey->analysis->selected_tracks += selected;
        survey->analysis->suppressed +=
            suppressed && (member->accused || verdict_is_finding(member->trend->verdict));
        if (selected && !suppressed)
            subject->members[kept++] = *member;
        else
            member_set_trend(member, NULL);
    }
    subject->member_count = kept;
}

/* Returns the rate of the process's findings. */
static double find(struct tally *tally, struct analysis *analysis, const struct subject *subject)
{
    const struct places *places = &analysis->places;
    AUTO_FREE group_list groups = groups_find(places, subject);
    groups_add_arenas(places, subject, &groups);
    groups_add_closures(places, subject, &groups);
    groups_offset(subject, &groups);
    groups_add_accused(subject, &groups);
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    double rate = 0;
    FOR_EACH(group, groups) {
        FOR_EACH(member, group->members)
            (*member)->claimed = !group->replaces;
        if (group->unborne)
            PUSH(analysis->suspects, (struct suspect){group->place, group->trend.growth.rate});
        if (!group->replaces) {
            members_sum(&history, subject, &group->members);
            tally_add(tally, subject, &history, group);
            rate += group->trend.growth.stopped_ms ? 0 : group->trend.growth.rate;
        }
        free(group->members.items);
    }
    return rate;
}

static void find_peak(struct survey *survey)
{
    struct analysis *analysis = survey->analysis;
    AUTO_FREE double *highs = xcalloc(analysis->profile->ticks.count, sizeof *highs);
    FOR_EACH(subject, survey->subjects) {
        FOR_EACH(gauge, subject->process->gauges) {
            if (gauge->epoch > subject->timeline.origin + subject->timeline.first &&
                (highs[gauge->epoch] += gauge->meters[METER_HEAP].high) >= analysis->peak_bytes) {
                analysis->peak_bytes = highs[gauge->epoch];
                analysis->peak_epoch = gauge->epoch;
            }
        }
    }
}

static void total_heap(struct survey *survey)
{
    struct analysis *analysis = survey->analysis;
    double last_ms = 0;
    FOR_EACH(subject, survey->subjects)
        last_ms = fmax(last_ms, subject->timeline.run_ms[subject->timeline.last]);
    FOR_EACH(balance, analysis->balances) {
        const struct timeline *timeline = &balance->timeline;
        balance->stayed =
            timeline->run_ms[timeline->last] >= last_ms - fmin(timeline_end(timeline) / 10, 10e3);
        analysis->live_bytes += balance->stayed ? balance->heap : 0;
    }
}

/* The lowest limit that clears all but a tenth of the sites, or three. Those are listed. */
static void set_limit(struct analysis *analysis)
{
    AUTO_FREE ARRAY(double) ceilings = {0};
    double width = (double)(analysis->until_ms - analysis->from_ms);
    FOR_EACH(site, analysis->sites)
        if (isfinite(site->trend.ceiling))
            PUSH(ceilings, site->trend.ceiling);
    SORT(ceilings, compare_doubles);
    uint32_t listed = ceilings.count / 10 > 3 ? ceilings.count / 10 : 3;
    analysis->limit =
        fmax(ceilings.count > listed ? ceilings.items[ceilings.count - listed - 1] : 0,
             1.5 * trend_least_bytes(width) / fmax(width, 1) * MINUTE_MS);
    /* A leak of 4.6 intervals leaves no sample one time in a hundred, and then it has no site. */
    FOR_EACH(balance, analysis->balances)
        analysis->limit = fmax(analysis->limit, 4.6 * balance->process->sample_interval /
                                                    fmax(width, 1) * MINUTE_MS);
}

static const struct balance *balance_for(const struct analysis *analysis, const struct site *site)
{
    const struct balance *balance = analysis->balances.items;
    while (balance->process != site->process)
        balance++;
    return balance;
}

/* Dumps are few and have no ages, so little is enough for doubt. */
static bool counts_leave_doubt(const struct analysis *analysis, const struct site *site,
                               double rise)
{
    const double *last = &site->series[SERIES_POINTS - 1];
    enum verdict verdict = site->trend.verdict;
    return rise > analysis->peak_bytes / 20 &&
           (verdict == VERDICT_TOO_EARLY ||
            (verdict == VERDICT_LEVELLING && last[0] > 1.05 * last[-1]) ||
            (verdict == VERDICT_PLATEAU &&
             fmin(last[0], last[-1]) > 1.5 * site->series[SERIES_POINTS / 2]));
}

/* A site whose floor has risen by much of the heap, if unevenly, is as likely a leak as not. */
static bool is_open_question(const struct analysis *analysis, const struct site *site)
{
    double width = (double)(analysis->until_ms - analysis->from_ms);
    double rise = site->drift * width / MINUTE_MS,
           least = LARGE_MULTIPLE * trend_least_bytes(width);
    bool too_early = site->trend.verdict == VERDICT_TOO_EARLY;
    if (site_is_cleared(analysis, site))
        return false;
    if (analysis->profile->source && site->shares.items[0].track->ageless)
        return counts_leave_doubt(analysis, site, rise);
    if (site->place == NO_PLACE || (site->kind != KIND_MALLOC && site->kind != KIND_MMAP))
        return false;
    const struct balance *balance = balance_for(analysis, site);
    /* A Haskell program's C memory rises in the ordinary way between major collections. */
    if (balance->timeline.spare)
        return too_early && site->kind == KIND_MALLOC && rise > analysis->peak_bytes / 2;
    /* A leak among long lives may fail the age rule, and its floor need not show it. */
    if (site->trend.kept_rate * width / MINUTE_MS > fmax(site->held / 8, least))
        return true;
    /* A leak that began late has hardly moved the drift. */
    double late_rise = site->series[SERIES_POINTS - 1] - site->series[SERIES_POINTS / 2 - 1];
    rise = fmax(rise, late_rise);
    /* A runtime's arenas are mostly from its start-up, so their second half tells more. */
    if (site->kind == KIND_MMAP)
        return too_early && (rise > fmax(site->held / 2, 8 * least) ||
                             late_rise > fmax(site->held / 10, 2 * least));
    /* A buffer that has doubled stands still until it is full again, but its pages do not. */
    return (too_early || (site->trend.enlarged && balance->late_rise > rise / 32)) &&
           rise > fmin(analysis->peak_bytes / 2, fmax(analysis->live_bytes / 4, least));
}

static bool is_conclusive(const struct survey *survey)
{
    bool cleared = false;
    FOR_EACH(subject, survey->subjects) {
        const struct timeline *timeline = &subject->timeline;
        if ((subject->process->blind || closures_uncounted(timeline, subject->process)) &&
            has_lived_enough(survey->analysis, subject))
            return false;
        cleared |= subject->judged && timeline_end(timeline) - timeline_start(timeline) >=
                                          TREND_LEAST_CLEAN_MS * SNAPPING;
    }
    bool judged = cleared;
    FOR_EACH(site, survey->analysis->sites) {
        site->in_doubt = judged && is_open_question(survey->analysis, site);
        cleared &= !site->in_doubt;
    }
    FOR_EACH(balance, survey->analysis->balances)
        cleared &= !balance->unsettled;
    return cleared && !survey->analysis->suspects.count && !analysis_lapse(survey->analysis);
}

enum outcome outcome_of(const struct analysis *analysis)
{
    bool growing = analysis->findings.count;
    FOR_EACH(finding, analysis->findings)
        if (finding->trend.verdict == VERDICT_LEAK)
            return OUTCOME_LEAK;
    FOR_EACH(balance, analysis->balances)
        growing |= balance->grows_outside;
    return growing ? OUTCOME_GROWING : analysis->conclusive ? OUTCOME_STEADY : OUTCOME_TOO_EARLY;
}

void analysis_run(struct analysis *analysis, const struct profile *profile,
                  const struct selection *selection)
{
    uint32_t first_tick = profile_nearest_tick(profile, selection->from_ms);
    *analysis = (struct analysis){.profile = profile,
                                  .from_ms = profile->ticks.items[first_tick],
                                  .until_ms = LAST(profile->ticks)};
    progress_step("judging stacks", profile->tracks.count);
    places_init(&analysis->places, profile);
    struct survey survey = {.analysis = analysis, .selection = selection};
    SET_ROOM(survey.members, profile->tracks.count ?: 1);
    SET_ROOM(survey.outlines, profile->tracks.count);
    FOR_EACH(each, profile->processes) {
        const struct process *process = *each;
        if (process->gauges.count && LAST(process->gauges).epoch > first_tick &&
            is_named(selection->process, process->pid, process->name))
            add_subject(&survey, process);
    }

    find_peak(&survey);
    FOR_EACH(subject, survey.subjects) {
        subject->members = survey.members.items + survey.members.count;
        add_members(&survey, subject);
        survey.members.count += subject->member_count;
    }
    bool needs_sites = !selection->findings_only;
    FOR_EACH(subject, survey.subjects)
        needs_sites |= subject->swell.rate > 0;
    for (const struct member *member = survey.members.items;
         !needs_sites && member < survey.members.items + survey.members.count; member++)
        needs_sites =
            member_grows(member) || member->kind == KIND_MMAP || member->kind == KIND_GHC_HEAP;
    __attribute__((cleanup(paths_release))) struct paths paths = {0};
    if (needs_sites)
        sites_assign(&analysis->places, &paths, survey.members.items, survey.members.count);

    struct tally findings = {.sites = &analysis->findings},
                 others = {.sites = &analysis->sites, .brief = selection->brief};
    AUTO_FREE int8_t *suppressed_places =
        xcalloc(analysis->places.all.count, sizeof *suppressed_places);

    FOR_EACH(subject, survey.subjects) {
        progress_step("grouping what grows", 0);
        witness_accuse(&analysis->places, subject);
        narrow(&survey, subject, suppressed_places);
        double rate = find(&findings, analysis, subject);
        PUSH(analysis->balances, balance_of(subject, rate));
        LAST(analysis->balances).timeline = subject->timeline;
        LAST(analysis->balances).threads = subject->threads;
        /* A filter asks about some stacks, and not about the whole process. */
        LAST(analysis->balances).grows_outside &=
            !selection->module && !selection->function && !selection->thread;
        LAST(analysis->balances).unsettled &=
            subject->member_count == subject->process->tracks.count;
        if (!selection->findings_only && subject->member_count)
            tally_others(&others, &analysis->places, subject, selection);
        for (uint32_t i = 0; i < subject->member_count; i++)
            member_set_trend(&subject->members[i], NULL);
    }
    tally_finish(&findings, &analysis->places);
    tally_finish(&others, &analysis->places);
    total_heap(&survey);
    set_limit(analysis);
    analysis->conclusive = is_conclusive(&survey);
    analysis->outcome = outcome_of(analysis);

    free(survey.subjects.items);
    free(survey.members.items);
    free(survey.outlines.items);
}

void analysis_release(struct analysis *analysis)
{
    FOR_EACH(site, analysis->findings) {
        free(site->shares.items);
        free(site->hosts.items);
    }
    FOR_EACH(site, analysis->sites)
        free(site->shares.items);
    FOR_EACH(balance, analysis->balances) {
        timeline_release(&balance->timeline);
        free(balance->threads);
    }
    free(analysis->findings.items);
    free(analysis->sites.items);
    free(analysis->balances.items);
    free(analysis->hosts.items);
    free(analysis->suspects.items);
    places_release(&analysis->places);
}
