/*
 * Writes the recording of a made-up hour with any number of distinct stacks, ten of which leak
 * 60 kB a minute. One stack in fifty is busy throughout, and the rest are sampled a few times.
 *
 * usage: stacks RECORDING STACKS [SEED]     The seed changes the run, and not the program.
 */
#include <math.h>

#include "base.h"
#include "profile/profile.h"
#include "recording/write.h"

enum { TICKS = 240, TICK_MS = 15000, LEAKS = 10, CALLS_PER_FUNCTION = 4, LEAST_DEPTH = 12 };

static void add_code(struct profile *profile, uint32_t functions)
{
    uint32_t module = profile_module(profile, "/srv/app/server", (const uint8_t *)"build-id", 8);
    for (uint32_t call = 0; call < functions * CALLS_PER_FUNCTION; call++) {
        uint32_t function = call / CALLS_PER_FUNCTION;
        AUTO_FREE char *name =
            function ? xasprintf("app::Part%u::step_%u", function / 16, function) : xstrdup("main");
        AUTO_FREE char *file = xasprintf("/srv/app/src/part%u.cpp", function / 16);
        profile_frame(profile, module, 0x1000 + UINT64_C(64) * call);
        LAST(profile->frames).first_symbol = profile->symbols.count;
        LAST(profile->frames).symbol_count = 1;
        PUSH(profile->symbols, (struct symbol){profile_text(profile, name),
                                               profile_text(profile, file), 10 + call % 64 * 7});
    }
    profile->named_frames = profile->frames.count;
}

/* A walk down a fixed call graph, which has few branches near main. */
static struct track *add_stack(struct profile *profile, uint32_t functions, uint64_t *random)
{
    uint32_t frames[2 * LEAST_DEPTH], depth = LEAST_DEPTH + random_next(random) % LEAST_DEPTH,
                                      function = 0;
    for (uint32_t level = 0; level < depth; level++) {
        uint32_t call = function * CALLS_PER_FUNCTION +
                        (uint32_t)(random_next(random) % (level < 8 ? 2 : CALLS_PER_FUNCTION));
        frames[depth - 1 - level] = call;
        function = 1 + (uint32_t)(hash_mix(call, 1) % (functions - 1));
    }
    return profile_track(profile, profile->processes.items[0], KIND_MALLOC, frames, depth);
}

static void add_block(struct track *track, double *heap, uint32_t birth, uint32_t death,
                      double bytes)
{
    struct mass mass = {bytes, bytes * bytes, 1, 1};
    if (death > TICKS)
        mass_add(&track_alive(track, birth, 0)->mass, mass, 1);
    else
        PUSH(track->dead, (struct cohort){(uint16_t)birth, (uint16_t)death, 0, false,
                                          (float)((death - birth) * TICK_MS), mass});
    *track_level(track, birth, 0) =
        (struct level){.epoch = birth, .bytes = bytes, .blocks = 1, .samples = 1};
    LAST(track->levels).low = (float)track_live_bytes(track);
    LAST(track->levels).high = LAST(track->levels).low + (death > TICKS ? 0 : (float)bytes);
    for (uint32_t tick = birth; tick < death && tick <= TICKS; tick++)
        heap[tick] += bytes;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    uint32_t stacks = (uint32_t)strtoul(argv[2], NULL, 10), functions = 500 + stacks / 20;
    uint64_t shape = 1, random = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;
    AUTO_PROFILE struct profile *profile = profile_new();
    memcpy(profile->run_id, &random, sizeof random);
    struct process *process = profile_add_process(
        profile, (struct process){.pid = 4121, .name = "server", .program = "/srv/app/server"});
    add_code(profile, functions);
    double heap[TICKS + 1] = {0};
    while (profile->tracks.count < stacks) {
        struct track *track = add_stack(profile, functions, &shape);
        uint32_t number = profile->tracks.count, gap = number % 50 ? TICKS / 2 : 3;
        double bytes = (double)(64 << random_next(&shape) % 8);
        if (track->levels.count)
            continue;
        if (number % 4 == 1 && number > LEAKS)
            add_block(track, heap, 1, EPOCH_NEVER, bytes);
        for (uint32_t tick = 1; number <= LEAKS && tick <= TICKS; tick++)
            add_block(track, heap, tick, EPOCH_NEVER, 15000);
        for (uint32_t tick = 2 + random_next(&random) % gap; number > LEAKS && tick <= TICKS;
             tick += 1 + random_next(&random) % gap)
            add_block(track, heap, tick, tick + 1 + random_next(&random) % 2, bytes);
    }
    for (uint32_t tick = 1; tick <= TICKS; tick++) {
        struct reading used = {heap[tick], heap[tick], heap[tick]};
        PUSH(profile->ticks, (uint64_t)tick * TICK_MS);
        PUSH(process->gauges,
             (struct gauge){tick, .meters = {[METER_RESIDENT] = used, [METER_HEAP] = used}});
    }
    struct error error;
    if (recording_write(profile, argv[1], &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
