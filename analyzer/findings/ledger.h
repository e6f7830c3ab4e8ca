/* What the kernel charges a process or a whole run, split into parts that add up. */
#pragma once

#include "trend/history.h"

enum part {
    PART_HEAP,   /* live blocks, as far as they are resident */
    PART_MAPPED, /* tracked mappings and thread stacks */
    PART_FREE,   /* in the allocator or a runtime */
    PART_COPIED, /* on write, since a fork */
    PART_UNEXPLAINED,
    PART_COUNT,
};

/* The last three are the kinds of finding that no code allocates, in their order. */
static inline enum part part_of_kind(enum kind kind)
{
    return (enum part)(PART_FREE + kind - KIND_ALLOCATOR_FREE);
}

struct split {
    double total, parts[PART_COUNT];
};

struct memory_ledger {
    double *total, *beyond_arenas, *parts[PART_COUNT]; /* bytes at each of the timeline's ticks */
    struct split bytes;                                /* at the end; no part is negative */
    double most; /* bytes: the highest that the total, or RSS with what a fork shares, has been */
    struct split rates; /* bytes a minute by which the floors moved */
    struct growth rise; /* of the total, if that is more than a creep */
    bool uneven;        /* that rise is floor_uneven_rise's */
    bool hidden; /* that rise is of what lies beyond the arenas, whose steps hide it in the total */
    bool within_peaks;   /* the allocator's room is no more than the heap's peaks have needed */
    double peak_room;    /* if the total moves mostly with that room, its ratio to the heap; or 0 */
    double shared_rate;  /* bytes a minute, of shared memory in any part */
    double late_step;    /* bytes by which it ends, rising, above all of its first half */
    struct growth surge; /* a rise at the very end, far beyond all that went before */
    uint32_t surge_tick;
};

/* `peak` is its heap's, in bytes. The caller frees `total`, as AUTO_FREE does. */
struct memory_ledger memory_ledger_of(const struct timeline *timeline,
                                      const struct process *process, double peak);

/* The growth of an exact total, if that is more than a creep. */
struct growth ledger_rise(const struct history *total, bool *uneven);
