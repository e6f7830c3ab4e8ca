#include "findings/present.h"

#include <math.h>

/* Processes that ended early have given their memory back, and need not have run side by side. */
struct tally_sums {
    const struct process *last;        /* to have added to the site */
    double own_held, own_peak;         /* of that process */
    double lasting_held, lasting_peak; /* the sums of those that stayed */
    double most_held, most_peak;       /* of any one */
    double lead; /* the rate, or else the bytes, of the part that gave the site its reason */
    double growing_ms, from_ms, until_ms; /* how long any process has grown there, and when */
};

struct peak_share peak_share_of(const struct survey *survey, uint32_t epoch)
{
    struct bytes_at sum = {0};
    FOR_EACH_TRACK(track, survey->process) {
        struct bytes_at own = track_bytes_at(&survey->timeline, track, NULL, epoch);
        sum.live += kind_is_allocated(track->kind) ? own.live : 0;
        sum.high += kind_is_allocated(track->kind) ? own.high : 0;
    }
    double peak = 0;
    FOR_EACH(gauge, survey->process->gauges)
        peak = gauge->epoch == epoch ? gauge->meters[METER_HEAP].high : peak;
    return (struct peak_share){
        epoch,
        sum.high > sum.live ? fmin(fmax((peak - sum.live) / (sum.high - sum.live), 0), 1) : 0};
}

static void add_shares(struct site *site, const struct balance *balance, struct peak_share peak,
                       const stack_list *stacks, double total)
{
    const struct timeline *timeline = &balance->timeline;
    double flagged = 0, thin = 0;
    FOR_EACH(stack, *stacks) {
        flagged += (*stack)->growth.rate;
        thin += (*stack)->growth.rule ? 0 : (*stack)->outline.kept.bytes;
    }
    if (!site->shares.count)
        SET_ROOM(site->shares, stacks->count);
    /* The stacks that passed no rule share what the others leave of the rate. */
    double scale = flagged > total || thin <= 0 ? total / fmax(flagged, 1e-9) : 1;
    FOR_EACH(each, *stacks) {
        const struct alloc_stack *stack = *each;
        struct mass kept = stack->outline.kept;
        double rate = stack->growth.rule
                          ? stack->growth.rate * scale
                          : (total - flagged * scale) * stack->outline.kept.bytes / fmax(thin, 1);
        double before = timeline->first ? track_bytes_at(timeline, stack->track, balance->threads,
                                                         timeline->origin + timeline->first)
                                              .live
                                        : 0;
        struct bytes_at at_peak =
            peak.epoch ? track_bytes_at(timeline, stack->track, balance->threads, peak.epoch)
                       : (struct bytes_at){0};
        PUSH(site->shares,
             (struct share){stack->track, fmax(rate, 0), kept.bytes, kept.blocks,
                            stack->traffic.bytes, stack->traffic.blocks, kept.bytes - before,
                            at_peak.live + (at_peak.high - at_peak.live) * peak.reach,
                            stack->track->depth});
    }
}

static void add_sizes(struct site *site, struct tally_sums *sums, const struct balance *balance,
                      double held, double peak)
{
    if (sums->last != balance->process) {
        sums->last = balance->process;
        sums->own_held = sums->own_peak = 0;
        site->process_count++;
    }
    /* Its stacks' highs within an epoch need not have come together. */
    if (kind_is_allocated(site->kind) && balance->peak > 0)
        peak = fmin(peak, fmax(balance->peak - sums->own_peak, 0));
    sums->own_held += held;
    sums->own_peak += peak;
    sums->lasting_held += balance->stayed ? held : 0;
    sums->lasting_peak += balance->stayed ? peak : 0;
    sums->most_held = fmax(sums->most_held, sums->own_held);
    sums->most_peak = fmax(sums->most_peak, sums->own_peak);
    site->held = fmax(sums->lasting_held, sums->most_held);
    site->peak = fmax(fmax(sums->lasting_peak, sums->most_peak), site->held);
}

/* Without ages, what was there before the growth shows only as the excess over its rate. */
static double piled_up(const struct measured *measured, const struct growth *growth,
                       const struct timeline *timeline)
{
    double piled = measured->evidence.piled[SERIES_POINTS - 1];
    double most = growth->high * (timeline_end(timeline) - growth->began_ms) / MINUTE_MS;
    return measured->claim == CLAIM_SURGE ? measured->evidence.surge
           : growth->rule == RULE_AGES    ? piled
                                          : fmin(piled, most);
}

/* Workers that ran side by side add up, and those that took turns are averaged. */
static void add_growth(struct growth *sum, struct tally_sums *sums, struct growth part,
                       const struct timeline *timeline)
{
    double from = timeline->run_ms[timeline->first], until = timeline->run_ms[timeline->last];
    double before = sums->growing_ms, began = timeline_run_ms(timeline, part.began_ms);
    bool goes_on = !part.stopped_ms || (before && !sum->stopped_ms);
    part.from_ms = timeline_run_ms(timeline, part.from_ms);
    part.until_ms = timeline_run_ms(timeline, part.until_ms);
    part.changed_ms = part.changed_ms ? timeline_run_ms(timeline, part.changed_ms) : 0;
    part.stopped_ms = timeline_run_ms(timeline, part.stopped_ms);
    began = before ? fmin(began, sum->began_ms) : began;
    double outside =
        fmax(until - fmax(from, sums->until_ms), 0) + fmax(fmin(until, sums->from_ms) - from, 0);
    sums->growing_ms = fmax(before + outside, 1);
    sums->from_ms = before ? fmin(sums->from_ms, from) : from;
    sums->until_ms = fmax(sums->until_ms, until);
    *sum = growth_scaled(*sum, before / sums->growing_ms);
    part = growth_scaled(part, (until - from) / sums->growing_ms);
    growth_add(sum, &part);
    sum->began_ms = began;
    sum->stopped_ms = goes_on ? 0 : sum->stopped_ms;
}

void tally_add(struct tally *tally, const struct balance *balance, struct peak_share peak,
               const struct measured *measured, const struct reason *reason)
{
    const struct timeline *timeline = &balance->timeline;
    const struct evidence *evidence = &measured->evidence;
    bool is_finding = reason->standing == STANDING_FINDING;
    /* Two holders of one type are two findings. */
    uint32_t holder =
        is_finding && measured->stacks.count ? measured->stacks.items[0]->track->holder : 0;
    uint64_t key[] = {measured->place, measured->kind, (uintptr_t)balance->process->program,
                      holder};
    uint32_t number = intern_number(&tally->numbers, key, sizeof key);
    if (number == tally->sites->count)
        PUSH(*tally->sites, (struct site){.place = measured->place, .kind = measured->kind});
    EXTEND(tally->sums, number + 1);
    struct site *site = &tally->sites->items[number];
    struct tally_sums *sums = &tally->sums.items[number];

    struct growth growth = !is_finding       ? evidence->past
                           : measured->claim ? measured->claimed
                                             : evidence->growth;
    const double *series = is_finding ? evidence->piled : evidence->floors;
    double held = is_finding ? piled_up(measured, &growth, timeline) : evidence->live;
    double lead = is_finding ? growth.rate : held;
    if (!site->reason || (reason_compare(reason, site->reason) ?: ORDER(lead, sums->lead)) > 0) {
        sums->lead = lead;
        site->process = balance->process;
        site->reason = reason;
        site->evidence = *evidence;
        site->trend.verdict = reason->verdict;
        site->pin = measured->pin ? measured->pin->track : NULL;
        site->pin_place = measured->pin ? measured->pin->site : NO_PLACE;
    }
    /* A process that was not judged cannot be cleared, and must not keep others from it. */
    site->trend.ceiling +=
        !is_finding && balance->judged && evidence->nature != NATURE_SPARE ? evidence->ceiling : 0;
    site->drift += evidence->drift;
    site->change += evidence->change;
    site->allocated += evidence->allocated;
    for (int point = 0; point < SERIES_POINTS; point++)
        site->series[point] += series[point];
    add_sizes(site, sums, balance, held, evidence->peak);
    add_shares(site, balance, peak, &measured->stacks, is_finding ? growth.rate : 0);
    if (growth.rate > 0)
        add_growth(&site->trend.growth, sums, growth, timeline);
}

static int largest_share_first(const void *one, const void *other)
{
    const struct share *a = one, *b = other;
    return ORDER(b->rate, a->rate) ?: ORDER(b->bytes, a->bytes) ?: ORDER(a->depth, b->depth);
}

static int most_important_first(const void *one, const void *other)
{
    const struct site *a = one, *b = other;
    if (verdict_is_finding(a->trend.verdict) && verdict_is_finding(b->trend.verdict))
        return ORDER(b->trend.growth.rate, a->trend.growth.rate) ?: ORDER(a->place, b->place);
    return ORDER(b->held, a->held) ?: ORDER(b->peak, a->peak) ?: ORDER(a->place, b->place);
}

void sites_sort(site_list *sites)
{
    FOR_EACH(site, *sites)
        SORT(site->shares, largest_share_first);
    SORT(*sites, most_important_first);
}

void tally_finish(struct tally *tally)
{
    FOR_EACH(site, *tally->sites) {
        double total = 0;
        FOR_EACH(share, site->shares)
            total += share->rate;
        FOR_EACH(share, site->shares)
            share->rate *= total > 0 ? site->trend.growth.rate / total : 0;
    }
    sites_sort(tally->sites);
    intern_free(&tally->numbers);
    free(tally->sums.items);
}
