/* The tracker's tables, against simple models and against each other's threads. */
#include "unit.h"

#include <pthread.h>

#include "heaptrend/scan.h"
#include "live.h"
#include "regions.h"
#include "world.h"

static const struct call_stack stack = {.depth = 1, .hash = 1};

struct race {
    struct live *live;
    pthread_mutex_t lock;
    _Atomic uint64_t threads, lost;
};

/* Every address is in one of four buckets, so the chains are long and always changing. */
static void *insert_and_free(void *context)
{
    enum { HELD = 32 };
    struct race *race = context;
    uint64_t thread = ++race->threads, random = thread, held[HELD] = {0};
    for (uint64_t step = 1; step <= 100000 + HELD; step++) {
        uint64_t *address = &held[step <= 100000 ? random_next(&random) % HELD : step % HELD];
        uint32_t slot = live_may_hold(race->live, (void *)*address)
                            ? live_claim(race->live, live_find(race->live, (void *)*address))
                            : 0;
        race->lost += *address && !slot;
        if (slot)
            live_retire(race->live, slot);
        *address = step <= 100000 ? (step * 4 + thread) << 32 | (1 + step % 4) << 4 : 0;
        pthread_mutex_lock(&race->lock);
        if (slot && step % 3)
            live_tidy(race->live, slot);
        if (*address)
            live_insert(race->live, &(struct live_block){(void *)*address, 100, 1, step, 1}, &stack,
                        0);
        pthread_mutex_unlock(&race->lock);
    }
    return NULL;
}

TEST(no_free_is_lost_while_other_threads_reuse_the_nodes)
{
    struct world *world = world_new(1);
    struct actor *actor = world_spawn(world);
    struct race race = {actor->live, PTHREAD_MUTEX_INITIALIZER};
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, insert_and_free, &race);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(race.lost, 0);
    assert_int_equal(actor->segment->samples_lost, 0);
    assert_int_equal(actor->segment->level.live, 0);
    world_free(world);
}

TEST(under_two_percent_of_frees_pass_the_filter_of_a_full_table)
{
    struct world *world = world_new(1);
    struct actor *actor = world_spawn(world);
    uint64_t random = 1, passed = 0, base = UINT64_C(0x7f1234000000);
    for (uint64_t i = 1; i <= LIVE_TARGET; i++)
        live_insert(actor->live,
                    &(struct live_block){(void *)(base + random_next(&random) % (1 << 24) * 16), 16,
                                         1, i, 1},
                    &stack, 0);
    for (int i = 0; i < 1000000; i++)
        passed +=
            live_may_hold(actor->live, (void *)(base + random_next(&random) % (1 << 24) * 16));
    assert_in_range(passed, 1, 20000);
    world_free(world);
}

/* Every seventh object of some dense megabytes is sampled, and then every other sample is freed. */
TEST(the_filter_passes_each_sampled_object_and_few_of_their_neighbours)
{
    enum { OBJECTS = 7 * LIVE_TARGET, BYTES = 48 };
    struct world *world = world_new(1);
    struct live *live = world_spawn(world)->live;
    uint64_t base = UINT64_C(0x7f1234000000), keys = base | SCAN_ADDRESS_OF_RUNTIME, others = 0;
    for (uint64_t i = 0; i < OBJECTS; i += 7)
        live_insert(live, &(struct live_block){(void *)(keys + i * BYTES), BYTES, 1, i + 1, 1},
                    &stack, 0);
    for (uint64_t i = 0; i < OBJECTS; i += 14) {
        uint32_t slot = live_claim(live, live_find(live, (void *)(keys + i * BYTES)));
        assert_int_not_equal(slot, 0);
        live_retire(live, slot);
        live_tidy(live, slot);
    }
    for (uint64_t i = 0; i < OBJECTS; i++) {
        bool passes = live_may_hold_object(live, (void *)(base + i * BYTES));
        assert_true(passes || i % 14 != 7);
        others += passes && i % 14 != 7;
    }
    assert_in_range(others, 0, OBJECTS / 100);
    world_free(world);
}

enum { PAGES = 300 };

static void assert_covers(const struct segment *segment, const bool *mapped)
{
    int cover[PAGES] = {0};
    for (const struct segment_region *region = segment->regions;
         region < segment->regions + segment->regions_used; region++)
        for (uint64_t page = region->start; region->serial && page < region->end; page++)
            cover[page]++;
    for (int page = 0; page < PAGES; page++)
        assert_int_equal(cover[page], mapped[page]);
}

TEST(regions_cover_exactly_what_is_mapped)
{
    struct world *world = world_new(1);
    struct actor *actor = world_spawn(world);
    AUTO_FREE struct regions *regions = xcalloc(1, sizeof *regions);
    regions_init(regions, actor->segment, &actor->live->stacks, 1);
    bool mapped[PAGES] = {0};
    uint64_t random = 1;
    for (int step = 0; step < 20000; step++) {
        uint64_t start = 1 + random_next(&random) % (PAGES - 21),
                 end = start + 1 + random_next(&random) % 20;
        uint64_t action = random_next(&random) % 3;
        if (action == 0) {
            regions_cut(regions, start, end);
        } else if (action == 1 || !regions->count) {
            regions_add(regions, (struct region){.start = start, .end = end, .multiple = 1},
                        &stack);
        } else {
            struct region old =
                regions->slots[regions->order[random_next(&random) % regions->count]];
            old.start += random_next(&random) % 2 * (random_next(&random) % (old.end - old.start));
            /* The kernel resizes in place, or moves to a range that does not overlap. */
            if (start < old.end && old.start < end) {
                end = old.start + (end - start) < PAGES ? old.start + (end - start) : old.end;
                start = old.start;
            }
            regions_move(regions, old.start, old.end, start, end);
            memset(mapped + old.start, false, old.end - old.start);
        }
        memset(mapped + start, action != 0, end - start);
        assert_covers(actor->segment, mapped);
    }
    assert_int_equal(actor->live->stacks.entries[1].holders, regions->count);
    world_free(world);
}

TEST(a_full_region_table_keeps_each_stacks_total)
{
    struct world *world = world_new(1);
    struct actor *actor = world_spawn(world);
    AUTO_FREE struct regions *regions = xcalloc(1, sizeof *regions);
    regions_init(regions, actor->segment, &actor->live->stacks, 1);
    for (uint64_t i = 0; i < 30000; i++)
        regions_add(regions, (struct region){.start = 2 * i + 1, .end = 2 * i + 2, .multiple = 1},
                    &(struct call_stack){.depth = 1, .hash = i < 29000});
    double totals[3] = {0};
    for (size_t i = 0; i < SEGMENT_REGIONS; i++)
        totals[actor->segment->regions[i].stack] += actor->segment->regions[i].multiple;
    assert_near(totals[1], 29000, 0);
    assert_near(totals[2], 1000, 1);
    assert_int_equal(actor->segment->blind, 0);
    world_free(world);
}

TEST(a_region_is_dropped_only_if_none_can_be_merged_and_that_is_said)
{
    struct world *world = world_new(1);
    struct actor *actor = world_spawn(world);
    AUTO_FREE struct regions *regions = xcalloc(1, sizeof *regions);
    regions_init(regions, actor->segment, &actor->live->stacks, 1);
    for (uint64_t i = 0; i < SEGMENT_REGIONS + 2; i++) {
        assert_int_equal(actor->segment->blind, 0);
        regions_add(regions, (struct region){.start = 2 * i + 1, .end = 2 * i + 2, .multiple = 1},
                    &(struct call_stack){.depth = 1, .hash = i ?: 1});
    }
    assert_int_equal(actor->segment->blind, SEGMENT_BLIND_FULL);
    world_free(world);
}

RUN_TESTS(CASE(no_free_is_lost_while_other_threads_reuse_the_nodes),
          CASE(under_two_percent_of_frees_pass_the_filter_of_a_full_table),
          CASE(the_filter_passes_each_sampled_object_and_few_of_their_neighbours),
          CASE(regions_cover_exactly_what_is_mapped),
          CASE(a_full_region_table_keeps_each_stacks_total),
          CASE(a_region_is_dropped_only_if_none_can_be_merged_and_that_is_said))
