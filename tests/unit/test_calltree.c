/* The call tree against a plain count of its stacks, on seeded runs. */
#include "unit.h"

#include "profile/census.h"
#include "views/calltree.h"

enum { FUNCTIONS = 7, LINES = 2, TICKS = 4 };

/* So few functions that stacks recurse, repeat, and end inside one another. */
static struct profile *random_profile(unsigned seed, uint32_t first_line)
{
    struct profile *profile = profile_new();
    uint32_t module = profile_module(profile, "/srv/app", (const uint8_t *)"id", 2);
    for (uint32_t i = 0; i < FUNCTIONS * LINES; i++) {
        char name[] = {(char)('a' + i / LINES), '\0'};
        profile_frame(profile, module, 64 * i + first_line);
        LAST(profile->frames).first_symbol = i;
        LAST(profile->frames).symbol_count = 1;
        PUSH(profile->symbols, (struct symbol){profile_text(profile, name), NULL, first_line + i});
    }
    struct process *process = profile_add_process(
        profile, (struct process){.pid = 1, .name = "app", .program = "/srv/app"});
    struct census *census = census_new(profile, process, KIND_MALLOC);
    for (uint32_t tick = 1; tick <= TICKS; tick++) {
        PUSH(profile->ticks, UINT64_C(1000) * tick);
        for (int i = 0; i < 100; i++) {
            uint32_t frames[6], depth = (uint32_t)rand_r(&seed) % (COUNT_OF(frames) + 1);
            for (uint32_t at = 0; at < depth; at++)
                frames[at] = (uint32_t)rand_r(&seed) % (FUNCTIONS * LINES);
            census_count(census, frames, depth, (struct stock){1 + rand_r(&seed) % 9999, 1});
        }
        float bytes = (float)census_close(census);
        PUSH(process->gauges,
             (struct gauge){.epoch = tick, .meters[METER_HEAP] = {bytes, bytes, bytes}});
    }
    census_free(census);
    return profile;
}

static double live_bytes(const struct profile *profile)
{
    return LAST(profile->processes.items[0]->gauges).meters[METER_HEAP].last;
}

/* Whether a stack, read from the tree's root, begins with these labels. */
static bool passes(const struct calltree *tree, const struct stack *stack, const uint32_t *way,
                   uint32_t length, bool *ends)
{
    uint32_t labels[PATH_MAX_PLACES], first = 0, focus = tree->nodes.items[0].label;
    for (uint32_t at = 0; at < stack->depth; at++)
        labels[at] = stack_labels(tree->stacks, stack)[tree->inverted ? at : stack->depth - 1 - at];
    while (focus != NO_LABEL && first < stack->depth && labels[first] != focus)
        first++;
    first += focus != NO_LABEL;
    *ends = first + length == stack->depth;
    return first + length <= stack->depth && !memcmp(labels + first, way, length * sizeof *way);
}

static void check_tree(struct calltree *tree)
{
    for (uint32_t node = 0; node < tree->nodes.count; node++) {
        uint32_t way[PATH_MAX_PLACES], first = PATH_MAX_PLACES;
        for (uint32_t at = node; at; at = tree->nodes.items[at].parent)
            way[--first] = tree->nodes.items[at].label;
        struct weights total = {0}, own = {0};
        FOR_EACH(stack, tree->stacks->all) {
            bool ends, through = passes(tree, stack, way + first, PATH_MAX_PLACES - first, &ends);
            weights_add(&total, &stack->weights, through);
            weights_add(&own, &stack->weights, through && ends);
        }
        struct call_node opened = calltree_open(tree, node);
        assert_memory_equal(&opened.total, &total, sizeof total);
        for (uint32_t i = 0; i < opened.child_count; i++)
            weights_add(&own, &tree->nodes.items[opened.first_child + i].total, 1);
        assert_memory_equal(&own, &total, sizeof total);
        for (uint32_t i = 1; i < opened.child_count; i++) {
            const struct call_node *child = &tree->nodes.items[opened.first_child + i];
            assert_true(child[-1].total.now[RANK_LIVE] + child[-1].total.before[RANK_LIVE] >=
                        child->total.now[RANK_LIVE] + child->total.before[RANK_LIVE]);
        }
    }
}

TEST(every_node_weighs_what_passes_through_it)
{
    for (unsigned seed = 0; seed < 16; seed++) {
        AUTO_PROFILE struct profile *profile = random_profile(seed, 1),
                                    *other = random_profile(seed + 99, 50);
        AUTO_ANALYSIS struct analysis analysis, baseline;
        analysis_run(&analysis, profile, &(struct selection){0});
        analysis_run(&baseline, other, &(struct selection){0});
        AUTO_STACK_SET struct stack_set stacks;
        stack_set_init(&stacks, &analysis, &(struct view_options){.baseline = &baseline},
                       (struct stack_options){.by_line = seed & 1, .unmerged = seed & 2});
        assert_near(stacks.total.now[RANK_LIVE], live_bytes(profile), 0);
        assert_near(stacks.total.before[RANK_LIVE], live_bytes(other), 0);
        AUTO_CALLTREE struct calltree tree;
        calltree_init(&tree, &stacks, seed & 4,
                      seed & 8 ? stack_set_label_of(&stacks, 3) : NO_LABEL, RANK_LIVE);
        check_tree(&tree);
        assert_true(tree.nodes.count > 50);
    }
}

TEST(a_build_whose_lines_moved_matches_by_name)
{
    AUTO_PROFILE struct profile *profile = random_profile(1, 1), *moved = random_profile(1, 50);
    AUTO_ANALYSIS struct analysis analysis, baseline;
    analysis_run(&analysis, profile, &(struct selection){0});
    analysis_run(&baseline, moved, &(struct selection){0});
    AUTO_STACK_SET struct stack_set stacks;
    stack_set_init(&stacks, &analysis, &(struct view_options){.baseline = &baseline},
                   (struct stack_options){0});
    assert_int_equal(stacks.labels.count, FUNCTIONS + 1);
    FOR_EACH(stack, stacks.all)
        assert_memory_equal(stack->weights.now, stack->weights.before, sizeof stack->weights.now);
}

/* It is here for the sanitizers. tests/cli/exporting.bats reads what is written. */
TEST(every_view_writes_every_sort_of_report)
{
    for (unsigned seed = 0; seed < 8; seed++) {
        AUTO_PROFILE struct profile *profile = random_profile(seed, 1),
                                    *other = random_profile(seed + 9, 1);
        AUTO_ANALYSIS struct analysis analysis, baseline;
        analysis_run(&analysis, profile,
                     &(struct selection){.from_ms = seed & 1 ? 2000 : 0, .inclusive = seed & 2});
        analysis_run(&baseline, other, &(struct selection){.inclusive = seed & 2});
        for (const struct view *view = views; view->name; view++) {
            struct view_options options = {
                .lists_sites = true,
                .is_difference = seed == 1 || seed == 3,
                .inclusive = seed & 2,
                .limit = view->rows,
                .baseline = seed & 4 && !(view->traits & VIEW_ONE_RUN) ? &baseline : NULL};
            AUTO_FREE char *text = NULL;
            size_t size;
            FILE *out = memory_open(&text, &size);
            view->write(out, &analysis, &options);
            memory_close(out);
            assert_true(size > 100);
        }
    }
}

RUN_TESTS(CASE(every_node_weighs_what_passes_through_it),
          CASE(a_build_whose_lines_moved_matches_by_name),
          CASE(every_view_writes_every_sort_of_report))
