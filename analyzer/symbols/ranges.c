#include "symbols/ranges.h"

static int by_start(const void *one, const void *other)
{
    const struct range *a = one, *b = other;
    return ORDER(a->start, b->start) ?: ORDER(a->rank, b->rank) ?: ORDER(b->value, a->value);
}

void ranges_sort(ranges *table)
{
    SORT(*table, by_start);
}

static uint32_t first_above(const ranges *table, uint64_t address)
{
    uint32_t low = 0, high = table->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (table->items[middle].start > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct range *ranges_next(const ranges *table, uint64_t address)
{
    uint32_t next = first_above(table, address);
    return next < table->count ? &table->items[next] : NULL;
}

const struct range *ranges_find(const ranges *table, uint64_t address)
{
    /* Enough to step over a few small ranges nested in a large one. */
    enum { LOOK_BACK = 8 };
    uint32_t low = first_above(table, address);
    for (uint32_t i = low; i && i + LOOK_BACK > low; i--)
        if (address < table->items[i - 1].end)
            return &table->items[i - 1];
    return NULL;
}
