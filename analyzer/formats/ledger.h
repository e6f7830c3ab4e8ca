/*
 * Sums a trace of every allocation and free into tracks, an epoch at a time. A free names a sort of
 * block and not a block, so the youngest of the sort is taken to have died.
 */
#pragma once

#include "profile/profile.h"

/* A stack takes over a kilobyte. Each time that this many have come, later ones are shorter. */
enum { LEDGER_WHOLE_STACKS = 250000 };

/* A frame and its callers. Number 0 stands for none, as it does for stacks and batches. */
struct trace {
    union {
        struct {
            uint32_t frame, caller;
        };
        const uint32_t *frames; /* once its depth is known: the outer part of some track's */
    };
    uint32_t depth; /* 0 until then */
    uint32_t stack; /* 0 until something is allocated from it */
};

/* Bytes, with their extremes in this epoch. A damaged trace may make them wrap round. */
struct tide {
    uint64_t live, low, high;
};

/* A trace that allocates, or all those that begin with the same `depth` frames. */
struct stack {
    uint32_t trace, depth;
    uint32_t active_sorts; /* the first of those used in this epoch, plus one */
    float guessed;         /* bytes that were freed, at ages that had to be guessed */
    struct tide bytes;
    struct track *track; /* NULL until its first epoch closes */
};

/* The blocks of one sort and one epoch that are still alive. */
struct batch {
    uint32_t older; /* or the next spare one */
    uint32_t birth;
    uint64_t blocks;
};

struct sort {
    uint64_t size, live;
    uint64_t births; /* in this epoch, plus one; 0 if it has had no event yet */
    uint64_t live_before;
    uint32_t stack, newest, next_active;
};

struct ledger {
    struct profile *profile;
    struct process *process;
    bool unsaved; /* as in import_options */
    ARRAY(struct trace) traces;
    ARRAY(struct stack) stacks;
    ARRAY(struct sort) sorts;
    ARRAY(struct batch) batches;
    uint32_t spare_batch;
    struct intern cut_stacks; /* they follow the whole ones in `stacks` */
    ARRAY(uint32_t) active_stacks;
    struct tide heap;
    uint64_t histories, deaths, track_frames; /* in the profile so far */
};

/* Adds a process to the profile. */
void ledger_init(struct ledger *ledger, struct profile *profile, bool unsaved);
void ledger_release(struct ledger *ledger);

/* In these, every number must be that of an item which has been added. */
static inline void ledger_add_trace(struct ledger *ledger, uint32_t frame, uint32_t caller)
{
    PUSH(ledger->traces, (struct trace){.frame = frame, .caller = caller});
}

void ledger_add_sort(struct ledger *ledger, uint64_t size, uint32_t trace);

/* Adds a tick, and the process's gauge for it. */
void ledger_close_epoch(struct ledger *ledger, uint64_t time_ms, struct reading resident);

/* NULL, or the limit that the epochs so far exceed. */
const char *ledger_excess(const struct ledger *ledger);

/* After the last epoch: gives the tracks their live blocks. */
void ledger_finish(struct ledger *ledger);

/* For ledger_add_event, on a sort's first event in an epoch. */
void ledger_activate(struct ledger *ledger, struct sort *sort);

static inline void tide_rise(struct tide *tide, uint64_t bytes)
{
    tide->live += bytes;
    tide->high = tide->live > tide->high ? tide->live : tide->high;
}

static inline void tide_fall(struct tide *tide, uint64_t bytes)
{
    tide->live -= bytes;
    tide->low = tide->live < tide->low ? tide->live : tide->low;
}

/* Inlined, so that births and deaths each get code of their own. */
__attribute__((always_inline)) static inline void ledger_add_event(struct ledger *ledger,
                                                                   uint32_t number, bool is_birth)
{
    struct sort *sort = &ledger->sorts.items[number];
    if (!is_birth && !sort->live)
        return;
    if (!sort->births)
        ledger_activate(ledger, sort);
    uint64_t size = sort->size;
    struct stack *stack = &ledger->stacks.items[sort->stack];
    sort->births += is_birth;
    sort->live += is_birth ? 1 : UINT64_MAX;
    (is_birth ? tide_rise : tide_fall)(&stack->bytes, size);
    (is_birth ? tide_rise : tide_fall)(&ledger->heap, size);
}
