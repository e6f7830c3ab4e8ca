#include "findings/analysis.h"

#include <math.h>

#include "base/progress.h"
#include "causes/candidates.h"
#include "causes/keepers.h"
#include "causes/sites.h"
#include "findings/forecast.h"
#include "findings/present.h"
#include "profile/garbage.h"

/* A window's ends snap to ticks, which may take a little off its length. */
#define SNAPPING 0.96

enum { MATCHES_MODULE = 1, MATCHES_FUNCTION = 2, MATCHES_SUPPRESSION = 4 };

struct work {
    struct analysis *analysis;
    const struct selection *selection;
    ARRAY(struct survey) surveys;     /* one for each balance */
    ARRAY(struct alloc_stack) stacks; /* it has room for every track, and so never moves */
    uint8_t *matches;                 /* by place, the MATCHES_ bits */
    struct tally findings, others;
    struct run_total total;
    bool in_doubt, long_enough; /* for the lack of a finding to count */
};

static bool is_named(const char *wanted, int32_t number, const char *name)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    return !wanted || equals(wanted, digits) || equals(wanted, name);
}

static uint8_t *matches_of(const struct places *places, const struct selection *selection)
{
    uint8_t *matches = xcalloc(places->all.count, sizeof *matches);
    FOR_EACH(place, places->all)
        matches[place - places->all.items] =
            MATCHES_MODULE * contains(place->module->path, selection->module ?: "") |
            MATCHES_FUNCTION * contains(place->symbol.function ?: "", selection->function ?: "") |
            MATCHES_SUPPRESSION *
                (selection->suppressions && suppressions_match(selection->suppressions, place));
    return matches;
}

static bool has_lived_enough(const struct analysis *analysis, const struct timeline *timeline)
{
    double life = timeline->run_ms[timeline->last] - timeline->run_ms[timeline->first];
    /* One that has ended has given its memory back, and matters only if it ran for long. */
    return life >= LEAST_LIFE_SHARE * (double)(analysis->until_ms - analysis->from_ms) ||
           (life >= ENOUGH_LIFE_MS &&
            timeline->run_ms[timeline->last] + ENOUGH_LIFE_MS >= (double)analysis->until_ms);
}

static void add_survey(struct work *work, const struct process *process)
{
    const struct selection *selection = work->selection;
    struct survey survey = {.profile = work->analysis->profile,
                            .process = process,
                            .stacks = {work->stacks.items + work->stacks.count}};
    timeline_init(&survey.timeline, work->analysis->profile, process, selection->from_ms);
    survey.lived_enough = has_lived_enough(work->analysis, &survey.timeline);
    survey.judged = survey.timeline.can_judge && survey.lived_enough;
    survey.least_bytes = growth_least_bytes(timeline_width(&survey.timeline));
    if (selection->thread) {
        survey.threads = xcalloc(process->threads.count, sizeof *survey.threads);
        for (uint32_t i = 0; i < process->threads.count; i++)
            survey.threads[i] = is_named(selection->thread, process->threads.items[i].tid,
                                         process->threads.items[i].name);
    }
    if (survey.judged || survey.timeline.killed || !selection->findings_only) {
        AUTO_HISTORY struct history history = history_new(&survey.timeline);
        FOR_EACH_TRACK(track, process) {
            progress_at(work->stacks.count);
            PUSH(work->stacks, stack_of(&survey, track, &history));
        }
        survey.stacks.count = process->tracks.count;
    }
    PUSH(work->surveys, survey);
}

/* `highs` sums the heap's highs by epoch. */
static struct balance balance_of(const struct survey *survey, double *highs)
{
    const struct process *process = survey->process;
    const struct timeline *timeline = &survey->timeline;
    struct balance balance = {process, *timeline, survey->threads, survey->judged};
    FOR_EACH(gauge, process->gauges) {
        /* The last gauge of a process that has ended shows it after its teardown. */
        if (gauge == process->gauges.items || gauge < &LAST(process->gauges) || !process->end_ms) {
            balance.resident = gauge->meters[METER_RESIDENT].last;
            balance.heap = gauge->meters[METER_HEAP].last;
        }
        if (gauge->epoch > timeline->origin + timeline->first) {
            balance.peak = fmax(balance.peak, gauge->meters[METER_HEAP].high);
            highs[gauge->epoch] += gauge->meters[METER_HEAP].high;
        }
    }
    /* Its sites' figures are those that its teardown found, and must add up to this one. */
    double kept = 0;
    FOR_EACH(stack, survey->stacks)
        kept += kind_is_allocated(stack->kind) ? stack->outline.kept.bytes : 0;
    if (process->end_ms && !timeline->imported && !timeline->spare && !survey->threads && kept > 0)
        balance.heap = fmin(kept, balance.peak);
    return balance;
}

static void add_balances(struct work *work)
{
    struct analysis *analysis = work->analysis;
    AUTO_FREE double *highs = xcalloc(analysis->profile->ticks.count, sizeof *highs);
    double last_ms = 0;
    FOR_EACH(survey, work->surveys) {
        PUSH(analysis->balances, balance_of(survey, highs));
        last_ms = fmax(last_ms, survey->timeline.run_ms[survey->timeline.last]);
    }
    FOR_EACH(balance, analysis->balances) {
        const struct timeline *timeline = &balance->timeline;
        balance->stayed =
            timeline->run_ms[timeline->last] >= last_ms - fmin(timeline_end(timeline) / 10, 10e3);
        analysis->live_bytes += balance->stayed ? balance->heap : 0;
    }
    for (uint32_t epoch = 0; epoch < analysis->profile->ticks.count; epoch++)
        analysis->peak_epoch = highs[epoch] > 0 && highs[epoch] >= highs[analysis->peak_epoch]
                                   ? epoch
                                   : analysis->peak_epoch;
    analysis->peak_bytes = fmax(highs[analysis->peak_epoch], analysis->live_bytes);
}

/*
 * Comes after the sites are chosen, since the stacks that it leaves out are evidence for those.
 * Returns whether it kept all.
 */
static bool narrow(struct work *work, struct survey *survey)
{
    uint32_t all = survey->stacks.count, kept = 0;
    FOR_EACH(stack, survey->stacks) {
        unsigned matches = 0;
        bool selected = !survey->threads;
        for (uint32_t at = 0; at < stack->path->length; at++)
            matches |= work->matches[stack->path->places[at]];
        if (survey->threads)
            FOR_EACH_COHORT(cohort, stack->track, survey->threads)
                selected = true;
        selected &= (!work->selection->module || (matches & MATCHES_MODULE)) &&
                    (!work->selection->function || (matches & MATCHES_FUNCTION));
        bool suppressed = selected && (matches & MATCHES_SUPPRESSION);
        work->analysis->selected_tracks += selected;
        work->analysis->suppressed += suppressed && stack->growth.rule;
        if (selected && !suppressed)
            survey->stacks.items[kept++] = *stack;
        else
            free(stack->path);
    }
    survey->stacks.count = kept;
    return kept == all;
}

/* Leaves out the sites without growth that hold less than `least` bytes near the end. */
static measured_list measure(const struct survey *survey, const struct memory_ledger *ledger,
                             const candidate_list *candidates, double least)
{
    measured_list all = {0};
    AUTO_HISTORY struct history history = history_new(&survey->timeline);
    progress_step("summing sites", candidates->count);
    FOR_EACH(candidate, *candidates) {
        double kept_bytes = 0;
        FOR_EACH(stack, candidate->stacks)
            kept_bytes += (*stack)->outline.kept.bytes;
        if (!candidate->growth.rule && kept_bytes < least)
            continue;
        progress_at(all.count);
        stacks_sum(&history, survey, &candidate->stacks);
        PUSH(all, (struct measured){
                      candidate->stacks, candidate->place, candidate->stacks.items[0]->kind,
                      evidence_of(&history, candidate->growth,
                                  stacks_loss(survey, &candidate->stacks), ledger->surge_tick)});
    }
    return all;
}

/* The stages for one process, from its candidates to their sites. */
static void judge(struct work *work, struct survey *survey, struct balance *balance)
{
    struct analysis *analysis = work->analysis;
    const struct selection *selection = work->selection;
    struct heap_size heap = {analysis->peak_bytes, analysis->live_bytes};
    AUTO_FREE struct memory_ledger ledger =
        memory_ledger_of(&survey->timeline, survey->process, balance->peak);
    balance->bytes = ledger.bytes;
    balance->rates = ledger.rates;
    double heap_rise =
        ledger.rates.parts[PART_HEAP] * timeline_width(&survey->timeline) / MINUTE_MS;
    balance->uncounted =
        survey->timeline.sparse && heap_rise > DOUBT_COUNTED_MULTIPLE * survey->least_bytes;
    work->in_doubt |= survey->lived_enough && (balance->uncounted || survey->process->blind ||
                                               (survey->judged && survey->timeline.gap));
    work->long_enough |=
        survey->judged && timeline_width(&survey->timeline) >= LEAST_CLEAN_MS * SNAPPING;
    run_total_add(&work->total, analysis->profile, balance, &ledger);

    bool whole = narrow(work, survey);
    progress_step("grouping what grows", 0);
    AUTO_CANDIDATES candidate_list candidates = candidates_growing(&analysis->places, survey);
    candidates_add_sites(&analysis->places, survey, false, &candidates);
    /* No smaller site can be in doubt, or have a claim. */
    double least = fmin(LARGE_MULTIPLE * survey->least_bytes * CAUSE_SHARE, heap.peak / 2);
    AUTO_FREE measured_list all =
        measure(survey, &ledger, &candidates, selection->findings_only ? least : 0);
    /* A filter asks about some stacks, and not about the whole process. */
    bool filtered = selection->module || selection->function || selection->thread;
    analysis->unsettled |= !reconcile(survey, &ledger, !filtered, &all) && whole;

    struct peak_share peak = selection->findings_only ? (struct peak_share){0}
                                                      : peak_share_of(survey, analysis->peak_epoch);
    FOR_EACH(measured, all) {
        const struct place *place =
            measured->place == NO_PLACE ? NULL : &analysis->places.all.items[measured->place];
        if (place && (place->roles & ROLE_HEAP))
            measured->garbage = garbage_at_most(place->language, measured->evidence.live);
        const struct reason *reason = decide(measured, survey, &ledger, heap);
        work->in_doubt |= reason->standing == STANDING_IN_DOUBT;
        balance->grows_outside |= !measured->stacks.count;
        if (reason->standing == STANDING_FINDING)
            tally_add(&work->findings, balance, peak, measured, reason);
        else if (!selection->inclusive)
            tally_add(&work->others, balance, peak, measured, reason);
    }
    if (!selection->inclusive)
        return;
    AUTO_CANDIDATES candidate_list functions = {0};
    candidates_add_sites(&analysis->places, survey, true, &functions);
    AUTO_FREE measured_list totals = measure(survey, &ledger, &functions, 0);
    FOR_EACH(measured, totals)
        tally_add(&work->others, balance, peak, measured,
                  decide(measured, survey, &ledger, (struct heap_size){INFINITY, INFINITY}));
}

static void sum_ledgers(struct analysis *analysis)
{
    FOR_EACH(balance, analysis->balances) {
        if (!balance->stayed)
            continue;
        analysis->bytes.total += balance->bytes.total;
        analysis->rates.total += balance->rates.total;
        for (enum part part = 0; part < PART_COUNT; part++) {
            analysis->bytes.parts[part] += balance->bytes.parts[part];
            analysis->rates.parts[part] += balance->rates.parts[part];
        }
        FOR_EACH(finding, analysis->findings)
            if (finding->process->program == balance->process->program && balance->judged)
                balance->minutes_left = analysis->forecast.minutes_left;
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
             LEAST_LIMIT * growth_least_bytes(width) / fmax(width, 1) * MINUTE_MS);
    /* A leak so slow that it left no sample has no site, so the interval bounds it. */
    FOR_EACH(balance, analysis->balances)
        analysis->limit = fmax(analysis->limit, UNSAMPLED_99 * balance->process->sample_interval /
                                                    fmax(width, 1) * MINUTE_MS);
}

enum outcome analysis_outcome(const struct analysis *analysis)
{
    FOR_EACH(finding, analysis->findings)
        if (finding->trend.verdict == VERDICT_LEAK)
            return OUTCOME_LEAK;
    return analysis->findings.count ? OUTCOME_GROWING
           : analysis->conclusive   ? OUTCOME_STEADY
                                    : OUTCOME_TOO_EARLY;
}

const struct place *site_place(const struct analysis *analysis, const struct site *site)
{
    static const struct module none = {"(no code)"};
    static const struct place parts[] = {
        [KIND_ALLOCATOR_FREE - KIND_COUNT] = {&none, 0, {"(free in the allocator)"}, UINT32_MAX},
        [KIND_COPY_ON_WRITE - KIND_COUNT] = {&none, 1, {"(copied on write)"}, UINT32_MAX},
        [KIND_UNEXPLAINED - KIND_COUNT] = {&none, 2, {"(not tracked)"}, UINT32_MAX}};
    if (site->kind >= KIND_COUNT)
        return &parts[site->kind - KIND_COUNT];
    return site->place == NO_PLACE ? NULL : &analysis->places.all.items[site->place];
}

struct kept site_kept(const struct analysis *analysis, const struct site *site)
{
    if (site->hosts.count)
        return kept_of_portions(analysis->profile, &site->portions);
    AUTO_FREE ARRAY(const struct track *) tracks = {0};
    FOR_EACH(share, site->shares)
        PUSH(tracks, share->track);
    /* Its stacks' older and younger blocks are a warm-up's and a peak's, and no part of it. */
    const struct growth *growth = &site->trend.growth;
    const struct scan *scan = kept_scan_of(site->process);
    double scanned = scan ? fmin((double)scan->began_ms / (double)analysis->until_ms, 1) : 1;
    struct kept_choice choice = {NULL, growth->from_ms * scanned, growth->until_ms * scanned};
    if (site->evidence.growth.rule == RULE_LOST)
        choice = (struct kept_choice){NULL, growth->from_ms, INFINITY, .lost_only = true};
    struct kept kept = kept_of_chosen(analysis->profile, tracks.items, tracks.count, choice);
    return kept.bytes > 0 ? kept
                          : kept_of_tracks(analysis->profile, tracks.items, tracks.count, NULL);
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
    struct work work = {analysis,
                        selection,
                        .matches = matches_of(&analysis->places, selection),
                        .findings = {&analysis->findings},
                        .others = {&analysis->sites},
                        .total = {xcalloc(profile->ticks.count, sizeof(double))}};
    SET_ROOM(work.stacks, profile->tracks.count ?: 1);
    FOR_EACH(each, profile->processes) {
        const struct process *process = *each;
        if (process->gauges.count && LAST(process->gauges).epoch > first_tick &&
            is_named(selection->process, process->pid, process->name))
            add_survey(&work, process);
    }
    add_balances(&work);
    keepers_assign(profile, work.stacks.items, work.stacks.count);
    sites_assign(&analysis->places, work.stacks.items, work.stacks.count);
    FOR_EACH(survey, work.surveys) {
        judge(&work, survey, &analysis->balances.items[survey - work.surveys.items]);
        FOR_EACH(stack, survey->stacks)
            free(stack->path);
    }
    tally_finish(&work.findings);
    tally_finish(&work.others);
    analysis->unsettled |= !run_total_forecast(&work.total, analysis);
    sum_ledgers(analysis);
    set_limit(analysis);
    analysis->conclusive =
        work.long_enough && !work.in_doubt && !analysis->unsettled && !analysis_lapse(analysis);
    analysis->outcome = analysis_outcome(analysis);
    free(work.surveys.items);
    free(work.stacks.items);
    free(work.matches);
    free(work.total.bytes);
}

void analysis_release(struct analysis *analysis)
{
    FOR_EACH(site, analysis->findings) {
        free(site->shares.items);
        free(site->hosts.items);
        free(site->portions.items);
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
    places_release(&analysis->places);
}
