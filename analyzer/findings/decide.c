#include "findings/decide.h"

#include <math.h>

/* clang-format off */
enum {
    RUNAWAY, FREED_UNSEEN, REPLACES_OLDER, TOTAL_IS_FLAT, BLOCKS_ARE_LOST, KEEPS_PILING_UP, BLOCKS_PILE_UP,
    FINALIZERS_LAG, COUNTS_RISE, FLOOR_RISES, PART_RISES, SHARED_FILLS, RISES_WITH_TOTAL, BLOCK_FILLS, BLOCK_MAY_FILL, MAY_BE_GARBAGE, NOT_JUDGED,
    KEEPS_SURVIVORS, LARGE_RISE, AWAITS_FINALIZERS, STOPPED, SMALL_RISE, LEVELS_OFF, HOLDS_STEADY,
    FREES_ITS_PEAKS,
};

static const struct reason reasons[] = {
    [RUNAWAY] = {"runaway", VERDICT_GROWING, STANDING_FINDING, 0,
        "it surged just before the process was killed"},
    [FREED_UNSEEN] = {"freed-unseen", VERDICT_TOO_EARLY, STANDING_IN_DOUBT, OFFSET_UNSEEN_FREES,
        "its blocks add up to more than RSS, so heaptrend misses their frees, or they are never written to"},
    [REPLACES_OLDER] = {"replaces-older", VERDICT_PLATEAU, STANDING_CLEAR, OFFSET_OLDER_BLOCKS,
        "it grows only as fast as older blocks are freed"},
    [TOTAL_IS_FLAT] = {"total-is-flat", VERDICT_PLATEAU, STANDING_IN_DOUBT, OFFSET_FLAT_TOTAL,
        "it keeps its blocks, but RSS does not follow"},
    [BLOCKS_ARE_LOST] = {"blocks-are-lost", VERDICT_LEAK, STANDING_FINDING, 0,
        "it goes on making blocks to which no pointer is left", true},
    [KEEPS_PILING_UP] = {"keeps-piling-up", VERDICT_LEAK, STANDING_FINDING, 0,
        "it has piled up for ten minutes or more, so it counts as a leak. A slow cache looks the same"},
    [BLOCKS_PILE_UP] = {"blocks-pile-up", VERDICT_GROWING, STANDING_FINDING, 0,
        "blocks from every part of the span outlive all that it frees"},
    [FINALIZERS_LAG] = {"finalizers-lag", VERDICT_GROWING, STANDING_FINDING, OFFSET_OVERDUE_FINALIZERS,
        "its owners are dead, and their finalizers wait for a major collection that does not come"},
    [COUNTS_RISE] = {"counts-rise", VERDICT_GROWING, STANDING_FINDING, 0,
        "its counts after collections keep rising"},
    [FLOOR_RISES] = {"floor-rises", VERDICT_GROWING, STANDING_FINDING, 0,
        "the least that it holds rises steadily"},
    [PART_RISES] = {"part-rises", VERDICT_GROWING, STANDING_FINDING, 0,
        "RSS rises, and this part of it does"},
    [SHARED_FILLS] = {"shared-fills", VERDICT_GROWING, STANDING_FINDING, 0,
        "it is shared memory, whose pages are being filled"},
    [RISES_WITH_TOTAL] = {"rises-with-total", VERDICT_GROWING, STANDING_FINDING, 0,
        "it rises unevenly, and RSS rises with it"},
    [BLOCK_FILLS] = {"block-fills", VERDICT_GROWING, STANDING_FINDING, 0,
        "RSS grows as if this one large block were being filled"},
    [BLOCK_MAY_FILL] = {"block-may-fill", VERDICT_TOO_EARLY, STANDING_IN_DOUBT, 0,
        "RSS rises slowly, as if this one large block were being filled"},
    [MAY_BE_GARBAGE] = {"may-be-garbage", VERDICT_TOO_EARLY, STANDING_IN_DOUBT, 0,
        "a collected heap may rise as much between two collections. Ten minutes would tell"},
    [NOT_JUDGED] = {"not-judged", VERDICT_TOO_EARLY, STANDING_CLEAR, 0,
        "its process ran too briefly"},
    [KEEPS_SURVIVORS] = {"keeps-survivors", VERDICT_TOO_EARLY, STANDING_IN_DOUBT, 0,
        "blocks from every quarter of the run are alive, but it also frees blocks that are as old"},
    [LARGE_RISE] = {"large-rise", VERDICT_TOO_EARLY, STANDING_IN_DOUBT, 0,
        "it holds much more than it did, but rose too unevenly for a verdict"},
    [AWAITS_FINALIZERS] = {"awaits-finalizers", VERDICT_TOO_EARLY, STANDING_CLEAR, OFFSET_FINALIZERS,
        "finalizers that wait for a collection could free it"},
    [STOPPED] = {"stopped", VERDICT_LEVELLING, STANDING_CLEAR, 0,
        "it grew steadily, and then stopped"},
    [SMALL_RISE] = {"small-rise", VERDICT_TOO_EARLY, STANDING_CLEAR, 0,
        "it has risen, but by little and unevenly"},
    [LEVELS_OFF] = {"levels-off", VERDICT_LEVELLING, STANDING_CLEAR, 0,
        "it rose, and has all but stopped"},
    [HOLDS_STEADY] = {"holds-steady", VERDICT_PLATEAU, STANDING_CLEAR, 0,
        "the least that it holds is level in the second half"},
    [FREES_ITS_PEAKS] = {"frees-its-peaks", VERDICT_TRANSIENT, STANDING_CLEAR, 0,
        "it peaks, and goes back down"},
};
/* clang-format on */

/* A site whose floor has risen by much of the heap, if unevenly, is as likely a leak as not. */
static bool has_risen_much(const struct measured *measured, const struct survey *survey,
                           struct heap_size heap)
{
    const struct evidence *evidence = &measured->evidence;
    const double *last = &evidence->floors[SERIES_POINTS - 1];
    double minutes = timeline_width(&survey->timeline) / MINUTE_MS,
           least = LARGE_MULTIPLE * survey->least_bytes;
    double rise = evidence->drift * minutes, late_rise = last[0] - last[-SERIES_POINTS / 2];
    bool rising = evidence->shape == SHAPE_RISING;
    /* Counts of a collected heap hold no garbage, so the rest of the heap is no yardstick. */
    if (evidence->nature == NATURE_CLOSURES)
        return evidence->uneven.rate * minutes > DOUBT_COUNTED_MULTIPLE * survey->least_bytes;
    if (evidence->nature == NATURE_DUMPS)
        return rise > heap.peak * DOUBT_COUNTED_SHARE &&
               (rising || (evidence->shape == SHAPE_LEVELLING && last[0] > 1.05 * last[-1]) ||
                (evidence->shape == SHAPE_PLATEAU &&
                 fmin(last[0], last[-1]) > 1.5 * evidence->floors[SERIES_POINTS / 2]));
    if (measured->place == NO_PLACE ||
        (!kind_is_allocated(measured->kind) && measured->kind != KIND_MMAP))
        return false;
    /* Beside a collected heap, C memory rises in the ordinary way between major collections. */
    if (survey->timeline.spare)
        return rising && kind_is_allocated(measured->kind) && rise > heap.peak / 2;
    /* A leak that began late has hardly moved the drift. */
    rise = fmax(rise, late_rise);
    return rising && !evidence->past.rule &&
           rise > fmin(heap.peak / 2, fmax(heap.live * DOUBT_HEAP_SHARE, least));
}

/* Before that, it may be a cache that fills. A floor also rises with what is only replaced. */
static bool has_piled_up_for_long(const struct growth *growth)
{
    return growth->rule != RULE_FLOOR &&
           growth->until_ms - fmax(growth->from_ms, growth->changed_ms) >= PROVEN_LEAK_MS;
}

static int reason_for(const struct measured *measured, const struct survey *survey,
                      const struct memory_ledger *ledger, struct heap_size heap)
{
    static const int by_rule[] = {[RULE_AGES] = BLOCKS_PILE_UP,
                                  [RULE_LOST] = BLOCKS_ARE_LOST,
                                  [RULE_FLOOR] = FLOOR_RISES,
                                  [RULE_COUNTS] = COUNTS_RISE};
    static const int by_claim[] = {[CLAIM_PART] = PART_RISES,
                                   [CLAIM_SHARED] = SHARED_FILLS,
                                   [CLAIM_RISE] = RISES_WITH_TOTAL,
                                   [CLAIM_FILLS] = BLOCK_FILLS,
                                   [CLAIM_MAY_FILL] = BLOCK_MAY_FILL};
    const struct evidence *evidence = &measured->evidence;
    double minutes = timeline_width(&survey->timeline) / MINUTE_MS,
           least = LARGE_MULTIPLE * survey->least_bytes;
    if (measured->claim == CLAIM_SURGE)
        return RUNAWAY;
    if (!survey->judged)
        return NOT_JUDGED;
    bool is_loss =
        evidence->growth.rule && evidence->loss.rate >= LOST_SHARE * evidence->growth.rate;
    if (measured->offset == OFFSET_FLAT_TOTAL)
        return TOTAL_IS_FLAT;
    if (measured->offset == OFFSET_OLDER_BLOCKS && !is_loss)
        return REPLACES_OLDER;
    if (kind_is_allocated(measured->kind) && !survey->timeline.imported && ledger->most > 0 &&
        evidence->touched > UNSEEN_RATIO * ledger->most &&
        ledger->rates.total * minutes < evidence->touched * LULL_PACE &&
        evidence->shape != SHAPE_TRANSIENT)
        return FREED_UNSEEN;
    /* Lost blocks are a leak whatever older ones are freed meanwhile. */
    if (is_loss)
        return BLOCKS_ARE_LOST;
    if (measured->offset == OFFSET_OVERDUE_FINALIZERS)
        return FINALIZERS_LAG;
    if ((evidence->growth.rule || measured->claim) && measured->garbage > 0 &&
        evidence->drift * minutes < measured->garbage && minutes * MINUTE_MS < PROVEN_LEAK_MS)
        return MAY_BE_GARBAGE;
    if (evidence->growth.rule && !measured->offset)
        return has_piled_up_for_long(&evidence->growth) && measured->garbage <= 0
                   ? KEEPS_PILING_UP
                   : by_rule[evidence->growth.rule];
    if (measured->claim)
        return by_claim[measured->claim];
    if (kind_is_allocated(measured->kind) && measured->place != NO_PLACE &&
        !survey->timeline.spare &&
        evidence->kept_rate * minutes > fmax(evidence->live * DOUBT_KEPT_SHARE, least))
        return KEEPS_SURVIVORS;
    if (evidence->ceiling * minutes > LEAST_LIMIT * survey->least_bytes &&
        has_risen_much(measured, survey, heap))
        return LARGE_RISE;
    if (measured->offset)
        return AWAITS_FINALIZERS;
    if (evidence->shape == SHAPE_RISING || evidence->shape == SHAPE_LEVELLING)
        return evidence->past.rule               ? STOPPED
               : evidence->shape == SHAPE_RISING ? SMALL_RISE
                                                 : LEVELS_OFF;
    return evidence->shape == SHAPE_PLATEAU ? HOLDS_STEADY : FREES_ITS_PEAKS;
}

const struct reason *decide(const struct measured *measured, const struct survey *survey,
                            const struct memory_ledger *ledger, struct heap_size heap)
{
    return &reasons[reason_for(measured, survey, ledger, heap)];
}
