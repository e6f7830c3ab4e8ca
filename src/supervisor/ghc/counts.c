#include "supervisor/ghc/counts.h"

#include <math.h>

#include "profile/census.h"
#include "supervisor/ghc/retainers.h"

/* The frames that say what a track's closures are: their code, what that applies, and a label. */
struct band {
    uint32_t depth, frames[3];
};

/* What the last trace found of one sort under one retainer that has a name. */
struct portion_traced {
    struct band sort;
    uint32_t band; /* the number of the sort that the tracker counts it as */
    struct retainer retainer;
    struct stock stock;
};

struct counts {
    const struct names *names;
    struct census *closures, *spare;
    struct retainers retainers;
    struct intern bands;
    ARRAY(struct portion_traced) traced;
    uint64_t made;
};

struct counts *counts_new(const struct names *names)
{
    const struct runtime_host *host = &names->host;
    struct counts *counts = xcalloc(1, sizeof *counts);
    *counts = (struct counts){names, census_new(host->profile, host->process, KIND_GHC_HEAP),
                              census_new(host->profile, host->process, KIND_POOL)};
    return counts;
}

void counts_free(struct counts *counts)
{
    census_free(counts->closures);
    census_free(counts->spare);
    retainers_release(&counts->retainers);
    intern_free(&counts->bands);
    free(counts->traced.items);
    free(counts);
}

static struct band sort_of(const struct names *names, enum ghc_sort number, uint64_t code,
                           uint64_t function)
{
    static const enum sort labels[GHC_SORTS] = {
        [GHC_SORT_CONSTRUCTOR] = SORT_CONSTRUCTOR,
        [GHC_SORT_FUNCTION] = SORT_FUNCTION,
        [GHC_SORT_THUNK] = SORT_THUNK,
        [GHC_SORT_PARTIAL] = SORT_PARTIAL,
        [GHC_SORT_PINNED] = SORT_PINNED,
        [GHC_SORT_BYTES] = SORT_BYTES,
        [GHC_SORT_ARRAY] = SORT_ARRAY,
        [GHC_SORT_VARIABLE] = SORT_VARIABLE,
        [GHC_SORT_THREAD] = SORT_THREAD,
        [GHC_SORT_STACK] = SORT_STACK,
        [GHC_SORT_WEAK] = SORT_WEAK,
        [GHC_SORT_COMPACT] = SORT_COMPACT,
        [GHC_SORT_OTHER] = SORT_OTHER,
        [GHC_SORT_DEAD_WEAK] = SORT_DEAD_WEAK,
        [GHC_SORT_YOUNG_DEAD_WEAK] = SORT_YOUNG_DEAD_WEAK,
    };
    struct band sort = {0};
    if (number == GHC_SORT_CONSTRUCTOR)
        sort.frames[sort.depth++] = names_constructor(names, code);
    else if (number < GHC_SORT_PARTIAL)
        sort.frames[sort.depth++] = names_code(names, code);
    if (function)
        sort.frames[sort.depth++] = names_code(names, function);
    sort.frames[sort.depth++] = names_label(names, labels[number]);
    return sort;
}

static void count(struct counts *counts, const struct band *sort, const struct retainer *retainer,
                  struct stock stock, double share)
{
    uint32_t frames[COUNT_OF(sort->frames) + COUNT_OF(retainer->frames)];
    memcpy(frames, sort->frames, sizeof sort->frames);
    memcpy(frames + sort->depth, retainer->frames, sizeof retainer->frames);
    stock = (struct stock){round(stock.bytes * share), stock.blocks * share, stock.samples * share};
    stock.blocks = fmax(stock.blocks, 1);
    if (stock.bytes > 0)
        census_count(counts->closures, frames, sort->depth + retainer->depth, stock)->holder =
            retainer->path;
}

static void close_count(struct counts *counts, double spare_bytes)
{
    census_close(counts->closures);
    uint32_t frame = names_label(counts->names, SORT_SPARE);
    /* A byte of traffic leaves a level, and so shows the count even if nothing has changed. */
    census_count(counts->spare, &frame, 1,
                 (struct stock){spare_bytes, 1, .allocated_bytes = (double)++counts->made});
    census_close(counts->spare);
}

static void enter_traced(struct counts *counts, const struct portion_traced *portion)
{
    count(counts, &portion->sort, &portion->retainer, portion->stock, 1);
    if (portion->retainer.path)
        PUSH(counts->traced, *portion);
}

/* For each link. A thread that a swept value refers to has a link of its own, and may still leak.
 */
static bool *find_swept(const struct links *links)
{
    bool *swept = xcalloc(links->all.count, sizeof *swept);
    FOR_EACH(link, links->all) {
        if (!part_is_swept(link->is.name))
            continue;
        swept[link - links->all.items] = true;
        swept[link->is.parent] |= links->all.items[link->is.parent].is.kind == LINK_CONTAINER;
    }
    return swept;
}

void counts_enter_trace(struct counts *counts, const struct links *links, double spare_bytes)
{
    AUTO_FREE uint32_t *retainers = retainers_assign(&counts->retainers, counts->names, links);
    AUTO_FREE bool *swept = find_swept(links);
    counts->traced.count = 0;
    FOR_EACH(tally, links->tallies) {
        double bytes = (double)sum_of_ages(tally->bytes);
        if (bytes <= 0 || tally->sort >= GHC_SORTS || !links->all.items)
            continue;
        struct band sort = sort_of(counts->names, tally->sort, tally->code, tally->function);
        struct portion_traced portion = {sort,
                                         intern_number(&counts->bands, &sort, sizeof sort),
                                         counts->retainers.all.items[retainers[tally->link]],
                                         {bytes, (double)sum_of_ages(tally->closures)}};
        if (swept[tally->link] && tally->sort != GHC_SORT_PINNED)
            portion.sort = (struct band){1, {names_label(counts->names, SORT_SWEPT)}};
        double used = (double)sum_of_ages(links->all.items[tally->link].string_bytes);
        if (tally->sort == GHC_SORT_PINNED && used > 0 && used < bytes) {
            struct portion_traced unused = portion;
            unused.sort.frames[0] = names_label(counts->names, SORT_PINNED_UNUSED);
            unused.stock.bytes -= portion.stock.bytes = used;
            enter_traced(counts, &unused);
        }
        enter_traced(counts, &portion);
    }
    close_count(counts, spare_bytes);
}

static bool is_credible(const struct segment_band *band)
{
    return band->sort < GHC_SORTS && band->bytes > 0 && band->bytes <= GHC_HEAP_BYTES &&
           band->closures >= 0 && band->closures <= band->bytes;
}

void counts_enter_bands(struct counts *counts, const band_list *bands, double spare_bytes)
{
    struct sum {
        struct band sort;
        struct stock counted;
        double traced_bytes;
    };
    AUTO_FREE ARRAY(struct sum) sums = {0};
    FOR_EACH(band, *bands) {
        if (!is_credible(band))
            continue;
        struct band sort = sort_of(counts->names, band->sort, band->code, band->function);
        uint32_t number = intern_number(&counts->bands, &sort, sizeof sort);
        EXTEND(sums, number + 1);
        struct stock *sum = &sums.items[number].counted;
        sums.items[number].sort = sort;
        *sum = (struct stock){sum->bytes + band->bytes, sum->blocks + band->closures,
                              sum->samples + band->samples};
    }
    EXTEND(sums, counts->bands.count);
    FOR_EACH(portion, counts->traced)
        sums.items[portion->band].traced_bytes += portion->stock.bytes;
    FOR_EACH(portion, counts->traced) {
        const struct sum *sum = &sums.items[portion->band];
        count(counts, &portion->sort, &portion->retainer, portion->stock,
              fmin(sum->counted.bytes / sum->traced_bytes, 1));
    }
    FOR_EACH(sum, sums)
        if (sum->counted.bytes > sum->traced_bytes)
            count(counts, &sum->sort, &(struct retainer){0}, sum->counted,
                  1 - sum->traced_bytes / sum->counted.bytes);
    close_count(counts, spare_bytes);
}
