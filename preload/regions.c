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
    uint32_t low = 0, high = __atomic_load_n(&regions->count, __ATOMIC_RELAXED);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (at(regions, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool regions_touch(struct regions *regions, uintptr_t start, uintptr_t end)
{
    uint32_t rank = first_above(regions, start);
    return rank < regions->count && at(regions, rank)->start < end;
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

static bool are_alike(const struct region *one, const struct region *other)
{
    return one->stack == other->stack && one->kind == other->kind && one->shared == other->shared;
}

/* Returns its own rank if no other region is like it. */
static uint32_t find_alike(struct regions *regions, uint32_t rank)
{
    if (load_relaxed(&regions->stacks->entries[at(regions, rank)->stack].holders) < 2)
        return rank;
    uint32_t other = rank;
    do
        other = (other + 1) % regions->count;
    while (!are_alike(at(regions, other), at(regions, rank)));
    return other;
}

/*
 * Merges two regions of one stack: one of them, drawn by weight, stands for both. A stack is
 * picked in proportion to its regions, so a crowded one thins itself.
 */
static void make_room(struct regions *regions)
{
    uint32_t one = (uint32_t)(random_next(&regions->random) % regions->count), other = one;
    for (uint32_t tries = 0; other == one && tries < regions->count; tries++) {
        one = (one + 1) % regions->count;
        other = find_alike(regions, one);
    }
    if (other == one) {
        atomic_fetch_or(&regions->segment->blind, SEGMENT_BLIND_FULL);
    } else {
        float both = at(regions, one)->multiple + at(regions, other)->multiple;
        bool keep_one = random_unit(&regions->random) * both <= at(regions, one)->multiple;
        at(regions, keep_one ? one : other)->multiple = both;
        show_changes(regions, keep_one ? one : other);
        one = keep_one ? other : one;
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
    if (end == REGIONS_OWN_END)
        end =
            rank < regions->count && at(regions, rank)->start == start && at(regions, rank)->shared
                ? at(regions, rank)->end
                : start;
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

/* Moves the part of a region that lies from `start` to `end`. */
static void move_part(struct regions *regions, uint32_t rank, uintptr_t start, uintptr_t end,
                      uintptr_t new_start, uintptr_t new_end)
{
    struct region part = *at(regions, rank);
    if (part.start == start && part.end == end) {
        uint32_t new_rank = first_above(regions, new_start);
        new_rank -= new_rank > rank;
        rerank(regions, rank, new_rank);
        at(regions, new_rank)->start = new_start;
        at(regions, new_rank)->end = new_end;
        show_changes(regions, new_rank);
        return;
    }
    part.start = new_start;
    part.end = new_end;
    add_relaxed(&regions->stacks->entries[part.stack].holders, 1);
    regions_cut(regions, start, end);
    insert(regions, part);
}

void regions_move(struct regions *regions, uintptr_t start, uintptr_t end, uintptr_t new_start,
                  uintptr_t new_end)
{
    uintptr_t shift = new_start - start, kept = new_end - shift < end ? new_end - shift : end;
    regions_cut(regions, kept, end);
    regions_cut(regions, shift ? new_start : kept, new_end);
    if (!shift && regions_touch(regions, kept - 1, kept)) {
        uint32_t rank = first_above(regions, kept - 1);
        at(regions, rank)->end = new_end;
        show_changes(regions, rank);
    }
    /* The kernel merges neighbours, so one call may move several. The last gets what is added. */
    while (shift && start < kept && regions_touch(regions, start, kept)) {
        uint32_t rank = first_above(regions, start);
        uintptr_t from = at(regions, rank)->start > start ? at(regions, rank)->start : start;
        uintptr_t to = at(regions, rank)->end < kept ? at(regions, rank)->end : kept;
        move_part(regions, rank, from, to, from + shift, to == kept ? new_end : to + shift);
    }
}
