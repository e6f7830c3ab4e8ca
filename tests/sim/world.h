/*
 * A run on a virtual clock. The product's own sampler, live table, collector and coarsening do the
 * work; only the clock, the addresses and the stacks are made up.
 */
#pragma once

#include "sampler.h"
#include "supervisor/collect.h"

/* What a sample costs on real programs, with cold caches; and a slow path that takes none. */
enum { WORLD_SAMPLE_NS = 800, WORLD_REFUSAL_NS = 30 };

struct actor {
    struct world *world;
    struct process *process;
    struct collector *collector;
    struct segment *segment;
    struct live *live;
    struct sampler sampler;
    uint64_t random;
    uint64_t end_ms; /* the profile hears of it at the next tick */
    /* Bytes that the kernel charges it, beside a fixed base. With no arenas, RSS is not read. */
    double arena_bytes, raw_bytes, copied_bytes;
    bool loses;                  /* what it allocates now */
    ARRAY(uint64_t) lost_births; /* of the samples that a scan would find lost, in order */
    uint64_t scan_after_ms;
};

struct world {
    struct profile *profile;
    uint64_t now_ns, seed;
    uint32_t budget_ppm; /* 0 for what the supervisor gives an idle program */
    bool keeps_every_tick, coarsened;
    ARRAY(struct actor *) actors;
};

/* Stacks whose numbers are equal after division by this have one caller. */
enum { WORLD_STACKS_PER_CALLER = 100 };

struct world *world_new(uint64_t seed);
void world_free(struct world *world);

struct actor *world_spawn(struct world *world);
void world_end(struct actor *actor);

/* `block` numbers the block within its process. Both happen at world->now_ns. */
void actor_allocate(struct actor *actor, uint64_t block, uint32_t stack, uint64_t size);
void actor_free(struct actor *actor, uint64_t block);

/* As the supervisor's tick. `coarsened` then says whether epochs were renumbered. */
void world_tick(struct world *world);

/* Call after a tick. Enters a certain scan of the process, if the supervisor would make one now. */
void actor_scan_when_due(struct actor *actor);

/*
 * The supervisor's period, but for the stretch that coarsening would merge before `end_ms`, where
 * a quarter of a million ticks a month would only take time.
 */
uint64_t world_period_ms(uint64_t now_ms, uint64_t end_ms);

/* The number that actor_allocate was given. */
uint32_t world_stack_of(const struct profile *profile, const struct track *track);
