/*
 * What the unwind tables say of each return address, looked up once and then cached for all
 * threads. A frame is the key, so nothing goes stale when a library is unloaded.
 */
#pragma once

#include "cfi.h"

/*
 * A rule says where the caller's frame begins (the CFA), and where its registers were saved. From
 * the lowest bit: the machine's packed slots; whether the CFA is counted from the frame pointer and
 * not from the stack pointer; whether the code is the tracker's; and the CFA's offset in words.
 */
enum {
    RULE_FROM_FP = 1 << MACHINE_SLOT_BITS,
    RULE_IN_TRACKER = 2 << MACHINE_SLOT_BITS,
    RULE_CFA_SHIFT = MACHINE_SLOT_BITS + 2,
    RULE_CFA_WORDS = 1 << (32 - RULE_CFA_SHIFT),
};

/* With an offset of 0, one of these stands in place of the slots. */
enum { RULE_NO_TABLES, RULE_OUTERMOST, RULE_NEEDS_ROW };

enum { RULES_CACHE_BITS = 14 };

/* Each entry is 32 bits of the frame's hash above its rule, so that it is read in one piece. */
extern HIDDEN _Atomic uint64_t rules_cache[1 << RULES_CACHE_BITS];

uint32_t rules_read(uintptr_t return_address);

static inline uint64_t rules_hash(uint64_t frame)
{
    return frame * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint32_t rules_find(uint64_t frame, uintptr_t return_address)
{
    uint64_t hash = rules_hash(frame), tag = (uint32_t)(hash >> 18);
    _Atomic uint64_t *pair = &rules_cache[hash >> (64 - RULES_CACHE_BITS) & ~UINT64_C(1)];
    uint64_t first = load_relaxed(&pair[0]), second = load_relaxed(&pair[1]);
    if (likely(first >> 32 == tag))
        return (uint32_t)first;
    if (second >> 32 == tag)
        return (uint32_t)second;
    uint32_t rule = rules_read(return_address);
    store_relaxed(&pair[1], first);
    store_relaxed(&pair[0], tag << 32 | rule);
    return rule;
}

/* The whole row. Returns its object's .eh_frame_hdr, or NULL if there is no row. */
const void *rules_find_row(uint64_t frame, uintptr_t return_address, struct cfi_row *row);
