/* What the simulated stacks do. Times are fractions of the run. */
#pragma once

#include "world.h"

struct event {
    double time;
    uint32_t block, stack;
    uint64_t size; /* EVENT_FREE for a free */
    bool is_lost;
};

#define EVENT_FREE UINT64_MAX

struct script {
    ARRAY(struct event) events;
    uint64_t random;
    uint32_t blocks;
    /* Of the stack being written. */
    uint32_t stack;
    double size;
    bool mixed; /* sizes vary by a factor of four either way */
    bool loses; /* its blocks; if that is so at the end, the run is scanned */
    /* Bytes that the run adds evenly: free in the allocator, copied on write, by raw system calls.
     */
    double part_bytes[3];
};

struct scenario {
    const char *name;
    /* `count` is the blocks leaked, or held. Returns a leak's bytes per run, while it runs. */
    double (*write)(struct script *script, double count);
    /* Its rate varies, so its truth is what did leak in the span that a finding names. */
    bool uneven;
    double least_recall; /* percent, for a leak of 100 blocks */
};

enum { SCORED_LEAKS = 8, LEAK_COUNT = 13, INNOCENT_COUNT = 16 };

extern const struct scenario leaks[LEAK_COUNT], innocents[INNOCENT_COUNT];

/* Adds stacks from `first` on, taking the innocent scenarios in turn, sized by a power law. */
void script_add_innocents(struct script *script, uint32_t first, uint32_t count);

/* 5 MB of 4 kB blocks, on a stack that also peaks at 60 MB. */
double write_headline_leak(struct script *script, double count);

/* `count` blocks that are never freed, at random times in a span. */
void script_leak(struct script *script, double count, double from, double until);
void script_churn(struct script *script, double count, double lifetime);

/* Plays the script in one process. `on_tick` may be NULL; it is called after each tick. */
struct world *script_play(struct script *script, uint64_t run_ms, uint64_t fine_from_ms,
                          void (*on_tick)(void *context, struct world *world), void *context);
