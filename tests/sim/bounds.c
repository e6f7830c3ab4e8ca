/*
 * Thirty days on the virtual clock, with 100,000 stacks and workers that come and go. Fails if the
 * recording or this process outgrows its bound, or if a leak that begins on day 28 is missed.
 *
 * usage: bounds RECORDING [STACKS]
 */
#include <math.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "findings/analysis.h"
#include "live.h"
#include "recording/write.h"
#include "world.h"

#define DAY_MS UINT64_C(86400000)
#define RUN_MS (30 * DAY_MS)
#define LEAK_STACK 9999999

enum {
    WORKERS = 3,
    WORKER_TICKS = 40,
    HELD = 200000,
    REPLACED_PER_TICK = 10000,
    LEAK_BYTES_PER_MINUTE = 100000
};

/* A cache of HELD blocks from every stack, each replaced at a random time. */
static void work(struct actor *actor, uint64_t count, uint64_t slots, uint32_t stacks,
                 uint64_t step_ns)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t block = 1 + random_next(&actor->random) % slots;
        uint32_t stack = (uint32_t)(block % stacks);
        actor->world->now_ns += step_ns;
        actor_free(actor, block);
        actor_allocate(actor, block, stack, 32U << stack % 8);
    }
}

static unsigned missed;

static void bound(const char *what, double value, double most)
{
    printf("%s %s: %.1f (at most %g)\n", value <= most ? "ok  " : "MISS", what, value, most);
    missed += !(value <= most);
}

static double judge(const struct profile *profile)
{
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, profile, &(struct selection){.findings_only = true});
    double error = INFINITY, others = 0;
    FOR_EACH(site, analysis.findings) {
        if (site->shares.count &&
            world_stack_of(profile, site->shares.items[0].track) == LEAK_STACK)
            error = 100 * fabs(site->trend.growth.rate / LEAK_BYTES_PER_MINUTE - 1);
        else
            others++;
    }
    bound("error in the late leak's rate, %", error, 25);
    return others;
}

int main(int argc, char **argv)
{
    struct error error;
    struct recorder *recorder = argc > 1 ? recorder_open(argv[1], &error) : NULL;
    if (!recorder)
        return 2;
    uint32_t stacks = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 10) : 100000;
    struct world *world = world_new(1);
    struct actor *daemon = world_spawn(world), *workers[WORKERS] = {0};
    uint64_t leaked = 0, ticks = 0, spawned = 0;
    double largest = 0;
    work(daemon, UINT64_C(8) * HELD, HELD, stacks, 50);
    for (uint64_t now_ms = 0; now_ms < RUN_MS; ticks++) {
        /* Enough ticks for several rounds of coarsening, and the real ten seconds at the end. */
        uint64_t period_ms = world_period_ms(now_ms, RUN_MS);
        period_ms = period_ms < DAY_MS / 48 ? period_ms : DAY_MS / 48;
        work(daemon, REPLACED_PER_TICK, HELD, stacks, period_ms * 400000 / REPLACED_PER_TICK);
        for (uint64_t i = 0; i < WORKERS; i++) {
            workers[i] = workers[i] ?: (spawned++, world_spawn(world));
            work(workers[i], 1000, 500, 500, period_ms * 100);
            if ((ticks + i * 13) % WORKER_TICKS == 0) {
                world_end(workers[i]);
                workers[i] = NULL;
            }
        }
        now_ms += period_ms;
        for (; now_ms > 28 * DAY_MS &&
               leaked < (now_ms - 28 * DAY_MS) * LEAK_BYTES_PER_MINUTE / 60000;
             leaked += 1000) {
            world->now_ns += 1000;
            actor_allocate(daemon, HELD + 1 + leaked / 1000, LEAK_STACK, 1000);
        }
        world->now_ns = now_ms * 1000000;
        world_tick(world);
        struct stat status;
        if (!recorder_save(recorder, world->profile, world->coarsened, &error) ||
            stat(argv[1], &status) != 0)
            return 2;
        largest = fmax(largest, (double)status.st_size);
    }
    printf("%llu ticks, %llu workers, %u tracks at the end, %llu samples lost\n",
           (unsigned long long)ticks, (unsigned long long)spawned, world->profile->tracks.count,
           (unsigned long long)daemon->segment->samples_lost);
    bound("other findings", judge(world->profile), 0);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    bound("largest recording, MB", largest / 1e6, 64);
    bound("peak RSS, with the segments and the trackers' own tables, MB",
          (double)usage.ru_maxrss * 1024 / 1e6, 200);
    bound("tracker's tables for a process, MB",
          (double)(sizeof(struct segment) - sizeof daemon->segment->lanes + sizeof(struct live)) /
              1e6,
          15);
    printf("bounds: %u passed, %u failed\n", 5 - missed, missed);
    recorder_close(recorder);
    world_free(world);
    return missed > 0;
}
