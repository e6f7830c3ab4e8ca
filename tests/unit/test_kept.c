/* The results of scans: their sums, and that they last through a recording, a cut and coarsening.
 */
#include "unit.h"

#include <unistd.h>

#include "profile/kept.h"
#include "profile/retime.h"
#include "recording/read.h"
#include "recording/write.h"

static void tick(struct profile *profile)
{
    uint64_t now_ms = LAST(profile->ticks) + 100;
    PUSH(profile->ticks, now_ms);
    PUSH(profile->processes.items[0]->gauges, (struct gauge){profile_last_tick(profile)});
}

static struct profile *two_sites(void)
{
    struct profile *profile = profile_new();
    struct process *process = profile_add_process(profile, (struct process){.pid = 7});
    tick(profile);
    for (uint64_t i = 0; i < 2; i++) {
        uint32_t frame = profile_frame(profile, 0, i);
        struct track *track = profile_track(profile, process, KIND_MALLOC, &frame, 1);
        track_alive(track, 1, 0)->mass = (struct mass){1000, 1e6, 1, 1};
    }
    return profile;
}

static uint32_t global(struct profile *profile, const char *name)
{
    return profile_path(profile, &(struct holder_path){
                                     1, .steps = {{STEP_GLOBAL, 0, profile_text(profile, name)}}});
}

/* The first site has `lost` bytes lost and 100 in a cache. The second has 100 there and 300 in a
 * map.
 */
static void scan(struct profile *profile, double lost, bool certain)
{
    tick(profile);
    uint64_t now_ms = LAST(profile->ticks);
    PUSH(profile->processes.items[0]->scans, (struct scan){now_ms, now_ms - 100, true, certain});
    uint32_t cache = global(profile, "cache"), map = global(profile, "map");
    portion_list *first = &profile->tracks.items[0]->portions;
    portion_list *second = &profile->tracks.items[1]->portions;
    kept_add(first, (struct portion){now_ms, 100, lost, 1, 0, PORTION_LOST, certain});
    kept_add(first, (struct portion){now_ms, 100, 100, 1, cache, PORTION_HELD, certain});
    kept_add(second, (struct portion){now_ms, 100, 100, 1, cache, PORTION_HELD, certain});
    for (int i = 0; i < 3; i++)
        kept_add(second, (struct portion){now_ms, 100, 100, 1, map, PORTION_HELD, certain});
}

static struct kept sum(const struct profile *profile)
{
    return kept_of_tracks(profile, (const struct track *const *)profile->tracks.items,
                          profile->tracks.count, NULL);
}

static double lost_share(const struct profile *profile)
{
    AUTO_KEPT struct kept kept = sum(profile);
    return kept.lost;
}

static struct profile *reread(struct profile *profile)
{
    struct error error;
    AUTO_CLOSE int file = recording_in_memory(profile);
    lseek(file, 0, SEEK_SET);
    struct profile *read = recording_read(file, "it", &(bool){false}, &error);
    assert_non_null(read);
    return read;
}

TEST(samples_vote_for_holders_across_tracks)
{
    AUTO_PROFILE struct profile *written = two_sites();
    scan(written, 500, true);
    AUTO_PROFILE struct profile *profile = reread(written);
    AUTO_KEPT struct kept kept = sum(profile);
    assert_true(kept.certain);
    assert_near(kept.lost, 0.5, 1e-9);
    assert_near(kept.held, 0.5, 1e-9);
    assert_int_equal(kept.holders.count, 2);
    assert_string_equal(kept.holders.items[0].path->steps[0].name, "map");
    assert_int_equal(kept.holders.items[0].samples, 3);
    assert_near(kept.holders.items[1].share, 0.2, 1e-9);
}

TEST(a_recent_certain_scan_counts_before_a_later_one_that_is_not)
{
    AUTO_PROFILE struct profile *profile = two_sites();
    scan(profile, 500, true);
    scan(profile, 1500, false);
    assert_near(lost_share(profile), 0.5, 1e-9);
    for (int i = 0; i < 3; i++)
        scan(profile, 1500, false);
    AUTO_KEPT struct kept kept = sum(profile);
    assert_false(kept.certain);
    assert_near(kept.lost, 0.75, 1e-9);
    assert_int_equal(kept.holders.count, 0);
}

TEST(a_loss_is_taken_back_for_good_but_not_in_the_past)
{
    AUTO_PROFILE struct profile *written = two_sites();
    scan(written, 500, true);
    tick(written);
    kept_take_back(written, written->tracks.items[0], true);
    AUTO_PROFILE struct profile *past = reread(written);
    assert_near(lost_share(past), 0, 0);
    profile_cut(past, 2);
    assert_near(lost_share(past), 0.5, 1e-9);
    profile_cut(past, 1);
    assert_null(kept_scan_of(past->processes.items[0]));

    while (!profile_needs_coarsening(written))
        scan(written, 500, true);
    profile_coarsen(written);
    AUTO_PROFILE struct profile *profile = reread(written);
    AUTO_KEPT struct kept kept = sum(profile);
    assert_int_equal(profile->processes.items[0]->scans.count, 4);
    assert_true(kept.taken_back);
    assert_near(kept.lost, 0, 0);
    assert_near(kept.held, 0.5, 1e-9);
}

TEST(the_mistake_of_an_unpaused_scan_does_not_count_against_a_certain_one)
{
    AUTO_PROFILE struct profile *profile = two_sites();
    scan(profile, 500, false);
    kept_take_back(profile, profile->tracks.items[0], false);
    assert_near(lost_share(profile), 0, 0);
    scan(profile, 500, true);
    assert_near(lost_share(profile), 0.5, 1e-9);
}

RUN_TESTS(CASE(samples_vote_for_holders_across_tracks),
          CASE(a_recent_certain_scan_counts_before_a_later_one_that_is_not),
          CASE(a_loss_is_taken_back_for_good_but_not_in_the_past),
          CASE(the_mistake_of_an_unpaused_scan_does_not_count_against_a_certain_one))
