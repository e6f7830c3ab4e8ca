/*
 * Decides which allocations are sampled.
 *
 * A stratum is a hash of the call site, the stack depth and the size class, and has an interval of
 * its own. Busy strata back off and quiet ones, where slow leaks live, are sampled in full. Each
 * thread has byte countdowns, picked by a cheaper hash of the same three, and draws each from an
 * exponential distribution whose mean goes by the interval of the stratum that last ran it out.
 *
 * The sampler has no clock and takes no lock. Callers serialise sampler_charge and
 * sampler_advance; the rest may run beside them.
 */
#pragma once

#include "base.h"
#include "heaptrend/segment.h"

enum {
    SAMPLER_STRATUM_BITS = 12,
    SAMPLER_STRATA = 1 << SAMPLER_STRATUM_BITS,
    /* Added to each size that is charged, so that empty blocks are sampled too. */
    SAMPLER_OVERHEAD = 16,
    /* In place of a countdown's number, for a request that has not been through sampler_pass. */
    SAMPLER_UNCHARGED = SEGMENT_COUNTDOWNS,
};

struct sampler {
    float level[SAMPLER_STRATA]; /* log2 of the interval in bytes */
    /* The last key sampled in each stratum, so that its level can follow it to a new salt. */
    uint32_t key[SAMPLER_STRATA];
    float least_level; /* above zero in the first half second, and while far over budget */
    float most_level;
    uint32_t busy; /* strata whose level is above zero */
    uint32_t salt, generation;
    uint64_t start_ns, advanced_ns, salted_ns;
    double share_ns;  /* the budget for the time in which a level falls by one */
    double overdraft; /* spent beyond the budget, in those shares */
    uint64_t random;
};

/* An allocation as its wrapper saw it. */
struct request {
    const void *return_address, *stack_pointer;
    uint64_t size;
    size_t countdown;   /* the one that it ran out, or SAMPLER_UNCHARGED */
    const void *called; /* the function to show as its stack's innermost frame, if any */
    /* For an interpreter, whose requests all have the same few callers: where its script is. */
    uintptr_t place;
    /* Up to this many requests before it, and evenly from none, were not offered at all. */
    uint32_t most_skipped;
};

static inline uint64_t sampler_size_class(uint64_t size)
{
    return machine_magnitude(size + SAMPLER_OVERHEAD);
}

/*
 * The fast path. `mix` is the sum of the size class,
 * the return address and the stack pointer, which tells apart the callers of a wrapper such as
 * xmalloc. If it returns false, sampler_decide must follow with *countdown.
 */
static inline bool sampler_pass(struct segment_lane *lane, size_t mix, uint64_t size,
                                size_t *countdown)
{
    *countdown = machine_hash_byte(mix, &lane->salt);
    return !machine_runs_out(&lane->countdown[*countdown], size + SAMPLER_OVERHEAD);
}

/* It pays for those that were skipped too, so an interval means the same with and without them. */
static inline uint64_t sampler_charge_of(const struct request *request)
{
    return (request->size + SAMPLER_OVERHEAD) * (request->most_skipped + 2) / 2;
}

/* As sampler_pass, for a request that is at hand. */
static inline bool sampler_pass_request(struct segment_lane *lane, struct request *request)
{
    uint64_t mix = sampler_size_class(request->size) + (uintptr_t)request->return_address +
                   (uintptr_t)request->stack_pointer + request->place;
    return sampler_pass(lane, mix, sampler_charge_of(request) - SAMPLER_OVERHEAD,
                        &request->countdown);
}

void sampler_init(struct sampler *sampler, uint64_t now_ns, uint64_t seed);

/* Returns the probability with which this allocation was sampled, or 0 if it was not. */
double sampler_decide(const struct sampler *sampler, struct segment_lane *lane, uint64_t *random,
                      const struct request *request);

/* Makes the request's stratum pay for a sample. */
void sampler_charge(struct sampler *sampler, const struct request *request, double chance,
                    uint64_t cost_ns);

/* Lets intervals fall and the salt change, as far as the time allows. */
void sampler_advance(struct sampler *sampler, uint64_t now_ns, uint32_t budget_ppm);

/* Ends each slow path: discards the lane's countdowns if the intervals have fallen since. */
void sampler_refresh(const struct sampler *sampler, struct segment_lane *lane, uint64_t *random);
