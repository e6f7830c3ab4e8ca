/* Counts without ages: what is entered comes back, and the floor rule tells a leak from noise. */
#include "unit.h"

#include <unistd.h>

#include "base.h"
#include "findings/analysis.h"
#include "profile/census.h"
#include "recording/read.h"
#include "recording/write.h"

enum { STACKS = 4, DUMP_MS = 10000 };

typedef double shape(uint32_t stack, uint32_t dump, double before, uint64_t *random);

/* `spacing` is the ticks to each count. */
static struct profile *count_dumps(shape *bytes_of, uint32_t dumps, uint32_t spacing, uint64_t seed,
                                   double last[STACKS])
{
    struct profile *profile = profile_new();
    profile->source = profile_text(profile, "massif");
    struct process *process = profile_add_process(profile, (struct process){.name = "server"});
    struct census *census = census_new(profile, process, KIND_MALLOC);
    uint32_t module = profile_module(profile, "/srv/server", NULL, 0);
    memset(last, 0, STACKS * sizeof *last);
    for (uint32_t tick = 1; tick <= dumps * spacing; tick++) {
        PUSH(profile->ticks, (uint64_t)tick * DUMP_MS / spacing);
        PUSH(process->gauges, (struct gauge){.epoch = tick, .uncounted = tick % spacing});
        if (tick % spacing)
            continue;
        for (uint32_t stack = 0; stack < STACKS; stack++) {
            uint32_t frame = profile_frame(profile, module, stack);
            last[stack] = round(fmax(bytes_of(stack, tick / spacing, last[stack], &seed), 0));
            census_count(census, &frame, 1, (struct stock){.bytes = last[stack]});
        }
        census_close(census);
    }
    census_free(census);
    return profile;
}

static double wandering(uint32_t stack, uint32_t dump, double before, uint64_t *random)
{
    (void)stack;
    return dump == 1 ? 5e6 : before + 1e6 * (random_unit(random) - 0.5);
}

/* Stack 0 leaks 600 kB a minute, beneath peaks that a third of the dumps meet. */
static double leak_under_peaks(uint32_t stack, uint32_t dump, double before, uint64_t *random)
{
    (void)before;
    return (stack ? 0 : 1e5 * dump) +
           (random_unit(random) < 1. / 3 ? 60e6 * random_unit(random) : 0);
}

static double plain_leak(uint32_t stack, uint32_t dump, double before, uint64_t *random)
{
    (void)before, (void)random;
    return stack ? 1e6 : 1e5 * dump;
}

/* The rate of the only finding, if that is stack 0's; otherwise 0, or -1 for a wrong finding. */
static double found_rate(shape *bytes_of, uint32_t dumps, uint32_t spacing, uint64_t seed)
{
    double last[STACKS];
    AUTO_PROFILE struct profile *profile = count_dumps(bytes_of, dumps, spacing, seed, last);
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, profile, &(struct selection){0});
    if (!analysis.findings.count)
        return 0;
    const struct site *site = analysis.findings.items;
    assert_int_equal(site->trend.verdict, VERDICT_GROWING);
    return analysis.findings.count == 1 && !site_place(&analysis, site)->offset
               ? site->trend.growth.rate
               : -1;
}

TEST(a_recording_gives_back_the_last_count)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        double last[STACKS];
        AUTO_PROFILE struct profile *profile = count_dumps(wandering, 50, 1, seed, last);
        profile->timebase = (struct timebase){profile_text(profile, "instruction"), 1e4};
        AUTO_CLOSE int file = recording_in_memory(profile);
        lseek(file, 0, SEEK_SET);
        bool whole;
        struct error error;
        AUTO_PROFILE struct profile *copy = recording_read(file, "copy", &whole, &error);
        assert_string_equal(copy->source, "massif");
        assert_string_equal(copy->timebase.unit, "instruction");
        assert_near(copy->timebase.units_per_ms, 1e4, 1e-6);
        for (uint32_t stack = 0; stack < STACKS; stack++) {
            assert_true(copy->tracks.items[stack]->ageless);
            assert_near(track_live_bytes(copy->tracks.items[stack]), last[stack], 1);
        }
    }
}

TEST(eight_dumps_give_a_verdict_and_fewer_do_not)
{
    assert_near(found_rate(plain_leak, LEAST_DUMPS, 1, 1), 6e5, 1);
    assert_near(found_rate(plain_leak, LEAST_DUMPS - 1, 1, 1), 0, 0);
}

TEST(ticks_between_the_counts_change_nothing)
{
    assert_near(found_rate(plain_leak, 9, 20, 1), 6e5, 1);
}

TEST(a_leak_is_found_beneath_peaks_on_its_own_stack)
{
    unsigned found = 0;
    for (uint64_t seed = 1; seed <= 100; seed++)
        found += fabs(found_rate(leak_under_peaks, 60, 1, seed) / 6e5 - 1) < 0.1;
    assert_in_range(found, 95, 100);
}

/* At most one stack in two hundred, however few the dumps. */
TEST(random_walks_seldom_alarm)
{
    static const uint32_t lengths[] = {8, 12, 20, 60};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        unsigned alarms = 0;
        for (uint64_t seed = 1; seed <= 500; seed++)
            alarms += found_rate(wandering, lengths[i], 1, seed) != 0;
        assert_in_range(alarms, 0, 500 * STACKS / 200);
    }
}

RUN_TESTS(CASE(a_recording_gives_back_the_last_count),
          CASE(eight_dumps_give_a_verdict_and_fewer_do_not),
          CASE(ticks_between_the_counts_change_nothing),
          CASE(a_leak_is_found_beneath_peaks_on_its_own_stack), CASE(random_walks_seldom_alarm))
