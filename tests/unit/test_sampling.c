/* The weights are unbiased: through the sampler, the live table's thinning and the collector. */
#include "unit.h"

#include "live.h"
#include "world.h"

#define MS UINT64_C(1000000)

static struct mass live_mass(const struct world *world, uint32_t first, uint32_t end)
{
    struct mass mass = {0};
    FOR_EACH(track, world->profile->tracks) {
        uint32_t stack = world_stack_of(world->profile, *track);
        FOR_EACH(cohort, (*track)->alive)
            mass_add(&mass, cohort->mass, stack >= first && stack < end);
    }
    return mass;
}

/* The mean of many trials' ratios must be 1 within four of its own standard errors. */
struct ratios {
    double count, sum, squares;
};

static void add_ratio(struct ratios *ratios, double ratio)
{
    ratios->count++;
    ratios->sum += ratio;
    ratios->squares += ratio * ratio;
}

static void assert_unbiased(const struct ratios *ratios, double most_error)
{
    double mean = ratios->sum / ratios->count;
    double error =
        sqrt(fmax(ratios->squares / ratios->count - mean * mean, 0) / (ratios->count - 1));
    /* Otherwise noise could excuse any bias. */
    assert_near(error, 0, most_error);
    assert_near(mean, 1, 4 * error + 1e-3);
}

/* Bursts, lulls and changes of budget move the intervals up and down by many powers of two. */
static void assert_size_unbiased(uint64_t size)
{
    struct ratios bytes = {0}, blocks = {0};
    for (uint64_t seed = 1; seed <= 48; seed++) {
        struct world *world = world_new(seed * 1000 + size);
        struct actor *actor = world_spawn(world);
        uint64_t next = 0, random = seed, live = 0;
        for (uint64_t tick = 1; tick <= 40; tick++) {
            uint64_t count = tick % 8 < 2 ? 8000 : 100;
            for (uint64_t i = 0; i < count; i++) {
                world->now_ns += 99 * MS / count;
                actor_allocate(actor, ++next, 0, size);
                if (random_next(&random) % 2)
                    actor_free(actor, next);
                else
                    live++;
            }
            world->now_ns = tick * 100 * MS;
            world->budget_ppm = tick % 14 < 7 ? 3000 : 300;
            world_tick(world);
        }
        struct mass mass = live_mass(world, 0, 1);
        /* Most blocks went unsampled, or the test would prove nothing. */
        assert_true(mass.samples < (double)live / 2);
        add_ratio(&bytes, mass.bytes / ((double)live * (double)(size ?: 1)));
        add_ratio(&blocks, mass.blocks / (double)live);
        world_free(world);
    }
    assert_unbiased(&bytes, 0.015);
    assert_unbiased(&blocks, 0.015);
}

TEST(weights_are_unbiased_from_0_bytes_to_1_gib)
{
    static const uint64_t sizes[] = {0, 1, 4, 24, 1000, 65536, 5000000, UINT64_C(1) << 30};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_size_unbiased(sizes[i]);
}

TEST(weights_are_unbiased_when_sites_and_sizes_share_countdowns)
{
    struct ratios small = {0}, large = {0};
    for (uint64_t seed = 1; seed <= 48; seed++) {
        struct world *world = world_new(seed);
        struct actor *actor = world_spawn(world);
        uint64_t next = 0, random = seed;
        double exact[2] = {0};
        for (uint64_t tick = 1; tick <= 30; tick++) {
            for (int i = 0; i < 4000; i++) {
                uint32_t stack = (uint32_t)(random_next(&random) % 600);
                uint64_t size = (uint64_t)exp2(random_unit(&random) * 6 + (stack < 300 ? 4 : 8));
                world->now_ns += 20000;
                actor_allocate(actor, ++next, stack, size);
                exact[stack >= 300] += (double)size;
            }
            world->now_ns = tick * 100 * MS;
            world_tick(world);
        }
        add_ratio(&small, live_mass(world, 0, 300).bytes / exact[0]);
        add_ratio(&large, live_mass(world, 300, 600).bytes / exact[1]);
        world_free(world);
    }
    assert_unbiased(&small, 0.03);
    assert_unbiased(&large, 0.015);
}

TEST(a_quiet_site_is_measured_closely_among_many_busy_ones)
{
    enum { BUSY = 100, TICKS = 90, QUIET_PER_TICK = 1 };
    struct ratios quiet = {0};
    for (uint64_t seed = 1; seed <= 32; seed++) {
        struct world *world = world_new(seed);
        struct actor *actor = world_spawn(world);
        uint64_t next = 0;
        for (uint64_t tick = 1; tick <= TICKS; tick++) {
            for (int i = 0; i < 4000; i++) {
                world->now_ns += 24000;
                actor_allocate(actor, ++next, 1 + (uint32_t)i % BUSY, 200);
                actor_free(actor, next);
                if (tick > 10 && i % (4000 / QUIET_PER_TICK) == 0)
                    actor_allocate(actor, ++next, 0, 200);
            }
            world->now_ns = tick * 100 * MS;
            world_tick(world);
        }
        add_ratio(&quiet, live_mass(world, 0, 1).bytes / ((TICKS - 10) * QUIET_PER_TICK * 200));
        world_free(world);
    }
    /* That is 8% in one run. With its countdowns as coarse as its intervals, the sampler has 18%.
     */
    assert_unbiased(&quiet, 0.014);
}

TEST(a_large_cache_thins_itself_without_bias_and_spares_a_small_leak)
{
    struct ratios cache = {0};
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct world *world = world_new(seed);
        struct actor *actor = world_spawn(world);
        world->budget_ppm = 1000000;
        uint64_t next = 0;
        for (uint64_t tick = 1; tick <= 50; tick++) {
            for (int i = 0; i < 3000 && tick > 10; i++)
                actor_allocate(actor, ++next, i % 300 == 0, i % 300 ? 5000 : 100);
            actor_allocate(actor, ++next, 2, 0);
            world->now_ns = tick * 100 * MS;
            world_tick(world);
        }
        assert_true(actor->live->count < SEGMENT_SAMPLES * 3 / 4);
        assert_int_equal(actor->segment->samples_lost, 0);
        assert_near(live_mass(world, 1, 2).samples, 400, 12);
        FOR_EACH(track, world->profile->tracks)
            assert_int_equal((*track)->dead.count, 0);
        add_ratio(&cache, live_mass(world, 0, 1).bytes / (40 * 2990 * 5000.));
        world_free(world);
    }
    assert_unbiased(&cache, 0.01);
}

TEST(sampling_keeps_to_its_budget_however_many_sites_are_busy)
{
    static const uint32_t site_counts[] = {1, 30, 3000};
    for (size_t i = 0; i < COUNT_OF(site_counts); i++) {
        struct world *world = world_new(i);
        struct actor *actor = world_spawn(world);
        world->budget_ppm = 2500;
        for (uint64_t tick = 1, next = 0; tick <= 200; tick++) {
            for (int j = 0; j < 5000; j++) {
                world->now_ns += 19000;
                next++;
                actor_allocate(actor, next, (uint32_t)(next % site_counts[i]), 200);
                actor_free(actor, next);
            }
            world->now_ns = tick * 100 * MS;
            world_tick(world);
        }
        double spent_ppm = (double)actor->segment->spent_ns / (double)world->now_ns * 1e6;
        assert_near(spent_ppm, 2500, 750);
        world_free(world);
    }
}

RUN_TESTS(CASE(weights_are_unbiased_from_0_bytes_to_1_gib),
          CASE(weights_are_unbiased_when_sites_and_sizes_share_countdowns),
          CASE(a_quiet_site_is_measured_closely_among_many_busy_ones),
          CASE(a_large_cache_thins_itself_without_bias_and_spares_a_small_leak),
          CASE(sampling_keeps_to_its_budget_however_many_sites_are_busy))
