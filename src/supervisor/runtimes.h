/*
 * The language runtimes that the supervisor knows. Each is a folder and a row, and the rest of the
 * supervisor calls them only through here. preload/runtimes.h is the other side.
 */
#pragma once

#include "supervisor/collect.h"

/* The process that a runtime lives in. All of it outlives the runtime's state. */
struct runtime_host {
    struct profile *profile;
    struct process *process;
    struct collector *collector;
    struct residency *residency;
    struct segment *segment;
    struct symbols *symbols;
    uint64_t force_gc_ms; /* how often it is to collect in full, or 0 to leave that to it */
};

struct runtime_tick {
    bool alive;
    double cpu_share;   /* of one core, that the process took in the latest epoch */
    double spare_share; /* of one core, that may go on looking into it */
};

struct address_range {
    uint64_t start, end;
};

struct stop;
struct target;

struct runtime {
    /* A symbol that shows it in a program's file, or NULL, and what is unseen if it is not met. */
    const char *symbol;
    enum blind unseen;
    /* Where it always reserves its heap, which is too large to be read page by page. */
    struct address_range heap;
    const char *heap_name;

    /* Whether a stopped thread only waits in its code, so that attach may borrow it; or NULL. */
    bool (*is_idle)(const struct target *target, const struct stop *stop);

    /* Once the tracker has met it. Returns its state, or NULL if it cannot be followed. */
    void *(*start)(const struct runtime_host *host);
    /*
     * Accounts for the latest epoch: counts its heap, finds the holders, and adds to the gauge.
     * Returns what is out of sight.
     */
    enum blind (*tick)(void *state, struct runtime_tick tick, struct gauge *gauge);
    void (*stop)(void *state);
    /* The profile's frame for an offset in its SEGMENT_RUNTIME_MODULE. It may be NULL. */
    uint32_t (*name_frame)(struct profile *profile, const struct segment *segment, uint64_t offset);
};

/* Those of one process. All zero is none. */
struct runtimes {
    void *states[SEGMENT_RUNTIMES];
};

/* Ticks each that the tracker has met. `inspected` is what the program's file has suggested. */
enum blind runtimes_tick(struct runtimes *runtimes, const struct runtime_host *host,
                         enum blind inspected, struct runtime_tick tick, struct gauge *gauge);
void runtimes_stop(struct runtimes *runtimes);

/* Asks every row's `is_idle`. */
bool runtimes_find_idle(const struct target *target, const struct stop *stop);

/* The one frame that stands for all that a runtime maps for itself. */
uint32_t runtime_heap_frame(struct profile *profile, enum language language, const char *name);

/* The `unseen` of the runtime that has this symbol, or BLIND_NOT. */
enum blind runtimes_suggested_by(const char *symbol);

/* Whether this is such a suggestion, which only the running program can confirm. */
bool runtimes_may_lift(enum blind inspected);

/* The `heap` of a runtime that the tracker has met, or an empty range. `segment` may be NULL. */
struct address_range runtimes_heap(const struct segment *segment);

/* Whether a module's slot is a runtime's, and the profile's frame for a frame in such a one. */
bool runtimes_name_module(uint32_t slot);
uint32_t runtimes_frame(struct profile *profile, const struct segment *segment, uint64_t frame);

/* The `heap_name` of the runtime whose heap would hold this address, or NULL. */
const char *runtimes_heap_name(uint64_t address);

/* For a frame whose name is in the process's memory, and not in a file. See profile_name_frame. */
bool runtime_frame_is_unnamed(const struct profile *profile, uint32_t frame);
