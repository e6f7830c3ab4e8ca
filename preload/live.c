/*
 * A node is live, then claimed by the one thread that may end it, then retired, then vacant.
 * Readers walk a bucket's chain without the lock. A node that is unlinked keeps its `next` until it
 * is reused, and `reuses` changes first, so a reader that has missed its address can tell whether
 * to look again. Links change one store at a time, so a child forked at any moment inherits
 * chains that it can walk.
 *
 * Thinning is Russian roulette: a sample lighter than W survives with probability weight / W and
 * then weighs W, which keeps every sum unbiased. W is set per stack, so that a large cache thins
 * itself and leaves a small leak's samples alone.
 */
#include "live.h"

#include <string.h>

#include "heaptrend/scan.h"

#define CLAIMED (UINT64_C(1) << 63)
#define RETIRED (UINT64_C(1) << 62)

/* A quota leaves a leak enough samples for a verdict, and for a rate within a fifth. */
enum { LEAST_QUOTA = 256, FIRST_LEAST_WEIGHT = 64 };

static uint32_t bucket_of(uint64_t key)
{
    return key & SCAN_ADDRESS_OF_RUNTIME ? live_object_bucket(key) : live_bucket(key);
}

static uint32_t bits_of(uint64_t key)
{
    return key & SCAN_ADDRESS_OF_RUNTIME ? live_object_bits(key) : (uint32_t)key;
}

static void level_add(struct segment_level *level, int64_t bytes)
{
    int64_t live = add_relaxed(&level->live, bytes) + bytes;
    /* A race can lose an extreme, and the error is then one sample. */
    if (live < load_relaxed(&level->low))
        store_relaxed(&level->low, live);
    if (live > load_relaxed(&level->high))
        store_relaxed(&level->high, live);
}

static void account(struct live *live, uint32_t stack, int64_t bytes)
{
    level_add(&live->segment->stacks[stack].level, bytes);
    level_add(&live->segment->level, bytes);
}

static bool is_shown(const struct live *live, const struct live_node *node)
{
    return node->incarnation == live->incarnation;
}

static void show(struct live *live, uint32_t slot, uint64_t weight, uint64_t birth_ns, int32_t tid)
{
    const struct live_node *node = &live->nodes[slot];
    struct segment_sample *sample = &live->segment->samples[slot];
    store_relaxed(&sample->weight, weight);
    sample->size = node->size;
    sample->stack = node->stack;
    sample->tid = tid;
    store_release(&sample->birth_ns, birth_ns);
    store_release(&live->segment->samples_used, live->used + 1);
}

/* Ends a claimed node. `carried` bytes of its weight stay on the level for a successor. */
static void end(struct live *live, uint32_t slot, enum segment_fate fate, int64_t carried)
{
    struct live_node *node = &live->nodes[slot];
    int64_t weight = (int64_t)atomic_exchange(&node->weight, 0);
    if (is_shown(live, node)) {
        struct segment_sample *sample = &live->segment->samples[slot];
        if (load_relaxed(&sample->fate) == SEGMENT_SEEN)
            store_relaxed(&sample->fate, fate);
        store_release(&sample->birth_ns, 0);
        account(live, node->stack, carried - weight);
        stacks_release(&live->stacks, node->stack);
    }
    store_release(&node->address, load_relaxed(&node->address) | RETIRED);
}

void live_init(struct live *live, struct segment *segment, uint64_t seed)
{
    if (!live->incarnation++)
        memset(live->filter, 0xff, sizeof live->filter);
    stacks_reset(&live->stacks);
    live->segment = segment;
    live->random = seed;
    live->quota = LIVE_TARGET;
    live->least_weight = 0;
    live->adopted = !live->count;
}

uint32_t live_find(struct live *live, const void *address)
{
    uint32_t reuses;
    do {
        reuses = load_acquire(&live->reuses);
        uint32_t slot = load_acquire(&live->heads[bucket_of((uintptr_t)address)]);
        for (; slot; slot = load_acquire(&live->nodes[slot].next)) {
            uint32_t uses = load_acquire(&live->nodes[slot].uses);
            if (load_relaxed(&live->nodes[slot].address) == (uintptr_t)address)
                return uses << 16 | slot;
        }
    } while (reuses != load_acquire(&live->reuses));
    return 0;
}

uint64_t live_address(struct live *live, uint32_t ticket)
{
    struct live_node *node = &live->nodes[(uint16_t)ticket];
    uint64_t address = load_acquire(&node->address);
    return !(address & CLAIMED) && load_relaxed(&node->uses) == ticket >> 16 ? address : 0;
}

uint32_t live_claim(struct live *live, uint32_t ticket)
{
    uint32_t slot = (uint16_t)ticket;
    uint64_t address = live_address(live, ticket);
    return address && atomic_compare_exchange_strong(&live->nodes[slot].address, &address,
                                                     address | CLAIMED)
               ? slot
               : 0;
}

void live_retire(struct live *live, uint32_t slot)
{
    end(live, slot, SEGMENT_FREED, 0);
}

void live_tidy(struct live *live, uint32_t slot)
{
    struct live_node *node = &live->nodes[slot];
    uint64_t address = load_acquire(&node->address);
    if (!(address & RETIRED))
        return;
    uint32_t bucket = bucket_of(address), present = 0;
    for (_Atomic uint16_t *link = &live->heads[bucket]; load_relaxed(link);) {
        struct live_node *linked = &live->nodes[load_relaxed(link)];
        if (linked == node) {
            store_release(link, load_relaxed(&node->next));
        } else {
            present |= bits_of(load_relaxed(&linked->address));
            link = &linked->next;
        }
    }
    store_relaxed(&live->filter[bucket], ~present);
    store_relaxed(&node->address, 0);
    /* Readers may still follow `next`, so vacant nodes are listed through `stack`. */
    node->stack = (uint16_t)live->vacant;
    live->vacant = slot;
    live->count--;
}

static uint32_t occupy(struct live *live)
{
    uint32_t slot = live->vacant;
    if (slot) {
        live->vacant = live->nodes[slot].stack;
        add_alone(&live->reuses, 1);
        atomic_thread_fence(memory_order_release);
    } else if (live->used < SEGMENT_SAMPLES - 1) {
        slot = ++live->used;
    }
    live->count += slot != 0;
    return slot;
}

/* Returns the weight that a sample of this stack keeps, or 0 if it is to go. */
static uint64_t roulette(struct live *live, uint32_t stack, uint64_t weight)
{
    uint64_t least = live->least_weight;
    if (load_relaxed(&live->stacks.entries[stack].holders) > live->quota) {
        int64_t fair = load_relaxed(&live->segment->stacks[stack].level.live) / live->quota;
        if (fair > (int64_t)least)
            least = (uint64_t)fair;
    }
    if (weight >= least)
        return weight;
    return random_unit(&live->random) * (double)least <= (double)weight ? least : 0;
}

static void thin(struct live *live, uint32_t slot)
{
    struct live_node *node = &live->nodes[slot];
    uint64_t address = load_acquire(&node->address), weight = load_relaxed(&node->weight);
    if (!address || (address & CLAIMED) || !weight || !is_shown(live, node))
        return;
    uint64_t kept = roulette(live, node->stack, weight);
    if (!kept) {
        if (atomic_compare_exchange_strong(&node->address, &address, address | CLAIMED))
            end(live, slot, SEGMENT_THINNED, 0);
    } else if (kept != weight && atomic_compare_exchange_strong(&node->weight, &weight, kept)) {
        store_relaxed(&live->segment->samples[slot].weight, kept);
        account(live, node->stack, (int64_t)(kept - weight));
    }
}

/* Runs once per pass over the table. */
static void adjust_pressure(struct live *live)
{
    if (live->count > LIVE_TARGET) {
        if (live->quota > LEAST_QUOTA)
            live->quota = live->quota * 2 / 3;
        else
            live->least_weight = live->least_weight * 3 / 2 ?: FIRST_LEAST_WEIGHT;
    } else if (live->count < LIVE_TARGET * 7 / 8) {
        if (live->least_weight)
            live->least_weight =
                live->least_weight > FIRST_LEAST_WEIGHT ? live->least_weight * 7 / 8 : 0;
        else if (live->quota < LIVE_TARGET)
            live->quota += live->quota / 8;
    }
}

/* Each insertion does a little of the work, and more as the table nears its capacity. */
static void sweep(struct live *live)
{
    bool crowded = live->count > LIVE_TARGET;
    for (uint32_t steps = crowded ? 8 + (live->count - LIVE_TARGET) / 16 : 2; steps--;) {
        if (++live->hand > live->used) {
            live->hand = 1;
            adjust_pressure(live);
        }
        if (live->count > LIVE_TARGET)
            thin(live, live->hand);
        live_tidy(live, live->hand);
    }
}

void live_adopt(struct live *live, uint64_t now_ns)
{
    if (live->adopted)
        return;
    live->adopted = true;
    for (uint32_t slot = 1; slot <= live->used; slot++) {
        struct live_node *node = &live->nodes[slot];
        uint64_t address = load_acquire(&node->address), weight = load_relaxed(&node->weight);
        if (!address || (address & CLAIMED) || !weight || is_shown(live, node))
            continue;
        /*
         * Claiming the node would hide it from a free. One that comes between these stores leaves
         * a ghost, which errs towards "inherited and kept" and so cannot read as growth.
         */
        node->stack = (uint16_t)stacks_hold(&live->stacks, live->segment, NULL);
        show(live, slot, weight, now_ns, 0);
        account(live, node->stack, (int64_t)weight);
        atomic_thread_fence(memory_order_release);
        node->incarnation = live->incarnation;
    }
}

static void count_traffic(struct segment_stack *stack, uint64_t weight, double chance,
                          uint64_t *random)
{
    add_alone(&stack->allocated_bytes, weight);
    /* Rounding at random keeps the count of blocks unbiased. */
    add_alone(&stack->allocated_blocks, (uint64_t)(int64_t)(1 / chance + 1 - random_unit(random)));
    add_alone(&stack->samples, 1);
}

static void retire_and_tidy(struct live *live, uint32_t slot, int64_t carried)
{
    if (!slot)
        return;
    end(live, slot, SEGMENT_FREED, carried);
    live_tidy(live, slot);
}

void live_insert(struct live *live, const struct live_block *block, const struct call_stack *stack,
                 uint32_t replaced)
{
    /* The address is in use again, so its last block went by some way that is not wrapped. */
    retire_and_tidy(live, live_claim(live, live_find(live, block->address)), 0);
    sweep(live);

    uint64_t weight = (uint64_t)(int64_t)((double)block->size / block->chance + 0.5);
    uint32_t held = stacks_hold(&live->stacks, live->segment, stack);
    count_traffic(&live->segment->stacks[held], weight, block->chance, &live->random);
    weight = roulette(live, held, weight);
    uint32_t slot = weight ? occupy(live) : 0;
    if (!slot) {
        stacks_release(&live->stacks, held);
        add_relaxed(&live->segment->samples_lost, weight != 0);
        retire_and_tidy(live, replaced, 0);
        return;
    }

    const struct live_node *old = &live->nodes[replaced];
    bool same_level = replaced && is_shown(live, old) && old->stack == held;
    retire_and_tidy(live, replaced, same_level ? (int64_t)weight : 0);
    if (!same_level)
        account(live, held, (int64_t)weight);

    struct live_node *node = &live->nodes[slot];
    uint64_t address = (uintptr_t)block->address;
    uint32_t bucket = bucket_of(address);
    add_alone(&node->uses, 1);
    store_relaxed(&node->weight, weight);
    node->size = (float)block->size;
    node->stack = (uint16_t)held;
    node->incarnation = live->incarnation;
    show(live, slot, weight, block->birth_ns, block->tid);
    store_relaxed(&node->next, load_relaxed(&live->heads[bucket]));
    store_release(&node->address, address);
    store_release(&live->heads[bucket], (uint16_t)slot);
    store_relaxed(&live->filter[bucket], load_relaxed(&live->filter[bucket]) & ~bits_of(address));
}

void live_add_frame(struct live *live, uint32_t ticket, uint64_t frame, uint64_t now_ns)
{
    const struct live_node *node = &live->nodes[(uint16_t)ticket];
    uint64_t address = live_address(live, ticket), weight = load_relaxed(&node->weight);
    if (!address || !weight || !is_shown(live, node) || node->stack == SEGMENT_UNWATCHED_STACK)
        return;
    const struct segment_stack *old = &live->segment->stacks[node->stack];
    struct call_stack stack = {.kind = old->kind, .cut = old->cut};
    call_stack_add(&stack, frame);
    for (uint32_t at = 0; at < old->depth && at < SEGMENT_DEPTH; at++)
        call_stack_add(&stack, old->frames[at]);
    struct live_block block = {(const void *)address, (uint64_t)node->size,
                               node->size / (double)weight, now_ns,
                               live->segment->samples[(uint16_t)ticket].tid};
    live_insert(live, &block, &stack, live_claim(live, ticket));
}
