/* The fast ways to a path and to a tick, against plain ones. */
#include "unit.h"

#include "causes/places.h"
#include "trend/timeline.h"

enum { FRAMES = 600, LONGEST_CYCLE = 8 };

static struct profile *make_up_code(unsigned seed)
{
    struct profile *profile = profile_new();
    profile_add_process(profile, (struct process){0});
    for (uint32_t number = 0; number < FRAMES; number++) {
        profile_frame(profile, 0, number);
        uint32_t inlined = number % 50 == 49 ? PROFILE_MAX_INLINED
                           : number % 7      ? 1
                                             : rand_r(&seed) % 6;
        LAST(profile->frames).first_symbol = profile->symbols.count;
        LAST(profile->frames).symbol_count = inlined;
        while (inlined--)
            PUSH(profile->symbols, (struct symbol){.line = 1 + inlined});
    }
    return profile;
}

static void fold_plainly(const struct places *places, const struct track *track, struct path *path)
{
    path->length = 0;
    for (uint32_t i = 0; i < track->depth; i++) {
        const struct route *route = &places->routes[track->frames[i]];
        for (uint32_t step = 0; step < route->count && path->length < PATH_MAX_PLACES; step++) {
            path->places[path->length++] = places->steps.items[route->first + step];
            const uint32_t *end = path->places + path->length;
            for (size_t cycle = 1; cycle <= LONGEST_CYCLE && 2 * cycle <= path->length; cycle++) {
                if (!memcmp(end - cycle, end - 2 * cycle, cycle * sizeof *end)) {
                    path->length -= (uint32_t)cycle;
                    break;
                }
            }
        }
    }
}

TEST(recursion_of_every_length_is_folded)
{
    AUTO_PROFILE struct profile *profile = make_up_code(1);
    struct places places;
    places_init(&places, profile);
    unsigned folded = 0;
    for (unsigned round = 0, seed = 2; round < 3000; round++) {
        uint32_t frames[PROFILE_MAX_DEPTH] = {0}, depth = rand_r(&seed) % (PROFILE_MAX_DEPTH + 1),
                 cycle = 1;
        for (uint32_t i = 0; i < depth; i++) {
            cycle = rand_r(&seed) % 16 ? cycle : 1U + rand_r(&seed) % (LONGEST_CYCLE + 2);
            frames[i] = i >= cycle && rand_r(&seed) % 8 < (int)round % 8
                            ? frames[i - cycle]
                            : (uint32_t)rand_r(&seed) % FRAMES;
        }
        const struct track *track =
            profile_track(profile, profile->processes.items[0], KIND_MALLOC, frames, depth);
        struct path fast, plain;
        places_path(&places, track, &fast);
        fold_plainly(&places, track, &plain);
        assert_int_equal(fast.length, plain.length);
        assert_memory_equal(fast.places, plain.places, plain.length * sizeof *plain.places);
        folded += plain.length < depth && plain.length < PATH_MAX_PLACES;
    }
    assert_true(folded > 500);
    places_release(&places);
}

TEST(a_moment_finds_the_last_tick_before_it)
{
    for (unsigned round = 0, seed = 3; round < 200; round++) {
        AUTO_PROFILE struct profile *profile = profile_new();
        struct process *process = profile_add_process(profile, (struct process){0});
        for (uint32_t epoch = 1; epoch <= round; epoch++) {
            uint64_t length_ms = UINT64_C(1) << rand_r(&seed) % (1 + round % 30),
                     end_ms = LAST(profile->ticks) + length_ms;
            PUSH(profile->ticks, end_ms);
            PUSH(process->gauges, (struct gauge){epoch, rand_r(&seed) % 5 ? 0 : (float)length_ms});
        }
        __attribute__((cleanup(timeline_release))) struct timeline timeline;
        timeline_init(&timeline, profile, process, 0);
        for (uint32_t probe = 0; probe < 3 * (timeline.last + 1); probe++) {
            uint32_t near = probe / 3, expected = 0;
            double ms = timeline.ms[near] + (probe % 3 - 1.) / 2;
            while (expected < timeline.last && timeline.ms[expected + 1] <= ms)
                expected++;
            assert_int_equal(timeline_tick(&timeline, ms), expected);
        }
    }
}

RUN_TESTS(CASE(recursion_of_every_length_is_folded), CASE(a_moment_finds_the_last_tick_before_it))
