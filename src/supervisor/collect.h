/*
 * Reads a segment's stacks and samples into a profile, by comparing them with what it saw at the
 * last tick. It makes no system call, so a simulation can drive it on a clock of its own.
 */
#pragma once

#include "heaptrend/segment.h"
#include "profile/holding.h"

/* What only the caller can find out about the process. */
struct collector_host {
    /* Returns the profile's module for a copy of the segment's entry. */
    uint32_t (*module)(void *context, const struct segment_module *module);
    /* Returns a text of the profile's, or NULL. */
    const char *(*thread_name)(void *context, int32_t tid);
    void *context;
};

struct collector;

/* `origin_ns` is the segment's clock at the profile's time 0. */
struct collector *collector_new(struct profile *profile, struct process *process,
                                struct segment *segment, uint64_t origin_ns,
                                struct collector_host host);
void collector_free(struct collector *collector);

/*
 * Accounts for the profile's latest epoch, and fills in the gauge's heap meter and paused time.
 * Returns false if the segment holds what no tracker writes; it should not be read again.
 */
bool collector_tick(struct collector *collector, struct gauge *gauge) MUST_CHECK;

/* Sets the process's budget, and has each thread that allocates look at it. */
void collector_steer(struct collector *collector, uint32_t budget_ppm);

/* Has each thread that allocates look at what the supervisor has written in the segment. */
void collector_poke(struct segment *segment);

/* Call after coarsening, which frees tracks that have nothing alive. */
void collector_forget_tracks(struct collector *collector);

/* A sampled block from malloc that was alive at the latest tick. */
struct live_sample {
    uint32_t slot;
    uint64_t birth_ns, size;
    struct holding holding;
};

typedef ARRAY(struct live_sample) live_sample_list;

/* Appends them all. Their tracks last until the profile is coarsened. */
void collector_list(struct collector *collector, live_sample_list *samples);

bool collector_still_has(const struct collector *collector, const struct live_sample *sample);

/* For one of the last list. If it has been freed since, or ever is, its track's loss is taken back.
 */
void collector_call_lost(struct collector *collector, const struct live_sample *sample,
                         bool certain);

/* The profile's frame for one of the segment's. */
uint32_t collector_frame(struct collector *collector, uint64_t frame);

/* From now on a frame of generated code has its address as its offset in this module. */
void collector_keep_addresses(struct collector *collector, uint32_t module);

/* The track of a stack slot that is held, or NULL. */
struct track *collector_track(struct collector *collector, uint32_t slot);
uint16_t collector_thread(struct collector *collector, int32_t tid);

/* A time on the segment's clock, as the profile's time. */
double collector_time_ms(const struct collector *collector, uint64_t time_ns);
