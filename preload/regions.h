/*
 * The sampled anonymous mappings: disjoint address ranges, mirrored in the segment. Callers
 * serialise every call.
 */
#pragma once

#include "stacks.h"

struct region {
    uintptr_t start, end;
    uintptr_t thread;
    uint64_t birth_ns, serial;
    float multiple;
    int32_t tid;
    uint16_t kind, stack;
    bool shared;
};

struct regions {
    struct segment *segment;
    struct stacks *stacks;
    uint64_t serial, random;
    uint32_t count, used, hand;
    /* The first `count` are slots in order of address; the rest, up to `used`, are vacant. */
    uint16_t order[SEGMENT_REGIONS];
    struct region slots[SEGMENT_REGIONS];
};

void regions_init(struct regions *regions, struct segment *segment, struct stacks *stacks,
                  uint64_t seed);

/* Replaces whatever the range held. The table sets the region's serial and stack slot. */
void regions_add(struct regions *regions, struct region region, const struct call_stack *stack);

/* Whether any region lies in the range. Beside a change it is safe to call, but may be wrong. */
bool regions_touch(struct regions *regions, uintptr_t start, uintptr_t end);

/* As the end of a cut: that of the shared region which has the cut's start, if there is one. */
#define REGIONS_OWN_END UINTPTR_MAX

/* Forgets a range, trimming or splitting the regions that it touches. */
void regions_cut(struct regions *regions, uintptr_t start, uintptr_t end);

/* After mremap. A region that moves whole keeps its history. */
void regions_move(struct regions *regions, uintptr_t start, uintptr_t end, uintptr_t new_start,
                  uintptr_t new_end);
