/* What stands against each gain: older blocks that are freed, finalizers, or a level total. */
#include "findings/reconcile.h"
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
        double count = sort_awaits_finalizer(sort)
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
                             const struct measured *each, struct finalizers finalizers)
{
    enum { BLOCKS_PER_FINALIZER = 4 };
    const struct process *process = survey->process;
    const struct growth *growth = &each->evidence.growth;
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
    if (each->kind == KIND_MMAP || each->kind == KIND_THREAD_STACK)
        return ledger->rates.parts[PART_UNEXPLAINED] < -least ? OFFSET_OLDER_BLOCKS : OFFSET_NONE;
    return kind_is_allocated(each->kind) && process->attached ? OFFSET_FLAT_TOTAL : OFFSET_NONE;
}

void offsets_set(const struct survey *survey, const struct memory_ledger *ledger,
                 const measured_list *growing)
{
    turnover_find(survey, growing);
    struct finalizers finalizers = finalizers_of(survey);
    FOR_EACH(each, *growing)
        each->offset = each->offset ?: offset_of(survey, ledger, each, finalizers);
}
