#include "regions.h"

#include <string.h>

static struct region *at(struct regions *regions, uint32_t rank)
{
    return &regions->slots[regions->order[rank]];
}

static struct segment_region *mirror(struct regions *regions, uint32_t rank)
{
    return &regions->segment->regions[regions->order[rank]];
}

/* The rank of the first region that ends above the address. */
static uint32_t first_above(struct regions *regions, uintptr_t address)
{
    uint32_t low = 0, high = regions->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (at(regions, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void show_changes(struct regions *regions, uint32_t rank)
{
    store_relaxed(&mirror(regions, rank)->start, at(regions, rank)->start);
    store_relaxed(&mirror(regions, rank)->end, at(regions, rank)->end);
    store_relaxed(&mirror(regions, rank)->multiple, at(regions, rank)->multiple);
}

/* Moves one entry of the order, shifting those between. */
static void rerank(struct regions *regions, uint32_t from, uint32_t to)
{
    uint16_t *order = regions->order, slot = order[from];
    if (from < to)
        memmove(order + from, order + from + 1, (to - from) * sizeof *order);
    else
        memmove(order + to + 1, order + to, (from - to) * sizeof *order);
    order[to] = slot;
}

static void remove_at(struct regions *regions, uint32_t rank)
{
    store_release(&mirror(regions, rank)->serial, 0);
    stacks_release(regions->stacks, at(regions, rank)->stack);
    rerank(regions, rank, --regions->count);
}

/*
 * Merges two regions of one stack: one of them, drawn by weight, stands for both. A stack is
 * picked in proportion to its regions, so a crowded one thins itself.
 */
static void make_room(struct regions *regions)
{
    uint32_t one = (uint32_t)(random_next(&regions->random) % regions->count);
    for (uint32_t step = 1; step < regions->count; step++) {
        uint32_t other = (one + step) % regions->count;
        if (at(regions, other)->stack != at(regions, one)->stack ||
            at(regions, other)->kind != at(regions, one)->kind)
            continue;
        float both = at(regions, one)->multiple + at(regions, other)->multiple;
        bool keep_one = random_unit(&regions->random) * both <= at(regions, one)->multiple;
        at(regions, keep_one ? one : other)->multiple = both;
        show_changes(regions, keep_one ? one : other);
        one = keep_one ? other : one;
        break;
    }
    if (load_relaxed(&mirror(regions, one)->seen) == at(regions, one)->serial)
        store_relaxed(&mirror(regions, one)->thinned, at(regions, one)->serial);
    remove_at(regions, one);
}

/* The range is free, and the region already holds its stack. */
static void insert(struct regions *regions, struct region region)
{
    if (regions->count == SEGMENT_REGIONS)
        make_room(regions);
    if (regions->count == regions->used) {
        regions->order[regions->used] = (uint16_t)regions->used;
        store_release(&regions->segment->regions_used, ++regions->used);
    }
    uint32_t rank = first_above(regions, region.start);
    rerank(regions, regions->count++, rank);
    region.serial = ++regions->serial;
    *at(regions, rank) = region;

    struct segment_region *shared = mirror(regions, rank);
    show_changes(regions, rank);
    shared->birth_ns = region.birth_ns;
    shared->stack = region.stack;
    shared->kind = region.kind;
    shared->tid = region.tid;
    shared->thread = region.thread;
    store_release(&shared->serial, region.serial);
}

void regions_init(struct regions *regions, struct segment *segment, struct stacks *stacks,
                  uint64_t seed)
{
    regions->segment = segment;
    regions->stacks = stacks;
    regions->random = seed;
    regions->count = regions->used = 0;
}

void regions_cut(struct regions *regions, uintptr_t start, uintptr_t end)
{
    uint32_t rank = first_above(regions, start);
    while (start < end && rank < regions->count && at(regions, rank)->start < end) {
        struct region *region = at(regions, rank), tail = *region;
        if (region->start >= start && region->end <= end) {
            remove_at(regions, rank);
            continue;
        }
        if (region->start < start)
            region->end = start;
        else
            region->start = end;
        show_changes(regions, rank++);
        if (tail.start < start && tail.end > end) {
            tail.start = end;
            add_relaxed(&regions->stacks->entries[tail.stack].holders, 1);
            insert(regions, tail);
            return;
        }
    }
}

void regions_add(struct regions *regions, struct region region, const struct call_stack *stack)
{
    for (int step = 0; step < 4 && regions->count; step++) {
        uint32_t rank = ++regions->hand % regions->count;
        if (load_relaxed(&mirror(regions, rank)->gone) == at(regions, rank)->serial)
            remove_at(regions, rank);
    }
    regions_cut(regions, region.start, region.end);
    region.stack = (uint16_t)stacks_hold(regions->stacks, regions->segment, stack);
    insert(regions, region);
}

void regions_move(struct regions *regions, uintptr_t start, uintptr_t end, uintptr_t new_start,
                  uintptr_t new_end)
{
    regions_cut(regions, new_start == start ? end : new_start, new_end);
    uint32_t rank = first_above(regions, start);
    if (rank == regions->count || at(regions, rank)->start != start ||
        at(regions, rank)->end != end) {
        regions_cut(regions, new_start == start ? new_end : start, end);
        return;
    }
    uint32_t new_rank = new_start == start ? rank : first_above(regions, new_start);
    new_rank -= new_rank > rank;
    rerank(regions, rank, new_rank);
    at(regions, new_rank)->start = new_start;
    at(regions, new_rank)->end = new_end;
    show_changes(regions, new_rank);
}
