/*
 * A cache that one stack filled and another refreshes, or that a worker
 * inherited full, moves from stack to stack, and the stack that it moves to looks like a leak.
 */
#include "findings/offsets.h"

#include <math.h>

#include "causes/closures.h"
#include "findings/turnover.h"

struct decline {
    double rate; /* bytes a minute, not yet set against any growth */
    double block_size;
    enum kind kind;
    bool unwatched;
};

/* Bytes a minute by which it shrinks. Its fall in each quarter of the span is added to `quarters`.
 */
static double decline_of(const struct history *history, const struct growth *span,
                         double quarters[4])
{
    const struct timeline *timeline = history->timeline;
    uint32_t ticks[5];
    for (int i = 0; i <= 4; i++)
        ticks[i] =
            timeline_tick(timeline, span->from_ms + (span->until_ms - span->from_ms) * i / 4);
    /* It may still have been filling as the span began. */
    for (uint32_t tick = ticks[0] + 1; tick <= ticks[1]; tick++)
        ticks[0] = history->epochs[tick].live > history->epochs[ticks[0]].live ? tick : ticks[0];
    double fall = history->epochs[ticks[0]].live - history->epochs[ticks[4]].live, added = 0;
    for (uint32_t epoch = ticks[0] + 1; epoch <= ticks[4]; epoch++)
        added += history->epochs[epoch].allocated.bytes;
    /* A stack that is still at work rises and falls for reasons of its own. */
    if (fall <= 4 * added)
        return 0;
    for (int i = 0; i < 4; i++)
        quarters[i] += history->epochs[ticks[i]].live - history->epochs[ticks[i + 1]].live;
    return fall / (span->until_ms - span->from_ms) * MINUTE_MS;
}

static double block_size_of(const struct track *track)
{
    struct mass freed = {0};
    FOR_EACH(cohort, track->dead)
        mass_add(&freed, cohort->mass, 1);
    return freed.blocks > 0 ? freed.bytes / freed.blocks : 0;
}

/* Takes the group's rate out of the declines that fit it, if they cover most of it. */
static bool cover(const struct candidate *group, struct decline *declines, size_t count,
                  bool by_size)
{
    struct mass kept = {0};
    FOR_EACH(stack, group->stacks)
        mass_add(&kept, (*stack)->outline->kept, 1);
    double size = kept.bytes / fmax(kept.blocks, 1), rate = group->growth.rate, available = 0;
    bool unwatched = false;
    AUTO_FREE bool *fits = xcalloc(count, sizeof *fits);
    for (size_t i = 0; i < count; i++) {
        fits[i] = (declines[i].kind == group->stacks.items[0]->kind || declines[i].unwatched) &&
                  (!by_size || fabs(declines[i].block_size / size - 1) <= 0.3);
        available += fits[i] ? declines[i].rate : 0;
        unwatched |= fits[i] && declines[i].unwatched;
    }
    /* Unlike blocks that go at a quite different rate are probably another matter. */
    if (available < OFFSET_SHARE * rate || (!by_size && !unwatched && available > 2 * rate))
        return false;
    for (size_t i = 0; i < count; i++)
        declines[i].rate *= fits[i] ? fmax(1 - 1.2 * rate / available, 0) : 1;
    return true;
}

static void find_declines(const struct survey *survey, const candidate_list *groups, bool *replaces)
{
    const struct growth *span = &groups->items[0].growth;
    AUTO_HISTORY struct history history;
    history_init(&history, &survey->timeline);
    AUTO_FREE ARRAY(struct decline) declines = {0};
    double quarters[4] = {0};
    /* Filters do not apply: what a stack replaces may lie outside them. */
    FOR_EACH_TRACK(track, survey->process) {
        if (!track->dead.count)
            continue;
        struct outline outline = track_outline(&survey->timeline, track, NULL, NULL);
        if (outline.old_freed <= outline.recent.bytes / 4)
            continue;
        history_set(&history, track, NULL);
        double rate = decline_of(&history, span, quarters);
        /* Where the outflow is counted, the unwatched samples speak only for pools. */
        bool is_counted = !track->depth && survey->process->counts_outflow;
        if (rate > 0)
            PUSH(declines,
                 (struct decline){rate, block_size_of(track), is_counted ? KIND_POOL : track->kind,
                                  !track->depth && !is_counted});
    }
    /* One flush is no turnover. */
    for (int i = 0; i < 3; i++)
        if (quarters[i] < (quarters[0] + quarters[1] + quarters[2] + quarters[3]) / 16)
            return;
    for (int by_size = 1; by_size >= 0; by_size--)
        for (uint32_t i = 0; i < groups->count; i++)
            replaces[i] =
                replaces[i] || cover(&groups->items[i], declines.items, declines.count, by_size);
}

/*
 * A ForeignPtr that dies old keeps its C memory until a major collection, which looks just like a
 * leak. Old mappings and stacks are in no table, but their resident pages go with them. After an
 * attach the outflow is incomplete, since a pointer to free that was stored earlier goes past it.
 */
static enum offset offset_of(const struct survey *survey, const struct memory_ledger *ledger,
                             const struct candidate *group, double finalizers)
{
    enum { BLOCKS_PER_FINALIZER = 4 };
    const struct process *process = survey->process;
    const struct growth *growth = &group->growth;
    enum kind kind = group->stacks.items[0]->kind;
    double blocks = growth->blocks * (growth->until_ms - growth->from_ms) / MINUTE_MS;
    double least = growth->rate * BORNE_OUT_SHARE;
    if (growth->rule != RULE_COUNTS && finalizers >= LEAST_SAMPLES && blocks > 0 &&
        blocks <= BLOCKS_PER_FINALIZER * finalizers)
        return OFFSET_FINALIZERS;
    /* A meter that was never read is flat, but says nothing against growth. */
    if (!(process->counts_outflow || process->attached) || ledger->bytes.total <= 0 ||
        ledger->rates.total >= least)
        return OFFSET_NONE;
    if (kind == KIND_MMAP || kind == KIND_THREAD_STACK)
        return ledger->rates.parts[PART_UNEXPLAINED] < -least ? OFFSET_OLDER_BLOCKS : OFFSET_NONE;
    return kind_is_allocated(kind) && process->attached ? OFFSET_FLAT_TOTAL : OFFSET_NONE;
}

enum offset *offsets_of(const struct places *places, const struct survey *survey,
                        const struct memory_ledger *ledger, const candidate_list *groups)
{
    enum offset *offsets = xcalloc(groups->count, sizeof *offsets);
    if (!groups->count)
        return offsets;
    AUTO_FREE bool *replaces = xcalloc(groups->count, sizeof *replaces);
    if (survey->process->counts_outflow)
        turnover_find(survey, groups, replaces);
    find_declines(survey, groups, replaces);
    double finalizers = closures_waiting(places, survey);
    for (uint32_t i = 0; i < groups->count; i++)
        offsets[i] = replaces[i] ? OFFSET_OLDER_BLOCKS
                                 : offset_of(survey, ledger, &groups->items[i], finalizers);
    return offsets;
}
