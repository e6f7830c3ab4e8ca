#include "scenarios.h"

#include <math.h>

#define NEVER 2.0
#define BLOCK_BYTES 50e3

static double between(struct script *script, double low, double high)
{
    return low + (high - low) * random_unit(&script->random);
}

static double exponential(struct script *script, double mean)
{
    return -mean * log(random_unit(&script->random));
}

static double normal(struct script *script)
{
    return sqrt(2 * exponential(script, 1)) * cos(between(script, 0, 2 * M_PI));
}

static uint32_t allocate(struct script *script, double time, double blocks)
{
    /* Scaled so that the mean size is the same either way. */
    double factor = script->mixed ? exp2(between(script, -2, 2)) * 4 * M_LN2 / 3.75 : 1;
    PUSH(script->events, (struct event){time, ++script->blocks, script->stack,
                                        (uint64_t)(script->size * blocks * factor), script->loses});
    return script->blocks;
}

static void release(struct script *script, uint32_t block, double time)
{
    if (time < 1)
        PUSH(script->events, (struct event){time, block, 0, EVENT_FREE});
}

static void live(struct script *script, double birth, double death)
{
    if (birth >= 0 && birth < 1)
        release(script, allocate(script, birth, 1), death);
}

/* A Poisson process of `rate` events a run. */
#define ARRIVALS(time, rate, from, until)                                                          \
    for (double time = (from) + exponential(script, 1 / (rate)); time < (until);                   \
         time += exponential(script, 1 / (rate)))

void script_leak(struct script *script, double count, double from, double until)
{
    ARRIVALS(time, count / (until - from), from, until)
        live(script, time, NEVER);
}

void script_churn(struct script *script, double count, double lifetime)
{
    ARRIVALS(time, count, 0, 1)
        live(script, time, time + exponential(script, lifetime));
}

static void peak(struct script *script, double count, double from, double length)
{
    ARRIVALS(time, count / (length * 0.3), from, from + length * 0.3)
        live(script, time, from + length);
}

static void bursts(struct script *script, double count, double growth)
{
    double period = 1 / between(script, 10, 40), duty = between(script, 0.3, 0.7);
    for (double at = between(script, 0, period); at < 1;) {
        peak(script, count * (1 - growth + growth * at), at,
             period * duty * between(script, 0.8, 1.2));
        at += period * between(script, 0.85, 1.15);
    }
}

static double steady(struct script *script, double count)
{
    script_leak(script, count, 0, 1);
    return count * script->size;
}

static double under_12x(struct script *script, double count)
{
    bursts(script, 12 * count, 0);
    return steady(script, count);
}

static double under_100x(struct script *script, double count)
{
    bursts(script, 100 * count, 0);
    return steady(script, count);
}

static double under_overlaps(struct script *script, double count)
{
    double length = between(script, 0.02, 0.06);
    ARRIVALS(time, 4 / length, 0, 1)
        peak(script, 3 * count, time, length);
    return steady(script, count);
}

static double staircase(struct script *script, double count)
{
    double steps = floor(between(script, 5, 16)), phase = between(script, 0, 1);
    for (int step = 0; step < steps; step++)
        script_leak(script, count / steps, (step + phase) / steps, (step + phase) / steps + 1e-4);
    return count * script->size;
}

/* Fills `count` blocks' worth by `until`, at an even pace. */
static void vector(struct script *script, double count, double until)
{
    bool mixed = script->mixed;
    script->mixed = false;
    double room = exp2(between(script, -4, -3));
    uint32_t block = allocate(script, 0, room);
    while (room < count) {
        double time = room / count * until;
        uint32_t larger = allocate(script, time, room *= 2);
        release(script, block, time + 1e-7);
        block = larger;
    }
    script->mixed = mixed;
}

static double doubling(struct script *script, double count)
{
    vector(script, count, 1);
    return count * script->size;
}

static double late_onset(struct script *script, double count)
{
    double onset = between(script, 0.3, 0.6);
    script_leak(script, count, onset, 1);
    return count * script->size / (1 - onset);
}

static double diurnal(struct script *script, double count)
{
    double period = between(script, 0.5, 2), phase = between(script, 0, 2 * M_PI);
    double mean = 1 + 0.8 * period / (2 * M_PI) * (cos(phase) - cos(phase + 2 * M_PI / period));
    ARRIVALS(time, 1.8 * count / mean, 0, 1)
        if (between(script, 0, 1.8) < 1 + 0.8 * sin(phase + 2 * M_PI * time / period))
            live(script, time, NEVER);
    return count * script->size;
}

static double scattered(struct script *script, double count)
{
    for (script->stack = 0; script->stack < WORLD_STACKS_PER_CALLER / 2; script->stack++)
        steady(script, count / (WORLD_STACKS_PER_CALLER / 2.));
    return count * script->size;
}

static double replaced(struct script *script, double count)
{
    ARRIVALS(start, count, 0, 1)
        for (int turn = 0; start + turn * 0.03 < 1; turn++)
            live(script, start + turn * 0.03, start + (turn + 1) * 0.03);
    return count * script->size;
}

static double pareto(struct script *script, double count)
{
    double alpha = between(script, 1.1, 2), least = 0.004;
    ARRIVALS(time, count * (alpha - 1) / (alpha * least), 0, 1)
        live(script, time, time + least * pow(random_unit(&script->random), -1 / alpha));
    return 0;
}

static double among_heavy_tails(struct script *script, double count)
{
    pareto(script, 3 * count);
    return steady(script, count);
}

static double lost_among_heavy_tails(struct script *script, double count)
{
    pareto(script, 3 * count);
    script->loses = true;
    return steady(script, count);
}

static void expire(struct script *script, double count, double lifetime)
{
    ARRIVALS(time, count / lifetime, 0, 1)
        live(script, time, time + lifetime);
}

static double among_expiring(struct script *script, double count)
{
    expire(script, 5 * count, between(script, 0.05, 0.4));
    return steady(script, count);
}

const struct scenario leaks[LEAK_COUNT] = {
    {"steady", steady, false, 99},
    {"under 12x bursts", under_12x, false, 99},
    {"under 100x bursts", under_100x, false, 80},
    {"under overlapping peaks", under_overlaps, false, 95},
    {"staircase", staircase, false, 99},
    {"doubling vector", doubling, false, 99},
    {"onset at 0.3-0.6 T", late_onset, false, 99},
    {"diurnal rate", diurnal, true, 90},
    {"over 50 stacks", scattered, false, 75},
    {"blocks replaced", replaced, false, 70},
    {"among heavy tails", among_heavy_tails, false, 5},
    {"among lives of up to 0.4 T", among_expiring, false, 95},
    {"lost, among heavy tails", lost_among_heavy_tails, false, 95},
};

double write_headline_leak(struct script *script, double count)
{
    script->size = 4000;
    return under_12x(script, count);
}

static double short_lives(struct script *script, double count)
{
    double lifetime = between(script, 0.004, 0.012);
    script_churn(script, count / lifetime, lifetime);
    return 0;
}

static double only_bursts(struct script *script, double count)
{
    bursts(script, count, 0);
    return 0;
}

static double warm_up(struct script *script, double count)
{
    script_leak(script, count, 0, between(script, 0.01, 0.3));
    return 0;
}

static double fill(struct script *script, double count)
{
    double tau = between(script, 0.02, 0.15);
    ARRIVALS(rank, count, 0, 1)
        live(script, -tau * log(1 - rank), NEVER);
    return 0;
}

static double fill_and_evict(struct script *script, double count)
{
    double tau = between(script, 0.02, 0.15);
    script_churn(script, count / tau, tau);
    return 0;
}

/* Holds as many blocks as `target` says, freeing the oldest, the newest or any. */
enum policy { FIFO, LIFO, RANDOM };
enum { STEPS = 256 };

static void follow(struct script *script, const double *target, enum policy policy)
{
    AUTO_FREE ARRAY(uint32_t) held = {0};
    uint32_t first = 0;
    for (int step = 0; step < STEPS; step++) {
        double time = (step + between(script, 0, 1)) / STEPS;
        while (held.count - first < target[step] - 0.5)
            PUSH(held, allocate(script, time, 1));
        while (held.count > first && held.count - first > target[step] + 0.5) {
            uint32_t pick =
                policy == FIFO ? first
                : policy == LIFO
                    ? held.count - 1
                    : first + (uint32_t)(random_next(&script->random) % (held.count - first));
            release(script, held.items[pick], time);
            held.items[pick] = policy == FIFO ? held.items[first++] : held.items[--held.count];
        }
    }
}

/* A fifth of these never evict: they just stop taking entries. */
static double capped(struct script *script, double count)
{
    double full = between(script, 0.05, 0.6);
    bool evicts = between(script, 0, 1) > 0.2;
    AUTO_FREE ARRAY(uint32_t) held = {0};
    uint32_t room = 0;
    ARRIVALS(time, count / full, 0, evicts ? 1 : full) {
        room += time < full;
        PUSH(held, allocate(script, time, 1));
        if (held.count > room)
            release(script, held.items[held.count - 1 - room], time + 1e-9);
    }
    return 0;
}

static double time_to_live(struct script *script, double count)
{
    expire(script, count, between(script, 0.05, 0.5));
    return 0;
}

static double sawtooth(struct script *script, double count)
{
    double period = between(script, 0.03, 1. / 3);
    ARRIVALS(time, count / period, 0, 1)
        live(script, time, ceil(time / period) * period);
    return 0;
}

static double one_step(struct script *script, double count)
{
    double time = between(script, 0, 1);
    script_leak(script, count, time, time + 1e-5);
    return 0;
}

static double reverting(struct script *script, double count)
{
    double target[STEPS], keep = exp(-1 / (STEPS * between(script, 0.02, 0.2))), x = normal(script);
    for (int step = 0; step < STEPS; step++) {
        x = keep * x + sqrt(1 - keep * keep) * normal(script);
        target[step] = count * (1 + 0.3 * x);
    }
    follow(script, target, RANDOM);
    return 0;
}

static void walk(struct script *script, double count, enum policy policy)
{
    double target[STEPS], x = between(script, 0, 1);
    for (int step = 0; step < STEPS; step++) {
        x = fabs(x + normal(script) / sqrt(STEPS));
        target[step] = count * x;
    }
    follow(script, target, policy);
}

static double queue_walk(struct script *script, double count)
{
    walk(script, count, FIFO);
    return 0;
}

static double stack_walk(struct script *script, double count)
{
    walk(script, count, LIFO);
    return 0;
}

/* A first peak that is still rising is, by every sign, a leak that has just begun. These recur. */
static double mid_peak(struct script *script, double count)
{
    double period = 1 / between(script, 3, 10), length = period * between(script, 0.2, 0.5);
    double last = 1 - length * between(script, 0.01, 0.99);
    for (int earlier = 0; last - earlier * period > 0; earlier++)
        peak(script, count, last - earlier * period, length);
    return 0;
}

static double growing_peaks(struct script *script, double count)
{
    bursts(script, count, 1);
    return 0;
}

static double stopped_vector(struct script *script, double count)
{
    vector(script, count, between(script, 0.05, 0.4));
    return 0;
}

const struct scenario innocents[INNOCENT_COUNT] = {
    {"short lives", short_lives, false},
    {"bursts", only_bursts, false},
    {"warm-up", warm_up, false},
    {"exponential fill", fill, false},
    {"fill with eviction", fill_and_evict, false},
    {"capped LRU", capped, false},
    {"TTL", time_to_live, false},
    {"sawtooth", sawtooth, false},
    {"one step", one_step, false},
    {"mean-reverting load", reverting, false},
    {"random walk, FIFO", queue_walk, false},
    {"random walk, LIFO", stack_walk, false},
    {"ending mid-peak", mid_peak, false},
    {"Pareto lifetimes", pareto, false},
    {"growing peaks", growing_peaks, false},
    {"vector that stops", stopped_vector, false},
};

void script_add_innocents(struct script *script, uint32_t first, uint32_t count)
{
    for (script->stack = first; script->stack < first + count; script->stack++) {
        script->size = BLOCK_BYTES;
        script->mixed = between(script, 0, 1) < 0.25;
        /* 14% hold from 8 to 1,000 blocks. */
        double blocks = fmin(pow(random_unit(&script->random), -1 / 0.945), 1000);
        innocents[script->stack % INNOCENT_COUNT].write(script, blocks);
    }
    script->stack = 0;
    script->mixed = false;
    script->size = BLOCK_BYTES;
}

static int by_time(const void *one, const void *other)
{
    const struct event *a = one, *b = other;
    return ORDER(a->time, b->time) ?: ORDER(a->size, b->size);
}

struct world *script_play(struct script *script, uint64_t run_ms, uint64_t fine_from_ms,
                          void (*on_tick)(void *context, struct world *world), void *context)
{
    SORT(script->events, by_time);
    struct world *world = world_new(random_next(&script->random));
    struct actor *actor = world_spawn(world);
    /* Half of the allocators give freed pages back at once, and the others never do. */
    bool keeps_pages = random_next(&script->random) & 1;
    AUTO_FREE double *sizes = xcalloc(script->blocks + 1, sizeof *sizes);
    double live = 0, most = 0;
    uint32_t next = 0;
    for (uint64_t now_ms = 0; now_ms < run_ms;) {
        now_ms += world_period_ms(now_ms, fine_from_ms);
        now_ms = now_ms < run_ms ? now_ms : run_ms;
        for (; next < script->events.count; next++) {
            const struct event *event = &script->events.items[next];
            uint64_t time_ns = (uint64_t)(event->time * (double)run_ms * 1e6);
            if (time_ns >= now_ms * 1000000)
                break;
            world->now_ns = time_ns > world->now_ns ? time_ns : world->now_ns;
            if (event->size == EVENT_FREE) {
                actor_free(actor, event->block);
                live -= sizes[event->block];
            } else {
                actor->loses = event->is_lost;
                actor_allocate(actor, event->block, event->stack, event->size);
                live += sizes[event->block] = (double)event->size;
                most = greater(most, live);
            }
        }
        double done = (double)now_ms / (double)run_ms;
        actor->arena_bytes = 1 + (keeps_pages ? most : live) + script->part_bytes[0] * done;
        actor->copied_bytes = script->part_bytes[1] * done;
        actor->raw_bytes = script->part_bytes[2] * done;
        world->now_ns = now_ms * 1000000;
        world_tick(world);
        if (script->loses)
            actor_scan_when_due(actor);
        if (on_tick)
            on_tick(context, world);
    }
    return world;
}
