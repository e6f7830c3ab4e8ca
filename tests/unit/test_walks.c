/* Stacks that rise and fall at random and free their newest block first, with and without a leak.
 */
#include "findings/analysis.h"
#include "scenarios.h"
#include "unit.h"

enum { RUN_MS = 300000 };

static uint32_t findings_of(struct script *script)
{
    struct world *world = script_play(script, RUN_MS, RUN_MS, NULL, NULL);
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, world->profile, &(struct selection){.findings_only = true});
    uint32_t count = analysis.findings.count;
    world_free(world);
    free(script->events.items);
    return count;
}

/* In each of these runs, one of the walks happens to leave survivors evenly through the window. */
static void walks_that_rise_by_chance_are_no_findings(void **state)
{
    enum { STACKS = 2000 };
    static const uint64_t seeds[] = {500536, 500966, 501116, 501621, 501881};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        struct script script = {.random = hash_mix(seeds[i], STACKS)};
        script_add_innocents(&script, 0, STACKS);
        assert_int_equal(findings_of(&script), 0);
    }
}

static void leak_on_a_walking_stack_is_found(void **state)
{
    enum { RUNS = 100, HELD_BLOCKS = 60, LEAKED_BLOCKS = 400 };
    (void)state;
    const struct scenario *walk = innocents;
    while (!equals(walk->name, "random walk, LIFO"))
        walk++;
    unsigned found = 0;
    for (uint64_t seed = 1; seed <= RUNS; seed++) {
        struct script script = {.random = hash_mix(seed, RUNS), .size = 50000};
        script_leak(&script, LEAKED_BLOCKS, 0, 1);
        walk->write(&script, HELD_BLOCKS);
        found += findings_of(&script);
    }
    assert_in_range(found, RUNS * 9 / 10, RUNS);
}

RUN_TESTS(CASE(walks_that_rise_by_chance_are_no_findings), CASE(leak_on_a_walking_stack_is_found))
