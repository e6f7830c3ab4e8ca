/*
 * By default nine in ten of massif's snapshots are only totals, and those with stacks may lie far
 * apart. Where the totals show that the heap rose steadily from one of those to the next, each
 * stack is taken to have gone the same share of its own way.
 */
#include <math.h>

#include "formats/series.h"

/* Of the run. The rules manage a shorter gap, and a longer one would rest on the guess alone. */
#define SHORTEST_GAP 0.125
#define LONGEST_GAP 0.5
/* Of the heap's change over the gap: what may go the other way. */
#define TOLERANCE 0.1
/* Of that change too. A jump is some one stack's doing, and says nothing of the others. */
#define LARGEST_STEP 0.25

static double share_at(const struct count *from, const struct count *to, const struct count *count)
{
    return (count->bytes - from->bytes) / (to->bytes - from->bytes);
}

/* `by_stack` is all zero, before and after. */
static bool is_direct(const struct series *series, const struct count *from, const struct count *to,
                      double *by_stack)
{
    if (to->bytes <= from->bytes)
        return false;
    double reached = 0;
    for (const struct count *count = from + 1; count <= to; count++) {
        double step = share_at(from, to, count) - reached;
        if (step < -TOLERANCE || step > LARGEST_STEP)
            return false;
        reached = fmax(reached, share_at(from, to, count));
    }
    return series_fall(series, from, to, offsetof(struct row, bytes), by_stack) <=
           TOLERANCE * (to->bytes - from->bytes);
}

static void add_part(struct series *series, const struct count *count, double share)
{
    for (uint32_t i = 0; i < count->row_count && share > 0; i++) {
        struct row row = series->rows.items[count->first_row + i];
        row.bytes *= share;
        PUSH(series->rows, row);
    }
}

static void fill_gap(struct series *series, struct count *from, const struct count *to)
{
    double share = 0;
    for (struct count *count = from + 1; count < to && series->rows.count < SERIES_MAX_ROWS;
         count++) {
        share = fmin(fmax(share, share_at(from, to, count)), 1);
        count->first_row = series->rows.count;
        add_part(series, from, 1 - share);
        add_part(series, to, share);
        count->row_count = series->rows.count - count->first_row;
    }
}

void series_spread_totals(struct series *series)
{
    AUTO_FREE double *by_stack = xcalloc(series->frames.count, sizeof *by_stack);
    struct count *from = NULL;
    FOR_EACH(to, series->counts) {
        if (to->is_total)
            continue;
        double gap = from ? (to->time - from->time) / fmax(LAST(series->counts).time, 1) : 0;
        if (from && gap >= SHORTEST_GAP && gap <= LONGEST_GAP &&
            is_direct(series, from, to, by_stack))
            fill_gap(series, from, to);
        from = to;
    }
}
