/*
 * There are two sides for each size of block. The gain is what was born in the middle of the
 * window and is still alive at its end. The loss is what was alive at its start and died in the
 * middle. Each mirrors the other in time, so in a steady state they are equal, whatever the
 * lifetimes. A group is a leak if it explains an excess of gain over loss that is beyond chance.
 */
#include "findings/turnover.h"

#include <math.h>

enum { SIZES = 128, QUARTERS = 4, MIXED = -1 };

/* The excess must also be this share of the loss. */
#define LOSS_SHARE 0.05

struct gain {
    double bytes, variance;
};

struct turnover {
    struct timeline window;
    double loss[SIZES], total_loss;
    struct gain gain[SIZES], mixed;
};

/* A track of a group that has not been shown to be a leak. */
struct entry {
    const struct candidate *group;
    int size;
    struct gain gain;
};

typedef ARRAY(struct entry) entry_list;

/* Four to each doubling. */
static int size_of(double bytes)
{
    int exponent;
    double fraction = frexp(fmin(fmax(bytes, 1), 2e9), &exponent);
    return 4 * exponent + (int)(fraction * 8) - 8;
}

/* Shares out what died in one of the profile's epochs. */
static void add_loss(const struct timeline *window, uint32_t epoch, double bytes,
                     double quarters[QUARTERS])
{
    uint32_t tick = epoch - window->origin;
    if (epoch <= window->origin || tick > window->last || window->ms[tick] <= window->ms[tick - 1])
        return;
    double from = window->ms[tick - 1], until = window->ms[tick];
    double length = timeline_width(window) * OUTLINE_RECENT_SHARE / QUARTERS;
    double start = timeline_start(window) + timeline_width(window) * (1 - OUTLINE_RECENT_SHARE) / 2;
    for (int i = 0; i < QUARTERS; i++) {
        double overlap = fmin(until, start + (i + 1) * length) - fmax(from, start + i * length);
        quarters[i] += bytes * fmax(overlap, 0) / (until - from);
    }
}

/* The blocks that sites allocated before the window count as old too. */
static void count_losses(struct turnover *turnover, const struct process *process)
{
    const struct timeline *window = &turnover->window;
    double quarters[SIZES][QUARTERS] = {{0}}, totals[QUARTERS] = {0};
    FOR_EACH(outflow, process->outflows)
        add_loss(window, outflow->epoch, outflow->bytes, quarters[size_of(outflow->size)]);
    FOR_EACH_TRACK(track, process)
        FOR_EACH(cohort, track->dead)
            if (track->depth && kind_is_allocated(track->kind) && cohort->mass.blocks > 0 &&
                cohort->birth <= window->origin + window->first)
                add_loss(window, cohort->death, cohort->mass.bytes,
                         quarters[size_of(cohort->mass.bytes / cohort->mass.blocks)]);
    for (int size = 0; size < SIZES; size++)
        for (int i = 0; i < QUARTERS; i++)
            totals[i] += quarters[size][i];
    /* One flush is no turnover, even if it straddles two quarters. */
    qsort(totals, QUARTERS, sizeof *totals, compare_doubles);
    for (int size = 0; size < SIZES; size++) {
        for (int i = 0; i < QUARTERS; i++)
            turnover->loss[size] += fmin(quarters[size][i], 4 * totals[1]);
        turnover->total_loss += turnover->loss[size];
    }
}

/* Its blocks' size, or MIXED if they differ. */
static int uniform_size(const struct track *track, struct mass kept)
{
    double mean = kept.bytes / kept.blocks;
    FOR_EACH(cohort, track->alive)
        /* A recording rounds the blocks to a sixteenth. */
        if (fabs(cohort->mass.bytes / mean - cohort->mass.blocks) >
            0.03 * cohort->mass.blocks + 1. / 16)
            return MIXED;
    return kept.blocks > 0 ? size_of(mean) : MIXED;
}

static struct entry entry_of(const struct turnover *turnover, const struct track *track)
{
    struct outline outline = track_outline(&turnover->window, track, NULL, NULL);
    struct mass kept = outline.kept;
    if (outline.recent.bytes <= 0 || kept.blocks <= 0)
        return (struct entry){.size = MIXED};
    /* A block that was certain to be sampled adds no error. */
    double variance =
        kept.squares * outline.recent.bytes / kept.bytes * fmax(1 - kept.samples / kept.blocks, 0);
    return (struct entry){NULL, uniform_size(track, kept), {outline.recent.bytes, variance}};
}

static void count_gain(struct turnover *turnover, const struct entry *entry, double sign)
{
    struct gain *gain = entry->size == MIXED ? &turnover->mixed : &turnover->gain[entry->size];
    gain->bytes += sign * entry->gain.bytes;
    gain->variance += sign * entry->gain.variance;
}

struct excess {
    double bytes, margin;
};

static struct excess excess_of(const struct turnover *turnover, int first, int last,
                               struct gain gain)
{
    double loss = 0;
    for (int size = first > 0 ? first : 0; size <= last && size < SIZES; size++) {
        loss += turnover->loss[size];
        gain.bytes += turnover->gain[size].bytes;
        gain.variance += turnover->gain[size].variance;
    }
    return (struct excess){gain.bytes - loss,
                           OFFSET_ERRORS * sqrt(fmax(gain.variance, 0)) + LOSS_SHARE * loss};
}

/* Rounding may put a track one size off. */
static struct excess excess_near(const struct turnover *turnover, int size)
{
    return excess_of(turnover, size - 1, size + 1, (struct gain){0});
}

static int compare_tracks(const void *one, const void *other)
{
    return ORDER(*(const uintptr_t *)one, *(const uintptr_t *)other);
}

/* Stacks that are no finding use up loss too, but their own growth is no evidence for a group. */
static void count_other_gains(struct turnover *turnover, const struct process *process,
                              const candidate_list *groups)
{
    AUTO_FREE ARRAY(const struct track *) grouped = {0};
    FOR_EACH(group, *groups)
        FOR_EACH(stack, group->stacks)
            PUSH(grouped, (*stack)->track);
    SORT(grouped, compare_tracks);
    FOR_EACH_TRACK(track, process) {
        if (!track->depth || !kind_is_allocated(track->kind) ||
            (grouped.count &&
             bsearch(&track, grouped.items, grouped.count, ITEM_SIZE(grouped), compare_tracks)))
            continue;
        struct entry entry = entry_of(turnover, track);
        if (entry.size != MIXED) {
            double share = fmin(-excess_near(turnover, entry.size).bytes / entry.gain.bytes, 1);
            entry.gain = share > 0 ? (struct gain){entry.gain.bytes * share,
                                                   entry.gain.variance * share * share}
                                   : (struct gain){0};
        }
        count_gain(turnover, &entry, 1);
    }
}

static entry_list count_group_gains(struct turnover *turnover, const candidate_list *groups)
{
    entry_list entries = {0};
    FOR_EACH(group, *groups) {
        if (!kind_is_allocated(group->stacks.items[0]->kind))
            continue;
        double expected = group->growth.rate * timeline_width(&turnover->window) *
                          OUTLINE_RECENT_SHARE / MINUTE_MS;
        FOR_EACH(stack, group->stacks) {
            struct entry entry = entry_of(turnover, (*stack)->track);
            entry.group = group;
            expected -= entry.gain.bytes;
            PUSH(entries, entry);
            count_gain(turnover, &entry, 1);
        }
        /* Blocks that are replaced as they grow leave no survivors to count. */
        if (group->growth.rule == RULE_FLOOR && expected > 0) {
            PUSH(entries, (struct entry){group, MIXED, {expected, pow(expected / 8, 2)}});
            count_gain(turnover, &LAST(entries), 1);
        }
    }
    return entries;
}

/* How badly the group fits the excess as its cause: 0 is best, and INFINITY is not at all. */
static double misfit(const struct turnover *turnover, const entry_list *entries,
                     const struct candidate *group)
{
    double bytes = 0, mixed = 0, shown = 0, near = 0;
    FOR_EACH(entry, *entries) {
        if (entry->group != group)
            continue;
        bytes += entry->gain.bytes;
        mixed += entry->size == MIXED ? entry->gain.bytes : 0;
        struct excess excess =
            entry->size == MIXED ? (struct excess){0} : excess_near(turnover, entry->size);
        if (excess.bytes > excess.margin) {
            shown += fmin(excess.bytes, entry->gain.bytes);
            near = fmax(near, excess.bytes);
        }
    }
    struct excess total = excess_of(turnover, 0, SIZES, turnover->mixed);
    if (turnover->total_loss <= OFFSET_SHARE * bytes)
        return 0;
    /* Its own sizes show growth more sharply than the total can, which must only allow it. */
    if (shown >= bytes / 2 && total.bytes + total.margin >= bytes / 2)
        return fmin(fabs(log(fmax(near, shown) / bytes)), 8);
    /* Blocks of mixed sizes may be what the loss at this group's sizes belongs to. */
    bool is_unsettled = mixed >= bytes / 2 || turnover->mixed.bytes >= bytes;
    if (is_unsettled && total.bytes >= fmax(bytes / 2, total.margin))
        return 8 + (mixed < bytes / 2) + fabs(log(total.bytes / bytes));
    return INFINITY;
}

void turnover_find(const struct survey *survey, const candidate_list *groups, bool *replaces)
{
    struct turnover turnover = {.window = survey->timeline};
    uint32_t onset = timeline_tick(&turnover.window, groups->items[0].growth.began_ms);
    turnover.window.first = onset > turnover.window.first ? onset : turnover.window.first;
    count_losses(&turnover, survey->process);
    if (turnover.total_loss <= 0)
        return;
    count_other_gains(&turnover, survey->process, groups);
    AUTO_FREE entry_list entries = count_group_gains(&turnover, groups);
    FOR_EACH(group, *groups)
        replaces[group - groups->items] = kind_is_allocated(group->stacks.items[0]->kind);
    for (;;) {
        struct candidate *best = NULL;
        double least = INFINITY;
        FOR_EACH(group, *groups) {
            double score = replaces[group - groups->items] && least > 0
                               ? misfit(&turnover, &entries, group)
                               : INFINITY;
            best = score < least ? group : best;
            least = fmin(score, least);
        }
        if (!best)
            return;
        replaces[best - groups->items] = false;
        FOR_EACH(entry, entries)
            if (entry->group == best)
                count_gain(&turnover, entry, -1);
    }
}
