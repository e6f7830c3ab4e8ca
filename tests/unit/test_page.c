/* What the page is given, for simulated runs. tests/cli/page.bats tests what it does with that. */
#include <resolv.h>
#include <zlib.h>

#include "scenarios.h"
#include "unit.h"
#include "views/page/curves.h"
#include "views/page/data.h"
#include "views/page/page.h"

enum { COLUMN_BYTES = 1 << 20 };

static struct world *play(uint64_t seed, uint64_t run_ms, uint32_t innocent_count)
{
    struct script script = {.random = seed};
    write_headline_leak(&script, 1250);
    script_add_innocents(&script, 200, innocent_count);
    struct world *world = script_play(&script, run_ms, 0, NULL, NULL);
    free(script.events.items);
    return world;
}

static double column_sum(const json_t *column)
{
    AUTO_FREE unsigned char *packed = xcalloc(COLUMN_BYTES, 1);
    AUTO_FREE double *numbers = xcalloc(COLUMN_BYTES, 1);
    int packed_size = b64_pton(json_string_value(column), packed, COLUMN_BYTES);
    uLongf size = COLUMN_BYTES;
    assert_int_equal(uncompress((Bytef *)numbers, &size, packed, (uLong)packed_size), Z_OK);
    double sum = 0;
    for (size_t i = 0; i < size / sizeof *numbers; i++)
        sum += numbers[i];
    return sum;
}

TEST(cutting_stacks_short_keeps_every_total)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct world *world = play(seed, 20000, 150);
        struct analysis analysis;
        struct stack_set stacks;
        struct view_options options = {0};
        analysis_run(&analysis, world->profile, &(struct selection){0});
        stack_set_init(&stacks, &analysis, &options, (struct stack_options){0});
        AUTO_CALLTREE struct calltree tree;
        calltree_init(&tree, &stacks, false, NO_LABEL, RANK_LIVE);
        for (uint32_t most = stacks.all.count; most; most /= 3) {
            json_t *data =
                data_stacks(&(struct material){&analysis, &options, &stacks, &tree}, most);
            assert_int_equal(json_is_true(json_object_get(data, "shortened")),
                             most < stacks.all.count);
            for (size_t i = 0; i < RANK_COUNT; i++) {
                const json_t *weight = json_array_get(json_object_get(data, "weights"), i);
                assert_near(column_sum(json_object_get(weight, "after")), stacks.total.now[i], 0);
            }
            json_decref(data);
        }
        stack_set_release(&stacks);
        analysis_release(&analysis);
        world_free(world);
    }
}

/* The longer runs are coarsened, so their ticks are uneven. */
TEST(the_floor_is_the_leak_and_not_the_peaks)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        uint64_t run_ms = seed % 2 ? 20000 : 3600000;
        struct world *world = play(seed, run_ms, 0);
        struct analysis analysis;
        struct grid grid;
        struct curves curves;
        analysis_run(&analysis, world->profile,
                     &(struct selection){.from_ms = seed > 2 ? run_ms / 4 : 0});
        grid_init(&grid, &analysis);
        curves_of_run(&curves, &grid, NULL);
        double peak = 0;
        for (uint32_t point = 0; point < grid.count; point++) {
            double leaked = 5e6 * grid.ms[point] / (double)run_ms;
            assert_near(curves.at[CURVE_GROWN][point], leaked, 1e6);
            assert_near(curves.at[CURVE_FLOOR][point], leaked, 1e6);
            assert_true(curves.at[CURVE_FLOOR][point] <= curves.at[CURVE_PEAK][point]);
            peak = fmax(peak, curves.at[CURVE_PEAK][point]);
        }
        assert_near(peak, analysis.peak_bytes, analysis.peak_bytes / 1000);
        analysis_release(&analysis);
        world_free(world);
    }
}

TEST(a_plateau_is_floor_to_the_last_moment)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct script script = {.random = seed, .size = 4000};
        script_leak(&script, 500, 0, 0.01);
        struct world *world = script_play(&script, seed * 5000000, 0, NULL, NULL);
        struct analysis analysis;
        struct grid grid;
        struct curves curves;
        analysis_run(&analysis, world->profile, &(struct selection){0});
        grid_init(&grid, &analysis);
        curves_of_run(&curves, &grid, NULL);
        for (uint32_t point = grid.count / 2; point < grid.count; point++)
            assert_near(curves.at[CURVE_FLOOR][point], analysis.live_bytes,
                        analysis.live_bytes / 100);
        analysis_release(&analysis);
        world_free(world);
        free(script.events.items);
    }
}

TEST(any_window_and_options_make_whole_documents)
{
    struct world *world = play(1, 20000, 40), *other = play(2, 300, 5);
    struct analysis baseline;
    analysis_run(&baseline, other->profile, &(struct selection){0});
    for (unsigned choice = 0; choice < 32; choice++) {
        struct view_options options = {.ranking = choice % RANK_COUNT,
                                       .has_ranking = choice % 5,
                                       .limit = choice % 3,
                                       .inclusive = choice & 4,
                                       .is_difference = choice / 8 == 1,
                                       .baseline = choice / 8 == 2 ? &baseline : NULL};
        AUTO_ANALYSIS struct analysis analysis;
        analysis_run(&analysis, (choice == 31 ? other : world)->profile,
                     &(struct selection){.from_ms = choice * 7 % 31 * UINT64_C(700),
                                         .inclusive = options.inclusive});
        AUTO_FREE char *text = NULL;
        size_t size;
        FILE *out = open_memstream(&text, &size);
        page_write(out, &analysis, &options);
        svg_write(out, &analysis, &options);
        assert_int_equal(fclose(out), 0);
        assert_non_null(strstr(text, "</html>\n<?xml"));
        assert_null(strstr(text, "nan%"));
        assert_true(ends_with(text, "</svg>\n"));
    }
    analysis_release(&baseline);
    world_free(world);
    world_free(other);
}

RUN_TESTS(CASE(cutting_stacks_short_keeps_every_total),
          CASE(the_floor_is_the_leak_and_not_the_peaks),
          CASE(a_plateau_is_floor_to_the_last_moment),
          CASE(any_window_and_options_make_whole_documents))
