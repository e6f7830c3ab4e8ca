/*
 * The sampled blocks that have not been freed: a private table by address, mirrored in the segment.
 *
 * A free must never be lost, or it would read as a leak, and must never wait, since it may come
 * from a signal handler or from a collector that has stopped the other threads. So live_find,
 * live_claim and live_retire take no lock. The functions marked "serialised" need the caller's.
 */
#pragma once

#include "stacks.h"

enum {
    LIVE_BUCKET_BITS = 15,
    LIVE_BUCKETS = 1 << LIVE_BUCKET_BITS,
    /* Above this many samples the table is thinned. Under 1% of frees then pass the filter. */
    LIVE_TARGET = 12288,
    /*
     * A sampled block of this size stays sampled through realloc. Otherwise a buffer that grows
     * by many small steps would drop out of sight at random, and its floor would read as zero.
     */
    LIVE_FOLLOWED_BYTES = 32 << 10,
    /* It is sampled anew when it moves, or when it has changed by this fraction. */
    LIVE_FOLLOWED_STEP = 64,
};

struct live_node {
    _Atomic uint64_t address; /* 0 if the slot is vacant; see live.c for the top bits */
    _Atomic uint64_t weight;
    float size;
    uint32_t incarnation; /* an older one than the table's: inherited, and not in the segment */
    _Atomic uint16_t next;
    uint16_t stack;
    _Atomic uint16_t uses;
};

_Static_assert(sizeof(struct live_node) == sizeof(struct segment_sample),
               "the supervisor takes the nodes out of RSS by the size of the samples");

struct live {
    /*
     * For each bucket, the bits that none of its addresses has among the low 32. An address with
     * one of them is not in the table. All zero, as before live_init, lets everything through.
     */
    _Atomic uint32_t filter[LIVE_BUCKETS];
    _Atomic uint16_t heads[LIVE_BUCKETS];
    _Atomic uint32_t reuses; /* lets a reader notice that a node has moved under it */
    struct segment *segment;
    uint32_t incarnation;
    uint32_t used, count, vacant, hand;
    uint32_t quota;        /* samples that one stack may keep */
    uint64_t least_weight; /* for every stack; above 0 only when quotas are not enough */
    uint64_t random;
    bool adopted;
    struct stacks stacks;
    struct live_node nodes[SEGMENT_SAMPLES];
};

struct live_block {
    const void *address;
    uint64_t size; /* usable */
    double chance; /* of having been sampled */
    uint64_t birth_ns;
    int32_t tid;
};

static inline uint32_t live_bucket(uint64_t address)
{
    return (uint32_t)address * UINT32_C(0x9e3779b1) >> (32 - LIVE_BUCKET_BITS);
}

/* The fast path of free. */
static inline bool live_may_hold(struct live *live, const void *address)
{
    return machine_lacks_bits((const uint32_t *)&live->filter[live_bucket((uintptr_t)address)],
                              address);
}

/*
 * A runtime frees its objects so fast that a filter which misses the first cache would cost it 6%.
 * It packs them closely, so neighbours share a line of the filter, and a hash tells them apart.
 */
static inline uint32_t live_object_bucket(uint64_t address)
{
    return address / 64 % LIVE_BUCKETS;
}

static inline uint32_t live_object_bits(uint64_t address)
{
    return (uint32_t)((uint32_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* As live_may_hold, for a sample whose key is this address with SCAN_ADDRESS_OF_RUNTIME. */
static inline bool live_may_hold_object(struct live *live, const void *object)
{
    return !(load_relaxed(&live->filter[live_object_bucket((uintptr_t)object)]) &
             live_object_bits((uintptr_t)object));
}

/* Starts on an empty segment. In a forked child, the parent's samples stay as inherited ones. */
void live_init(struct live *live, struct segment *segment, uint64_t seed);

/* Serialised. Shows the inherited samples in the segment; only the first call does any work. */
void live_adopt(struct live *live, uint64_t now_ns);

/* Serialised. Takes over from `replaced`, a claimed slot or 0, without a dip in the level. */
void live_insert(struct live *live, const struct live_block *block, const struct call_stack *stack,
                 uint32_t replaced);

/*
 * Returns a ticket for the block's sample, or 0 if it has none. A ticket holds nothing, so it may
 * be dropped. It lapses when the sample ends, even if another block then gets the address.
 */
uint32_t live_find(struct live *live, const void *address);

/* The address of a ticket's block, or 0 if it has lapsed. */
uint64_t live_address(struct live *live, uint32_t ticket);

/* Whether a block that has this ticket is sure to be sampled when it is given this size. */
static inline bool live_follows(uint32_t ticket, uint64_t size)
{
    return ticket && size >= LIVE_FOLLOWED_BYTES;
}

/* Whether such a block's sample will still do for its new size. */
static inline bool live_is_about(struct live *live, uint32_t ticket, uint64_t size)
{
    uint64_t weight = load_relaxed(&live->nodes[(uint16_t)ticket].weight);
    return (size > weight ? size - weight : weight - size) <= weight / LIVE_FOLLOWED_STEP;
}

/* Serialised. Replaces a sample with one that is born now, and has one more innermost frame. */
void live_add_frame(struct live *live, uint32_t ticket, uint64_t frame, uint64_t now_ns);

/* Takes the sample out of sight, and returns its slot. 0 for a ticket that is 0 or has lapsed. */
uint32_t live_claim(struct live *live, uint32_t ticket);

/* For a claimed block that is gone. Its slot is vacated by live_tidy, or by a later sweep. */
void live_retire(struct live *live, uint32_t slot);

/* Serialised. */
void live_tidy(struct live *live, uint32_t slot);
