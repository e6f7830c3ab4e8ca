/*
 * Decides which allocations are sampled.
 *
 * A stratum is a hash of the call site, the stack depth and the size class. Each thread has a byte
 * countdown per stratum, drawn from an exponential distribution whose mean is the stratum's
 * interval. Busy strata back off and quiet ones, where slow leaks live, are sampled in full.
 *
 * The sampler has no clock and takes no lock. Callers serialise sampler_charge and
 * sampler_advance; the rest may run beside them.
 */
#pragma once

#include "base.h"
#include "heaptrend/segment.h"

struct sampler {
    float level[SEGMENT_STRATA]; /* log2 of the interval in bytes */
    /* The last site sampled in each stratum, so that its level can follow it to a new salt. */
    uint32_t site[SEGMENT_STRATA];
    uint8_t size_class[SEGMENT_STRATA];
    float least_level; /* falls to zero in the first half second */
    float claims; /* on the budget, of the strata whose level is above zero */
    uint32_t salt, generation;
    uint64_t start_ns, advanced_ns, salted_ns;
    double share_ns;     /* the budget for the time in which a level falls by one */
    double overdraft_ns; /* spent beyond the budget */
    uint64_t random;
};

/*
 * Only the stack pointer's offset within its page counts, since that is the same in every thread.
 * It tells apart the callers of a wrapper such as xmalloc.
 */
static inline uint32_t sampler_site(const void *return_address, const void *stack_pointer)
{
    return (uint32_t)(uintptr_t)return_address + ((uint32_t)(uintptr_t)stack_pointer << 20);
}

static inline uint64_t sampler_size_class(uint64_t charge)
{
    /*
     * A processor without LZCNT runs this as BSR, whose result is as good a class. A charge of 0
     * comes only from a size that wrapped around; BSR then leaves the register's 0, and LZCNT
     * gives 64, for which the table has room. BSR itself takes four cycles on AMD.
     */
    uint64_t size_class;
    __asm__("lzcnt %1, %0" : "=r"(size_class) : "0"(charge) : "cc");
    return size_class;
}

static inline uint64_t sampler_stratum(uint32_t salt, uint32_t site, uint64_t size_class)
{
    return (site * salt >> 24) + size_class;
}

/* The fast path. If it returns false it has changed nothing, and sampler_decide must follow. */
static inline bool sampler_pass(struct segment_lane *lane, uint32_t site, uint64_t size)
{
    uint64_t charge = size + load_relaxed(&lane->overhead), left;
    uint64_t *countdown =
        &lane->countdown[sampler_stratum(lane->salt, site, sampler_size_class(charge))];
    if (unlikely(__builtin_sub_overflow(*countdown, charge, &left)))
        return false;
    *countdown = left;
    return true;
}

void sampler_init(struct sampler *sampler, uint64_t now_ns, uint64_t seed);

/* Returns the probability with which this allocation was sampled, or 0 if it was not. */
double sampler_decide(const struct sampler *sampler, struct segment_lane *lane, uint64_t *random,
                      uint32_t site, uint64_t size);

/* Makes the site's stratum pay for a sample. */
void sampler_charge(struct sampler *sampler, uint32_t site, uint64_t size, uint64_t cost_ns);

/* Lets intervals fall and the salt change, as far as the time allows. */
void sampler_advance(struct sampler *sampler, uint64_t now_ns, uint32_t budget_ppm);

/* Ends each slow path: discards the lane's countdowns if the intervals have fallen since. */
void sampler_refresh(const struct sampler *sampler, struct segment_lane *lane);
