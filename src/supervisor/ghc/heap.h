/* Enters a process's Haskell heap into the profile, counted by constructor, function and thunk. */
#pragma once

#include <sys/types.h>

#include "supervisor/collect.h"

struct ghc_heap;

/* `force_ms` is how often the process is to collect in full, or 0 to leave that to it. */
struct ghc_heap *ghc_heap_new(struct profile *profile, struct process *process,
                              struct collector *collector, struct segment *segment,
                              uint64_t force_ms);
void ghc_heap_free(struct ghc_heap *heap);

struct ghc_tick {
    bool alive, has_run;   /* the latter in the latest epoch */
    double share;          /* of a core, that may go on counting */
    double resident_bytes; /* of the runtime's reservation */
};

/* Accounts for the latest epoch, and adds to the gauge's heap meter. */
void ghc_heap_tick(struct ghc_heap *heap, struct ghc_tick tick, struct gauge *gauge);

/* Of a process that is known to have GHC's runtime. `heap` may be NULL. */
enum blind ghc_heap_blindness(const struct segment *segment, const struct ghc_heap *heap);
