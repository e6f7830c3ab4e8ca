/*
 * A buffer that doubles, a runtime's arenas and a leak on a cache's line all rise in steps too
 * coarse for the rules, and free space and copied pages have no stack at all. The kernel sees their
 * pages one by one. So what the established growth leaves of the total's rise is put down to the
 * parts and the sites that fit it.
 */
#include "findings/reconcile.h"

#include <math.h>

/* The stack that has left most of the blocks that outlive their neighbours, if those are small. */
static const struct alloc_stack *find_pin(const struct survey *survey, double free_bytes)
{
    const struct alloc_stack *best = NULL;
    double blocks = 0;
    FOR_EACH(stack, survey->stacks) {
        if (!kind_is_allocated(stack->kind) || stack->site == NO_PLACE)
            continue;
        blocks += stack->outline.recent.blocks;
        best = !best || stack->outline.recent.blocks > best->outline.recent.blocks ? stack : best;
    }
    return best && best->outline.recent.blocks > fmax(blocks / 2, LEAST_SAMPLES) &&
                   best->outline.recent.bytes < free_bytes / 8
               ? best
               : NULL;
}

static void add_part(const struct survey *survey, const struct memory_ledger *ledger,
                     enum kind kind, enum claim claim, struct growth claimed, measured_list *all)
{
    AUTO_HISTORY struct history history = history_new(&survey->timeline);
    history_set_series(&history, ledger->parts[part_of_kind(kind)]);
    PUSH(*all, (struct measured){.place = NO_PLACE,
                                 .kind = kind,
                                 .evidence = evidence_of(&history, (struct growth){0},
                                                         (struct growth){0}, ledger->surge_tick),
                                 .claim = claim,
                                 .claimed = claimed,
                                 .pin = part_of_kind(kind) == PART_FREE
                                            ? find_pin(survey, ledger->bytes.parts[PART_FREE])
                                            : NULL});
}

/* The next three take the bytes a minute that are not accounted for, and return the rest. */
static double claim_parts(const struct survey *survey, const struct memory_ledger *ledger,
                          double left, measured_list *all)
{
    const struct growth *rise = &ledger->rise;
    double scale = rise->rate / fmax(ledger->rates.total, rise->rate * CAUSE_SHARE);
    for (enum kind kind = KIND_ALLOCATOR_FREE; kind <= KIND_UNEXPLAINED; kind++) {
        enum part part = part_of_kind(kind);
        /* The drift is a mean over the window, and the rise may have begun late. */
        double rate = fmin(ledger->rates.parts[part] * fmax(scale, 1), left);
        struct growth claimed = growth_scaled(*rise, rate / rise->rate);
        if (rate < rise->rate * CAUSE_SHARE ||
            (part == PART_FREE && (ledger->within_peaks || ledger->hidden)) ||
            growth_bytes(&claimed, &survey->timeline) <
                fmax(LEAST_PART_BYTES, TOTAL_RISE_SHARE * ledger->bytes.total))
            continue;
        double others_fill = ledger->shared_rate - greater(ledger->rates.parts[PART_MAPPED], 0);
        bool is_shared =
            part == PART_UNEXPLAINED && others_fill >= ledger->rates.parts[part] * BORNE_OUT_SHARE;
        add_part(survey, ledger, kind, is_shared ? CLAIM_SHARED : CLAIM_PART, claimed, all);
        left -= rate;
    }
    return left;
}

static bool is_open(const struct measured *each)
{
    return each->stacks.count && each->place != NO_PLACE && !each->evidence.growth.rule &&
           each->evidence.shape != SHAPE_TRANSIENT;
}

static double claim_uneven(double left, measured_list *all)
{
    double least = left * CAUSE_SHARE;
    FOR_EACH(each, *all) {
        if (is_open(each) && each->evidence.uneven.rate >= least) {
            each->claim = CLAIM_RISE;
            each->claimed = each->evidence.uneven;
            left -= each->claimed.rate;
        }
    }
    return left;
}

/* A steady rise goes to the site whose floor fits it best, or else to one block that is filling. */
static double claim_steady(const struct survey *survey, const struct memory_ledger *ledger,
                           double left, measured_list *all)
{
    struct growth claimed = growth_scaled(ledger->rise, left / ledger->rise.rate);
    double bytes = growth_bytes(&claimed, &survey->timeline), best_fit = 0;
    struct measured *best = NULL, *roomy = NULL;
    unsigned roomy_count = 0;
    FOR_EACH(each, *all) {
        const struct evidence *evidence = &each->evidence;
        double fit = fmin(evidence->drift / left, left / evidence->drift);
        if (!is_open(each))
            continue;
        if (evidence->block.bytes >= bytes * BORNE_OUT_SHARE) {
            roomy = each;
            roomy_count++;
            /* Mappings grow in such large steps that they may seem to have levelled off. */
        } else if (evidence->drift >= left * BORNE_OUT_SHARE && fit > best_fit &&
                   (evidence->shape == SHAPE_RISING || evidence->nature == NATURE_PAGES)) {
            best = each;
            best_fit = fit;
        }
    }
    if (!best && roomy_count != 1)
        return left;
    struct measured *chosen = best ?: roomy;
    const struct big_block *block = &chosen->evidence.block;
    bool is_sure = block->is_new ? block->bytes >= bytes : bytes >= LEAST_PART_BYTES;
    chosen->claim = best ? CLAIM_RISE : is_sure ? CLAIM_FILLS : CLAIM_MAY_FILL;
    chosen->claimed = claimed;
    return chosen->claim == CLAIM_MAY_FILL ? left : 0;
}

/* A site must have been rising still, and not only since the process began. */
static void claim_surge(const struct survey *survey, const struct memory_ledger *ledger,
                        bool with_parts, measured_list *all)
{
    uint32_t from = ledger->surge_tick, last = survey->timeline.last;
    double bytes = ledger->total[last] - ledger->total[from];
    FOR_EACH(each, *all) {
        const struct evidence *evidence = &each->evidence;
        if (each->place != NO_PLACE && evidence->surge >= bytes * CAUSE_SHARE &&
            evidence->live - evidence->floors[SERIES_POINTS - 1] >= evidence->surge / FLOOR_STEPS) {
            each->claim = CLAIM_SURGE;
            each->claimed = growth_scaled(ledger->surge, evidence->surge / bytes);
        }
    }
    for (enum kind kind = KIND_ALLOCATOR_FREE; with_parts && kind <= KIND_UNEXPLAINED; kind++) {
        const double *part = ledger->parts[part_of_kind(kind)];
        if (part[last] - part[from] >= bytes * CAUSE_SHARE)
            add_part(survey, ledger, kind, CLAIM_SURGE,
                     growth_scaled(ledger->surge, (part[last] - part[from]) / bytes), all);
    }
}

bool reconcile(const struct survey *survey, const struct memory_ledger *ledger, bool with_parts,
               measured_list *all)
{
    const struct timeline *timeline = &survey->timeline;
    const struct growth *rise = &ledger->rise;
    double left = rise->rate, end_rate = 0;
    measured_list growing = {all->items};
    FOR_EACH(each, *all)
        growing.count += each->evidence.growth.rule != RULE_NONE;
    if (growing.count)
        offsets_set(survey, ledger, &growing);
    FOR_EACH(each, growing) {
        left -= each->offset ? 0 : fmax(each->evidence.growth.high, each->evidence.growth.end_rate);
        end_rate += each->offset ? 0 : each->evidence.growth.end_rate;
    }
    with_parts &= !timeline->imported;
    /* A runtime sizes a collected heap by other needs than its sites'. */
    bool with_sites = !timeline->spare;
    double least = rise->rate * CAUSE_SHARE;
    if (timeline->killed && ledger->surge.rule && end_rate < ledger->surge.rate * CAUSE_SHARE) {
        claim_surge(survey, ledger, with_parts, all);
        return false;
    }
    if (!survey->judged)
        return true;
    if (with_parts && left > least)
        left = claim_parts(survey, ledger, left, all);
    if (with_sites && left > least)
        left = claim_uneven(left, all);
    if (with_sites && left > least && !ledger->uneven && !timeline->imported)
        left = claim_steady(survey, ledger, left, all);
    if (!rise->rule && ledger->surge.rate * CAUSE_SHARE > end_rate)
        return false;
    if (timeline->imported || ledger->peak_room)
        return true;
    if (rise->rule)
        return left <= least;
    return ledger->late_step * CAUSE_SHARE <= end_rate * timeline_width(timeline) / 2 / MINUTE_MS;
}
