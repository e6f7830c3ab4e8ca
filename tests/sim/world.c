#include "world.h"

#include <math.h>
#include <sys/mman.h>

#include "live.h"
#include "profile/kept.h"
#include "profile/retime.h"
#include "supervisor/budget.h"
#include "supervisor/scan_policy.h"
#include "supervisor/supervisor.h"

/* Offsets in the one module. A frame's name follows from its offset. */
#define MAIN_OFFSET UINT64_C(1)
#define CALLER_BASE (UINT64_C(1) << 32)
#define SITE_BASE (UINT64_C(1) << 33)

/* Stale pointers hide some lost blocks from a scan. Real programs showed up to 18% on glibc. */
enum { HIDDEN_LOSS_PERCENT = 20 };

struct world *world_new(uint64_t seed)
{
    struct world *world = xcalloc(1, sizeof *world);
    world->profile = profile_new();
    world->seed = hash_mix(seed, 1);
    memcpy(world->profile->run_id, &seed, sizeof seed);
    return world;
}

static void release(struct actor *actor)
{
    collector_free(actor->collector);
    munmap(actor->segment, sizeof *actor->segment);
    munmap(actor->live, sizeof *actor->live);
    free(actor->lost_births.items);
    free(actor);
}

void world_free(struct world *world)
{
    FOR_EACH(actor, world->actors)
        release(*actor);
    free(world->actors.items);
    profile_free(world->profile);
    free(world);
}

static uint32_t find_module(void *context, const struct segment_module *module)
{
    return profile_module(context, "/srv/daemon", module->build_id, 0);
}

static const char *find_thread_name(void *context, int32_t tid)
{
    (void)tid;
    return profile_text(context, "daemon");
}

static void *map_zeros(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        out_of_memory();
    return memory;
}

struct actor *world_spawn(struct world *world)
{
    struct actor *actor = xcalloc(1, sizeof *actor);
    actor->world = world;
    actor->segment = map_zeros(sizeof *actor->segment);
    actor->live = map_zeros(sizeof *actor->live);
    actor->segment->version = SEGMENT_VERSION;
    actor->segment->lanes_used = 1;
    actor->segment->modules[1].ready = 1;
    actor->random = random_next(&world->seed);
    live_init(actor->live, actor->segment, random_next(&world->seed));
    sampler_init(&actor->sampler, world->now_ns, random_next(&world->seed));
    actor->process = profile_add_process(world->profile,
                                         (struct process){.pid = (int32_t)(world->seed % 1000000),
                                                          .name = "daemon",
                                                          .program = "/srv/daemon",
                                                          .start_ms = world->now_ns / 1000000});
    actor->collector =
        collector_new(world->profile, actor->process, actor->segment, 0,
                      (struct collector_host){find_module, find_thread_name, world->profile});
    PUSH(world->actors, actor);
    return actor;
}

void world_end(struct actor *actor)
{
    actor->end_ms = actor->world->now_ns / 1000000;
}

static const void *address_of(uint64_t block)
{
    return (const void *)(UINT64_C(0x550000000000) + block * 48);
}

void actor_allocate(struct actor *actor, uint64_t block, uint32_t stack, uint64_t size)
{
    struct segment_lane *lane = &actor->segment->lanes[0];
    uint64_t now_ns = actor->world->now_ns;
    struct request request = {(void *)(hash_mix(stack, 7) >> 40), NULL, size};
    if (sampler_pass_request(lane, &request))
        return;
    double chance = sampler_decide(&actor->sampler, lane, &actor->random, &request);
    if (atomic_exchange(&lane->poked, 0))
        sampler_advance(&actor->sampler, now_ns, actor->segment->budget_ppm);
    sampler_refresh(&actor->sampler, lane, &actor->random);
    actor->segment->spent_ns += chance > 0 ? WORLD_SAMPLE_NS : WORLD_REFUSAL_NS;
    if (chance <= 0)
        return;
    struct call_stack frames = {SEGMENT_MALLOC, 3, hash_mix(stack, 1), {0}};
    frames.frames[0] = SEGMENT_FRAME(1, SITE_BASE + stack);
    frames.frames[1] = SEGMENT_FRAME(1, CALLER_BASE + stack / WORLD_STACKS_PER_CALLER);
    frames.frames[2] = SEGMENT_FRAME(1, MAIN_OFFSET);
    /* A sample's time is its serial, and the virtual clock may stand still. */
    struct live_block sampled = {address_of(block), size ?: 1, chance, ++actor->world->now_ns, 1};
    live_insert(actor->live, &sampled, &frames, 0);
    actor->segment->samples_taken++;
    if (actor->loses && hash_mix(block, 3) % 100 >= HIDDEN_LOSS_PERCENT)
        PUSH(actor->lost_births, actor->world->now_ns);
    sampler_charge(&actor->sampler, &request, chance, WORLD_SAMPLE_NS);
    sampler_advance(&actor->sampler, now_ns, actor->segment->budget_ppm);
}

void actor_free(struct actor *actor, uint64_t block)
{
    const void *address = address_of(block);
    uint32_t slot = live_may_hold(actor->live, address)
                        ? live_claim(actor->live, live_find(actor->live, address))
                        : 0;
    if (slot) {
        live_retire(actor->live, slot);
        live_tidy(actor->live, slot);
    }
}

static void name_frames(struct profile *profile)
{
    for (; profile->named_frames < profile->frames.count; profile->named_frames++) {
        struct frame *frame = &profile->frames.items[profile->named_frames];
        AUTO_FREE char *name = xasprintf("%s_%u", frame->offset >= SITE_BASE ? "site" : "caller",
                                         (uint32_t)frame->offset);
        frame->first_symbol = profile->symbols.count;
        frame->symbol_count = 1;
        PUSH(profile->symbols,
             (struct symbol){profile_text(profile, frame->offset == MAIN_OFFSET ? "main" : name),
                             profile_text(profile, "daemon.c"), 1});
    }
}

static struct reading exactly(double bytes)
{
    return (struct reading){bytes, bytes, bytes};
}

static void read_kernel(const struct actor *actor, struct gauge *gauge)
{
    enum { BASE_BYTES = 2000000 };
    gauge->meters[METER_ARENAS] = exactly(actor->arena_bytes);
    gauge->meters[METER_RESIDENT] = exactly(BASE_BYTES + actor->arena_bytes + actor->raw_bytes);
    gauge->meters[METER_COPIED] = exactly(actor->copied_bytes);
    gauge->meters[METER_CHARGED] =
        exactly(gauge->meters[METER_RESIDENT].last + actor->copied_bytes);
}

void world_tick(struct world *world)
{
    struct profile *profile = world->profile;
    world->coarsened = !world->keeps_every_tick && profile_needs_coarsening(profile);
    if (world->coarsened) {
        profile_coarsen(profile);
        FOR_EACH(actor, world->actors)
            collector_forget_tracks((*actor)->collector);
    }
    uint64_t now_ms = world->now_ns / 1000000;
    PUSH(profile->ticks, now_ms);
    uint32_t kept = 0, count = world->actors.count;
    FOR_EACH(each, world->actors) {
        struct actor *actor = *each;
        struct gauge gauge = {.epoch = profile_last_tick(profile)};
        actor->process->end_ms = actor->end_ms;
        if (!collector_tick(actor->collector, &gauge))
            abort();
        if (actor->arena_bytes > 0)
            read_kernel(actor, &gauge);
        PUSH(actor->process->gauges, gauge);
        collector_steer(actor->collector,
                        world->budget_ppm ?: budget_sampling_ppm(now_ms, 0, count));
        if (actor->process->end_ms)
            release(actor);
        else
            world->actors.items[kept++] = actor;
    }
    world->actors.count = kept;
    name_frames(profile);
}

static int by_time(const void *one, const void *other)
{
    return ORDER(*(const uint64_t *)one, *(const uint64_t *)other);
}

static int by_birth(const void *one, const void *other)
{
    return by_time(&((const struct live_sample *)one)->birth_ns,
                   &((const struct live_sample *)other)->birth_ns);
}

void actor_scan_when_due(struct actor *actor)
{
    struct profile *profile = actor->world->profile;
    uint64_t now_ms = LAST(profile->ticks);
    if (now_ms < actor->scan_after_ms || scan_policy_doubt(profile, actor->process) <= 0)
        return;
    actor->scan_after_ms = now_ms + scan_policy_rest_ms((double)now_ms, 0);
    AUTO_FREE live_sample_list samples = {0};
    collector_list(actor->collector, &samples);
    SORT(samples, by_birth);
    FOR_EACH(sample, samples) {
        bool is_lost = actor->lost_births.count &&
                       bsearch(&sample->birth_ns, actor->lost_births.items,
                               actor->lost_births.count, sizeof(uint64_t), by_time);
        kept_add(&sample->holding.track->portions,
                 (struct portion){now_ms, sample->holding.birth_ms, sample->holding.mass.bytes, 1,
                                  .state = is_lost ? PORTION_LOST : PORTION_HELD, .certain = true});
    }
    PUSH(actor->process->scans, (struct scan){now_ms, now_ms, .examined = true, .certain = true});
}

uint64_t world_period_ms(uint64_t now_ms, uint64_t end_ms)
{
    double coarse =
        fmin((double)end_ms / 160, (double)(end_ms > now_ms ? end_ms - now_ms : 0) / 24);
    return (uint64_t)fmax((double)supervisor_period_ms(now_ms), coarse);
}

uint32_t world_stack_of(const struct profile *profile, const struct track *track)
{
    return (uint32_t)(profile->frames.items[track->frames[0]].offset - SITE_BASE);
}
