/* Verdicts that hang on where a tick falls as a process ends. */
#include "findings/analysis.h"
#include "unit.h"
#include "world.h"

/* The last tick before the exit catches the buffer between realloc's free and its allocation. */
static void buffer_caught_in_realloc_still_grows(void **state)
{
    enum { TICKS = 100, STEPS = 10, STEP_NS = 10000000, STEP_BYTES = 2000 };
    (void)state;
    struct world *world = world_new(1);
    struct actor *actor = world_spawn(world);
    for (uint64_t step = 1; step <= (uint64_t)TICKS * STEPS; step++) {
        bool is_caught = step == (uint64_t)TICKS * STEPS;
        world->now_ns = step * STEP_NS;
        if (is_caught) {
            actor_free(actor, step - 1);
            world_tick(world);
        }
        actor_allocate(actor, step, 0, 100000 + step * STEP_BYTES);
        if (!is_caught)
            actor_free(actor, step - 1);
        if (!is_caught && step % STEPS == 0)
            world_tick(world);
    }
    world->now_ns += STEP_NS;
    actor_free(actor, (uint64_t)TICKS * STEPS);
    world_end(actor);
    world_tick(world);
    struct analysis analysis;
    analysis_run(&analysis, world->profile, &(struct selection){0});
    assert_int_equal(analysis.outcome, OUTCOME_GROWING);
    analysis_release(&analysis);
    world_free(world);
}

RUN_TESTS(CASE(buffer_caught_in_realloc_still_grows))
