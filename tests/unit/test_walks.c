/* Leaks on stacks that also rise and fall at random, freeing their newest block first. */
#include "findings/analysis.h"
#include "scenarios.h"
#include "unit.h"

enum { RUNS = 100, RUN_MS = 300000 };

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

TEST(leak_on_a_walking_stack_is_found)
{
    enum { HELD_BLOCKS = 60, LEAKED_BLOCKS = 400 };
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

/*
 * As in a random walk, no survivor is born while a block is held that is freed later. So that
 * cannot be taken for a sign of innocence.
 */
TEST(jobs_that_each_keep_their_first_block_are_found)
{
    enum { JOB_BLOCKS = 20, BLOCK_BYTES = 2000 };
    unsigned found = 0;
    for (uint64_t seed = 1; seed <= RUNS; seed++) {
        struct script script = {.random = hash_mix(seed, RUNS)};
        for (double start = 0; start < 1;) {
            /* From a hundredth of the run to a twentieth. */
            double length = (double)(10 + random_next(&script.random) % 40) / 1000;
            for (int i = 0; i < JOB_BLOCKS; i++) {
                double inset = length / 2 * i / JOB_BLOCKS;
                PUSH(script.events, (struct event){start + inset, ++script.blocks, 0, BLOCK_BYTES});
                if (i)
                    PUSH(script.events,
                         (struct event){start + length - inset, script.blocks, 0, EVENT_FREE});
            }
            start += length;
        }
        found += findings_of(&script);
    }
    /* About 33 blocks leak, so this is the simulation's target for a leak of 30. */
    assert_in_range(found, RUNS * 65 / 100, RUNS);
}

RUN_TESTS(CASE(leak_on_a_walking_stack_is_found),
          CASE(jobs_that_each_keep_their_first_block_are_found))
