#include "stacks.h"

#include <string.h>

static uint16_t *chain_of(struct stacks *stacks, uint64_t hash)
{
    return &stacks->heads[hash % STACK_BUCKETS];
}

/* Going round the table leaves an idle stack in place for as long as possible. */
static uint32_t vacate(struct stacks *stacks)
{
    if (stacks->used < SEGMENT_STACKS - 1)
        return ++stacks->used;
    for (uint32_t tries = 1; tries < SEGMENT_STACKS; tries++) {
        uint32_t slot = stacks->hand = stacks->hand % (SEGMENT_STACKS - 1) + 1;
        if (load_acquire(&stacks->entries[slot].holders))
            continue;
        uint16_t *link = chain_of(stacks, stacks->entries[slot].hash);
        while (*link != slot)
            link = &stacks->entries[*link].next;
        *link = stacks->entries[slot].next;
        return slot;
    }
    return 0;
}

static void publish(struct segment_stack *shared, const struct call_stack *stack, uint64_t serial)
{
    store_relaxed(&shared->serial, 0);
    atomic_thread_fence(memory_order_release);
    store_relaxed(&shared->level.live, 0);
    store_relaxed(&shared->level.low, 0);
    store_relaxed(&shared->level.high, 0);
    store_relaxed(&shared->allocated_bytes, 0);
    store_relaxed(&shared->allocated_blocks, 0);
    store_relaxed(&shared->samples, 0);
    shared->kind = stack->kind;
    shared->depth = (uint16_t)stack->depth;
    shared->cut = (uint16_t)stack->cut;
    memcpy(shared->frames, stack->frames, stack->depth * sizeof *stack->frames);
    store_release(&shared->serial, serial);
}

uint32_t stacks_hold(struct stacks *stacks, struct segment *segment, const struct call_stack *stack)
{
    if (!stack) {
        if (!load_relaxed(&segment->stacks[SEGMENT_UNWATCHED_STACK].serial)) {
            store_release(&segment->stacks[SEGMENT_UNWATCHED_STACK].serial, ++stacks->serial);
            store_release(&segment->stacks_used, stacks->used + 1);
        }
        add_relaxed(&stacks->entries[SEGMENT_UNWATCHED_STACK].holders, 1);
        return SEGMENT_UNWATCHED_STACK;
    }
    uint64_t hash = stack->hash + stack->kind * SEGMENT_CUTS + stack->cut;
    uint16_t *chain = chain_of(stacks, hash);
    uint32_t slot = *chain;
    while (slot && stacks->entries[slot].hash != hash)
        slot = stacks->entries[slot].next;
    if (!slot) {
        slot = vacate(stacks);
        if (!slot) {
            atomic_fetch_or(&segment->blind, SEGMENT_BLIND_FULL);
            return stacks_hold(stacks, segment, NULL);
        }
        stacks->entries[slot].hash = hash;
        stacks->entries[slot].next = *chain;
        *chain = (uint16_t)slot;
        publish(&segment->stacks[slot], stack, ++stacks->serial);
        store_release(&segment->stacks_used, stacks->used + 1);
    }
    add_relaxed(&stacks->entries[slot].holders, 1);
    return slot;
}

void stacks_reset(struct stacks *stacks)
{
    for (uint32_t slot = 1; slot <= stacks->used; slot++)
        *chain_of(stacks, stacks->entries[slot].hash) = 0;
    memset(stacks->entries, 0, (stacks->used + 1) * sizeof *stacks->entries);
    stacks->used = stacks->hand = 0;
}
