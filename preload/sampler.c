/*
 * Why the estimates are unbiased. A block whose charge is s meets a countdown drawn with mean R
 * with probability p = 1 - exp(-s / R), whatever was charged before, because the exponential
 * distribution has no memory. Rounding the countdown down changes nothing, as s is whole. Its
 * sample stands for 1 / p blocks. For the same reason a countdown may be thrown away at any moment
 * that does not depend on its value, so intervals and the salt are free to change.
 *
 * Why in two stages. A quiet site often shares a countdown with a busy one, and is then sampled as
 * thinly as that. So countdowns are drawn finer than their stratum wants, and a block that meets
 * one is kept with the probability that brings p down to its own stratum's. A refusal walks no
 * stack.
 *
 * A runtime may offer only one request in g, on average. That one is charged g times over, and its
 * probability is divided by g.
 *
 * How the budget is shared. Every level falls by one in each period, and each sample raises its
 * stratum's level by its cost over the stratum's share of one period's budget. A busy stratum thus
 * settles where it spends its share, whatever its traffic. A stratum at level 0 takes no share, so
 * what it leaves goes to the others. The levels below a block's own size are a token bucket: a
 * burst fills it before any block is missed.
 *
 * With thousands of busy strata, equal shares would leave those that move the most bytes with
 * samples of many megabytes. So no level exceeds that of one plain sampler for the whole process,
 * which is steered in the same way to spend part of the budget.
 */
#include "sampler.h"

#include <string.h>

#define LN2 0.6931471805599453
#define TOP_LEVEL 44.0F
#define MAX_RISE 2.0F
/* Of the budget. They overlap, since a stratum's samples count towards both. */
#define PLAIN_SHARE 0.4
#define STRATA_SHARE 0.8

enum {
    RUNGS_PER_LEVEL = 4,
    /* A countdown runs out this many times for each sample, and each time costs this much. */
    FINER = 8,
    FINER_RUNGS = 3 * RUNGS_PER_LEVEL,
    DECISION_NS = 30,
    DEFAULT_BUDGET_PPM = 1000,
    /* Start-up allocates from many cold sites, and a short command never gets a verdict. */
    START_LEVEL = 16,
    START_HALVING_NS = 32000000,
    PERIODS_PER_SALT = 8,
    /* Each period's budget that is overspent beyond this many doubles the least interval. */
    OVERDRAFT_PERIODS = 16,
};

/* Within 2e-9 for x in (0, 1]. */
static double natural_log(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int64_t exponent = (int64_t)(bits - UINT64_C(0x3fe6a09e667f3bcd)) >> 52;
    bits -= (uint64_t)exponent << 52;
    memcpy(&x, &bits, sizeof x);
    /* Now x is within a factor of sqrt(2) of 1, and ln x = 2 artanh z. */
    double z = (x - 1) / (x + 1), z2 = z * z;
    double series = 1 + z2 * (1. / 3 + z2 * (1. / 5 + z2 * (1. / 7 + z2 / 9)));
    return (double)exponent * LN2 + 2 * z * series;
}

/* 1 - exp(-x), without the cancellation that the formula suffers for small x. */
static double hit_chance(double x)
{
    if (x > 24)
        return 1;
    int halvings = 0;
    for (; x > 1. / 32; halvings++)
        x /= 2;
    double chance = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))));
    while (halvings--)
        chance *= 2 - chance;
    return chance;
}

static double rung_interval(unsigned rung)
{
    static const double steps[RUNGS_PER_LEVEL] = {1, 1.189207115, 1.414213562, 1.681792831};
    return steps[rung % RUNGS_PER_LEVEL] * (double)(UINT64_C(1) << rung / RUNGS_PER_LEVEL);
}

static double period_ns(uint64_t age_ns)
{
    double period = (double)age_ns / 128;
    return period < 60e6 ? 60e6 : period > 10e9 ? 10e9 : period;
}

/* Only the stack pointer's offset within its page counts, since that is the same in every thread.
 */
static uint32_t key_of(const struct request *request)
{
    uint64_t depth = (uintptr_t)request->stack_pointer % PAGE_BYTES;
    return (uint32_t)hash_mix((uintptr_t)request->return_address + request->place,
                              depth << 52 | sampler_size_class(request->size) << 46);
}

static uint32_t stratum_of(const struct sampler *sampler, uint32_t key)
{
    return key * sampler->salt >> (32 - SAMPLER_STRATUM_BITS);
}

static int64_t draw(unsigned rung, uint64_t *random)
{
    return (int64_t)(-natural_log(random_unit(random)) * rung_interval(rung));
}

void sampler_init(struct sampler *sampler, uint64_t now_ns, uint64_t seed)
{
    *sampler = (struct sampler){
        .least_level = START_LEVEL,
        .generation = 1,
        .start_ns = now_ns,
        .advanced_ns = now_ns,
        .salted_ns = now_ns,
        .share_ns = period_ns(0) * DEFAULT_BUDGET_PPM / 1e6,
        .random = seed,
    };
    sampler->salt = (uint32_t)random_next(&sampler->random) | 1;
}

double sampler_decide(const struct sampler *sampler, struct segment_lane *lane, uint64_t *random,
                      const struct request *request)
{
    uint32_t key = key_of(request);
    bool charged = request->countdown != SAMPLER_UNCHARGED && lane->generation;
    size_t number = charged ? request->countdown : key * lane->salt >> 24;
    if (!lane->generation)
        sampler_refresh(sampler, lane, random);
    /* No such block exists, and its size would overflow the sums. */
    if (request->size >> 56) {
        lane->countdown[number] = SEGMENT_UNDRAWN;
        return 0;
    }
    int64_t charge = (int64_t)sampler_charge_of(request);
    int64_t left = (int64_t)((uint64_t)lane->countdown[number] + (charged ? (uint64_t)charge : 0));

    float level = sampler->level[stratum_of(sampler, key)];
    unsigned rung =
        (unsigned)((level > sampler->least_level ? level : sampler->least_level) * RUNGS_PER_LEVEL);
    unsigned finer = rung > FINER_RUNGS ? rung - FINER_RUNGS : 0;
    unsigned drawn_rung = left < 0 ? finer : lane->rung[number];
    if (left < 0)
        left = draw(finer, random);
    bool hit = left < charge;
    lane->rung[number] = (uint8_t)(hit ? finer : drawn_rung);
    lane->countdown[number] = hit ? draw(finer, random) : left - charge;
    if (!hit)
        return 0;
    double met = hit_chance((double)charge / rung_interval(drawn_rung));
    double wanted = hit_chance((double)charge / rung_interval(rung));
    double chance = met <= wanted ? met : random_unit(random) * met <= wanted ? wanted : 0;
    return chance / (1 + request->most_skipped / 2.);
}

/* No step is so large that one sample could starve a stratum, however small the budget. */
static float raised(float level, double rise)
{
    level += rise < MAX_RISE ? (float)rise : MAX_RISE;
    return level < TOP_LEVEL ? level : TOP_LEVEL;
}

void sampler_charge(struct sampler *sampler, const struct request *request, double chance,
                    uint64_t cost_ns)
{
    uint32_t key = key_of(request), stratum = stratum_of(sampler, key);
    double offered = chance * (1 + request->most_skipped / 2.);
    double refused = offered > 1. / FINER ? 1 / offered - 1 : FINER - 1;
    double cost = ((double)cost_ns + refused * DECISION_NS) / sampler->share_ns;
    sampler->overdraft += cost;

    /* This sample stands for 1 / chance blocks, of which one plain sampler would take so many. */
    double interval = rung_interval((unsigned)(sampler->most_level * RUNGS_PER_LEVEL));
    double taken = hit_chance((double)(request->size + SAMPLER_OVERHEAD) / interval) / chance;
    sampler->most_level = raised(sampler->most_level, taken * cost / PLAIN_SHARE);

    sampler->busy += sampler->level[stratum] == 0;
    float level = raised(sampler->level[stratum], cost * sampler->busy / STRATA_SHARE);
    sampler->level[stratum] = level < sampler->most_level ? level : sampler->most_level;
    sampler->key[stratum] = key;
}

/* A quiet site that shares a stratum with a busy one is starved, so no two share for long. */
static void change_salt(struct sampler *sampler)
{
    /* Too large for a fiber's stack. */
    static float levels[SAMPLER_STRATA];
    static uint32_t keys[SAMPLER_STRATA];
    memcpy(levels, sampler->level, sizeof levels);
    memcpy(keys, sampler->key, sizeof keys);
    memset(sampler->level, 0, sizeof sampler->level);
    sampler->salt = (uint32_t)random_next(&sampler->random) | 1;
    for (size_t i = 0; i < SAMPLER_STRATA; i++) {
        uint32_t stratum = stratum_of(sampler, keys[i]);
        if (levels[i] > sampler->level[stratum]) {
            sampler->level[stratum] = levels[i];
            sampler->key[stratum] = keys[i];
        }
    }
}

void sampler_advance(struct sampler *sampler, uint64_t now_ns, uint32_t budget_ppm)
{
    if (now_ns <= sampler->advanced_ns)
        return;
    uint64_t age_ns = now_ns - sampler->start_ns;
    double period = period_ns(age_ns), periods = (double)(now_ns - sampler->advanced_ns) / period;
    if (periods < 0.5)
        return;
    sampler->advanced_ns = now_ns;
    sampler->share_ns = period * (budget_ppm ? budget_ppm : DEFAULT_BUDGET_PPM) / 1e6;
    sampler->overdraft = sampler->overdraft > periods ? sampler->overdraft - periods : 0;
    sampler->most_level = sampler->most_level > periods ? sampler->most_level - (float)periods : 0;
    float starting = START_LEVEL - (float)age_ns / START_HALVING_NS;
    float overdrawn = (float)sampler->overdraft - OVERDRAFT_PERIODS;
    sampler->least_level = overdrawn < sampler->most_level ? overdrawn : sampler->most_level;
    if (sampler->least_level < starting)
        sampler->least_level = starting;

    if ((double)(now_ns - sampler->salted_ns) >= PERIODS_PER_SALT * period) {
        sampler->salted_ns = now_ns;
        change_salt(sampler);
    }
    sampler->busy = 0;
    for (size_t i = 0; i < SAMPLER_STRATA; i++) {
        float level = sampler->level[i] - (float)periods;
        sampler->level[i] = level > 0 ? level : 0;
        sampler->busy += level > 0;
    }
    sampler->generation = sampler->generation + 1 ?: 1;
}

void sampler_refresh(const struct sampler *sampler, struct segment_lane *lane, uint64_t *random)
{
    if (lane->generation == sampler->generation)
        return;
    lane->generation = sampler->generation;
    lane->salt = (uint32_t)random_next(random) | 1;
    for (size_t i = 0; i < SEGMENT_COUNTDOWNS; i++)
        lane->countdown[i] = SEGMENT_UNDRAWN;
}
