#include "findings/offsets.h"

#include "findings/turnover.h"
#include "profile/sorts.h"

/* Dead objects whose finalizers wait for a collection: for any, and for a major one. */
struct finalizers {
    double all, old;
};

/* It counts them over the whole process, whatever the filters select. */
static struct finalizers finalizers_of(const struct survey *survey)
{
    struct finalizers waiting = {0};
    FOR_EACH_TRACK(track, survey->process) {
        enum sort sort = track->ageless ? sort_of_track(survey->profile, track) : SORT_NONE;
        double count = sort_is_garbage(sort)
                           ? track_outline(&survey->timeline, track, NULL, NULL).kept.blocks
                           : 0;
        waiting.all += count;
        waiting.old += sort == SORT_DEAD_WEAK ? count : 0;
    }
    return waiting;
}

/*
 * A ForeignPtr that dies old keeps its C memory until a major collection, which looks just like a
 * leak. Old mappings and stacks are in no table, but their resident pages go with them. After an
 * attach the outflow is incomplete, since a pointer to free that was stored earlier goes past it.
 */
static enum offset offset_of(const struct survey *survey, const struct memory_ledger *ledger,
                             const struct candidate *group, struct finalizers finalizers)
{
    enum { BLOCKS_PER_FINALIZER = 4 };
    const struct process *process = survey->process;
    const struct growth *growth = &group->growth;
    enum kind kind = group->stacks.items[0]->kind;
    double blocks = growth->blocks * (growth->until_ms - growth->from_ms) / MINUTE_MS;
    double least = growth->rate * BORNE_OUT_SHARE;
    if (growth->rule != RULE_COUNTS && finalizers.all >= LEAST_SAMPLES && blocks > 0 &&
        blocks <= BLOCKS_PER_FINALIZER * finalizers.all)
        return blocks <= BLOCKS_PER_FINALIZER * finalizers.old &&
                       growth_bytes(growth, &survey->timeline) >= OVERDUE_BYTES
                   ? OFFSET_OVERDUE_FINALIZERS
                   : OFFSET_FINALIZERS;
    /* A meter that was never read is flat, but says nothing against growth. */
    if (!(process->counts_outflow || process->attached) || ledger->bytes.total <= 0 ||
        ledger->rates.total >= least)
        return OFFSET_NONE;
    if (kind == KIND_MMAP || kind == KIND_THREAD_STACK)
        return ledger->rates.parts[PART_UNEXPLAINED] < -least ? OFFSET_OLDER_BLOCKS : OFFSET_NONE;
    return kind_is_allocated(kind) && process->attached ? OFFSET_FLAT_TOTAL : OFFSET_NONE;
}

enum offset *offsets_of(const struct survey *survey, const struct memory_ledger *ledger,
                        const candidate_list *groups)
{
    enum offset *offsets = xcalloc(groups->count, sizeof *offsets);
    if (!groups->count)
        return offsets;
    AUTO_FREE bool *replaces = xcalloc(groups->count, sizeof *replaces);
    unsigned kinds = 0;
    FOR_EACH(group, *groups)
        kinds |= 1U << kind_family(group->stacks.items[0]->kind);
    for (; kinds; kinds &= kinds - 1)
        turnover_find(survey, groups, (enum kind)__builtin_ctz(kinds), replaces);
    struct finalizers finalizers = finalizers_of(survey);
    for (uint32_t i = 0; i < groups->count; i++)
        offsets[i] = replaces[i] ? OFFSET_OLDER_BLOCKS
                                 : offset_of(survey, ledger, &groups->items[i], finalizers);
    return offsets;
}
