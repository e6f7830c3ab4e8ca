/* What is written is what is read, whole or in part, and the past reads as it stood. */
#include "held.h"
#include "unit.h"

#include <unistd.h>

#include "findings/analysis.h"
#include "profile/retime.h"
#include "recording/encode.h"
#include "recording/read.h"
#include "recording/write.h"
#include "scenarios.h"

enum { RUN_MS = 120000, MAX_TICKS = 512 };

struct tape {
    ARRAY(uint8_t) bytes;
    struct encoder *encoder;
    double live[MAX_TICKS]; /* at each tick, until the first coarsening */
    bool coarsened;
};

static bool append(void *context, const void *data, size_t size)
{
    struct tape *tape = context;
    for (size_t i = 0; i < size; i++)
        PUSH(tape->bytes, ((const uint8_t *)data)[i]);
    return true;
}

static void rewrite(struct tape *tape, struct profile *profile)
{
    tape->encoder = tape->encoder ?: encoder_new();
    tape->bytes.count = 0;
    assert_true(encoder_begin(tape->encoder, profile, append, tape));
}

static void record(void *context, struct world *world)
{
    struct tape *tape = context;
    if (!tape->encoder || world->coarsened)
        rewrite(tape, world->profile);
    else
        assert_true(encoder_continue(tape->encoder, world->profile, append, tape));
    tape->coarsened |= world->coarsened;
    if (!tape->coarsened)
        tape->live[profile_last_tick(world->profile)] = held_by_tracks(world->profile);
}

static void release(struct tape *tape)
{
    encoder_free(tape->encoder);
    free(tape->bytes.items);
}

/* A leak under bursts, among innocent stacks. */
static struct world *play(uint64_t seed, uint64_t run_ms, uint32_t innocents_count,
                          struct tape *tape)
{
    struct script script = {.random = seed};
    script_add_innocents(&script, 100, innocents_count);
    leaks[1].write(&script, 100);
    struct world *world = script_play(&script, run_ms, 0, tape ? record : NULL, tape);
    free(script.events.items);
    return world;
}

static struct profile *parse(const struct tape *tape)
{
    struct error error;
    bool whole = false;
    struct profile *profile =
        recording_parse(tape->bytes.items, tape->bytes.count, "tape", &whole, &error);
    assert_non_null(profile);
    assert_true(whole);
    return profile;
}

static void assert_same_findings(const struct profile *one, const struct profile *other,
                                 double tolerance)
{
    AUTO_ANALYSIS struct analysis a, b;
    analysis_run(&a, one, &(struct selection){0});
    analysis_run(&b, other, &(struct selection){0});
    assert_int_equal(a.outcome, b.outcome);
    assert_int_equal(a.findings.count, b.findings.count);
    for (uint32_t i = 0; i < a.findings.count; i++) {
        const struct site *x = &a.findings.items[i], *y = &b.findings.items[i];
        assert_string_equal(site_place(&a, x)->symbol.function, site_place(&b, y)->symbol.function);
        assert_int_equal(x->trend.verdict, y->trend.verdict);
        assert_near(x->trend.growth.rate, y->trend.growth.rate, x->trend.growth.rate * tolerance);
    }
}

TEST(a_recording_reads_back_as_the_profile_that_was_written)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct tape tape = {0}, direct = {0}, again = {0};
        struct world *world = play(seed, seed % 2 ? 20000 : 10 * RUN_MS, 60, &tape);
        assert_int_equal(tape.coarsened, seed % 2 == 0);
        AUTO_PROFILE struct profile *read = parse(&tape);
        assert_near(held_by_tracks(read), held_by_tracks(world->profile), 0);
        assert_same_findings(read, world->profile, 1e-3);
        rewrite(&direct, read);
        AUTO_PROFILE struct profile *reread = parse(&direct);
        rewrite(&again, reread);
        assert_int_equal(direct.bytes.count, again.bytes.count);
        assert_memory_equal(direct.bytes.items, again.bytes.items, direct.bytes.count);
        release(&tape), release(&direct), release(&again);
        world_free(world);
    }
}

static void save(void *recorder, struct world *world)
{
    struct error error;
    assert_true(recorder_save(recorder, world->profile, world->coarsened, &error));
}

TEST(compacting_makes_a_smaller_file_of_the_same_run)
{
    char path[] = "/tmp/heaptrend-test-XXXXXX";
    close(mkstemp(path));
    struct error error;
    struct recorder *recorder = recorder_open(path, &error);
    struct script script = {.random = 9};
    script_add_innocents(&script, 100, 60);
    leaks[1].write(&script, 100);
    struct world *world = script_play(&script, 20000, 0, save, recorder);
    size_t before, after;
    free(read_file(path, SIZE_MAX, &before));
    recorder_compact(recorder, world->profile);
    recorder_close(recorder);
    AUTO_FREE char *bytes = read_file(path, SIZE_MAX, &after);
    unlink(path);
    assert_true(after < before * 3 / 4);
    bool whole = false;
    AUTO_PROFILE struct profile *read = recording_parse(bytes, after, path, &whole, &error);
    assert_true(whole);
    assert_int_equal(read->ticks.count, world->profile->ticks.count);
    assert_near(held_by_tracks(read), held_by_tracks(world->profile), 0);
    assert_same_findings(read, world->profile, 1e-3);
    free(script.events.items);
    world_free(world);
}

TEST(a_sum_of_histories_is_what_its_tracks_held_at_each_tick)
{
    struct world *world = play(10, 20000, 60, NULL);
    const struct process *process = world->profile->processes.items[0];
    __attribute__((cleanup(timeline_release))) struct timeline timeline;
    timeline_init(&timeline, world->profile, process, 0);
    AUTO_HISTORY struct history history = history_new(&timeline);
    FOR_EACH_TRACK(track, process)
        history_add(&history, track, NULL);
    history_close(&history);
    assert_true(timeline.last > 128);
    for (uint32_t tick = 1; tick <= timeline.last; tick++) {
        double live = 0, high = 0;
        FOR_EACH_TRACK(track, process) {
            struct bytes_at own = track_bytes_at(&timeline, track, NULL, timeline.origin + tick);
            live += own.live;
            high += own.high;
        }
        assert_near(history.epochs[tick].live, live, 1);
        assert_near(history.epochs[tick].high, high, 1);
    }
    world_free(world);
}

static void assert_every_prefix_reads(const struct tape *tape, const double *live, size_t stride,
                                      uint32_t least_versions)
{
    uint32_t ticks = 0, versions = 0;
    for (size_t size = 0; size <= tape->bytes.count; size += stride) {
        /* A copy of just that size, so that reading past it is caught. */
        AUTO_FREE uint8_t *prefix = memcpy(xcalloc(size, 1), tape->bytes.items, size);
        struct error error = {""};
        bool whole = false;
        AUTO_PROFILE struct profile *profile =
            recording_parse(prefix, size, "tape", &whole, &error);
        assert_true(whole || *error.message);
        assert_true(profile ? profile->ticks.count >= ticks : ticks == 0);
        if (profile && profile->ticks.count > ticks) {
            ticks = profile->ticks.count;
            versions++;
            /* Thinning revises the past, but this run has none. */
            assert_near(held_by_tracks(profile), live[ticks - 1], 0);
        }
    }
    assert_true(versions >= least_versions);
}

TEST(a_recording_cut_at_any_byte_reads_as_the_run_up_to_there)
{
    struct tape tape = {0}, large = {0}, compacted = {0};
    struct world *world = play(5, 3000, 2, &tape);
    assert_every_prefix_reads(&tape, tape.live, 1, 29);
    world_free(world);
    world = play(6, 20000, 400, &large);
    rewrite(&compacted, world->profile);
    assert_every_prefix_reads(&compacted, large.live, 1009, 4);
    release(&tape), release(&large), release(&compacted);
    world_free(world);
}

TEST(a_changed_bit_never_changes_what_is_read)
{
    struct tape tape = {0};
    world_free(play(7, 2000, 2, &tape));
    for (size_t at = 0; at < tape.bytes.count; at++) {
        struct error error;
        bool whole;
        tape.bytes.items[at] ^= 1U << at % 8;
        AUTO_PROFILE struct profile *profile =
            recording_parse(tape.bytes.items, tape.bytes.count, "tape", &whole, &error);
        tape.bytes.items[at] ^= 1U << at % 8;
        if (profile)
            assert_near(held_by_tracks(profile), tape.live[profile_last_tick(profile)], 0);
    }
    release(&tape);
}

TEST(cutting_a_profile_gives_the_past_as_it_stood)
{
    struct tape tape = {0};
    struct world *world = play(8, 20000, 60, &tape);
    for (uint32_t tick = profile_last_tick(world->profile); tick > 7; tick -= 7) {
        profile_cut(world->profile, tick);
        assert_near(held_by_tracks(world->profile), tape.live[tick], 0);
    }
    release(&tape);
    world_free(world);
}

TEST(coarsening_changes_no_verdict)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct world *fine = play(seed, RUN_MS, 100, NULL), *coarse = play(seed, RUN_MS, 100, NULL);
        profile_coarsen(coarse->profile);
        assert_true(coarse->profile->ticks.count < fine->profile->ticks.count / 3);
        assert_near(held_by_tracks(coarse->profile), held_by_tracks(fine->profile), 0);
        assert_same_findings(fine->profile, coarse->profile, 0.1);
        world_free(fine);
        world_free(coarse);
    }
}

TEST(what_a_reader_would_refuse_is_not_written)
{
    struct tape tape = {0};
    struct world *world = play(1, 10000, 10, &tape);
    struct profile *profile = world->profile;
    uint32_t ticks = profile->ticks.count;
    PUSH(profile->ticks, LAST(profile->ticks) + 1);
    while (profile->marks.count <= 1000000)
        PUSH(profile->marks, (struct mark){LAST(profile->ticks), ""});
    assert_false(encoder_continue(tape.encoder, profile, append, &tape));
    assert_string_equal(encoder_excess(tape.encoder), "the limit is 1 million marks");
    AUTO_PROFILE struct profile *kept = parse(&tape);
    assert_int_equal(kept->ticks.count, ticks);

    profile->marks.count--;
    rewrite(&tape, profile);
    AUTO_PROFILE struct profile *caught_up = parse(&tape);
    assert_int_equal(caught_up->marks.count, 1000000);
    release(&tape);
    world_free(world);
}

RUN_TESTS(CASE(what_a_reader_would_refuse_is_not_written),
          CASE(a_recording_reads_back_as_the_profile_that_was_written),
          CASE(a_recording_cut_at_any_byte_reads_as_the_run_up_to_there),
          CASE(compacting_makes_a_smaller_file_of_the_same_run),
          CASE(a_sum_of_histories_is_what_its_tracks_held_at_each_tick),
          CASE(a_changed_bit_never_changes_what_is_read),
          CASE(cutting_a_profile_gives_the_past_as_it_stood), CASE(coarsening_changes_no_verdict))
