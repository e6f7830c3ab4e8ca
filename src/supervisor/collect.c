#include "supervisor/collect.h"

#include <math.h>

#include "profile/cuts.h"
#include "profile/kept.h"
#include "supervisor/runtimes.h"

enum {
    /* Later threads are told apart by name only. */
    THREADS_BY_TID = 64,
    MAX_CACHED_TIDS = 8192,
    /* Beyond any real program's call sites. It bounds what a hostile segment can cost. */
    MAX_FRAMES = 1 << 20,
};

#define MAX_WEIGHT (UINT64_C(1) << 52)

struct stack_shadow {
    uint64_t serial;
    struct track *track; /* NULL until it is needed */
    int64_t live;
    uint64_t bytes, blocks, samples;
};

struct sample_shadow {
    uint64_t birth_ns; /* 0 if the slot was empty */
    double born_ms;
    struct holding holding;
    bool listed, lost, certainly_lost;
};

struct collector {
    struct profile *profile;
    struct process *process;
    struct segment *segment;
    uint64_t origin_ns;
    struct collector_host host;
    bool damaged;
    uint32_t marks_read;
    uint64_t outflow[SEGMENT_SIZES];   /* at the last tick */
    uint32_t modules[SEGMENT_MODULES]; /* 0 until it is needed */
    ARRAY(struct stack_shadow) stacks;
    ARRAY(struct sample_shadow) samples;
    ARRAY(bool) freed; /* by slot: the sample that was last listed there */
    struct intern tids;
    ARRAY(uint16_t) thread_of_tid;
};

#define load(p) atomic_load_explicit(p, memory_order_acquire)

struct collector *collector_new(struct profile *profile, struct process *process,
                                struct segment *segment, uint64_t origin_ns,
                                struct collector_host host)
{
    struct collector *collector = xcalloc(1, sizeof *collector);
    collector->profile = profile;
    collector->process = process;
    collector->segment = segment;
    collector->origin_ns = origin_ns;
    collector->host = host;
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    free(collector->stacks.items);
    free(collector->samples.items);
    free(collector->freed.items);
    free(collector->thread_of_tid.items);
    intern_free(&collector->tids);
    free(collector);
}

static bool check(struct collector *collector, bool plausible)
{
    collector->damaged |= !plausible;
    return plausible;
}

uint32_t collector_frame(struct collector *collector, uint64_t frame)
{
    uint32_t slot = SEGMENT_FRAME_MODULE(frame);
    if (runtimes_name_module(slot) && collector->profile->frames.count < MAX_FRAMES)
        return runtimes_frame(collector->profile, collector->segment, frame);
    if (!frame || (slot == SEGMENT_NO_MODULE && !collector->modules[slot]) ||
        collector->profile->frames.count >= MAX_FRAMES || !check(collector, slot < SEGMENT_MODULES))
        return profile_frame(collector->profile, 0, 0);
    if (!collector->modules[slot]) {
        struct segment_module module;
        memcpy(&module, &collector->segment->modules[slot], sizeof module);
        module.path[sizeof module.path - 1] = '\0';
        if (!check(collector, module.ready == 1 && module.build_id_size <= SEGMENT_BUILD_ID_BYTES))
            return profile_frame(collector->profile, 0, 0);
        collector->modules[slot] = collector->host.module(collector->host.context, &module);
    }
    return profile_frame(collector->profile, collector->modules[slot], SEGMENT_FRAME_OFFSET(frame));
}

void collector_keep_addresses(struct collector *collector, uint32_t module)
{
    collector->modules[SEGMENT_NO_MODULE] = module;
    atomic_store(&collector->segment->names_generated, 1);
}

static struct stack_shadow *shadow_of(struct collector *collector, uint32_t slot)
{
    EXTEND(collector->stacks, slot + 1);
    struct stack_shadow *shadow = &collector->stacks.items[slot];
    uint64_t serial = load(&collector->segment->stacks[slot].serial);
    if (serial != shadow->serial)
        *shadow = (struct stack_shadow){.serial = serial};
    return shadow;
}

struct track *collector_track(struct collector *collector, uint32_t slot)
{
    static const enum kind kinds[] = {[SEGMENT_MALLOC] = KIND_MALLOC,
                                      [SEGMENT_MMAP] = KIND_MMAP,
                                      [SEGMENT_THREAD_STACK] = KIND_THREAD_STACK,
                                      [SEGMENT_POOL] = KIND_POOL,
                                      [SEGMENT_PYTHON] = KIND_PYTHON};
    static const enum cut cuts[SEGMENT_CUTS] = {[SEGMENT_CUT_DEPTH] = CUT_DEPTH,
                                                [SEGMENT_CUT_NO_TABLES] = CUT_NO_TABLES,
                                                [SEGMENT_CUT_DAMAGED] = CUT_DAMAGED};
    if (!check(collector, slot < SEGMENT_STACKS))
        return NULL;
    struct stack_shadow *shadow = shadow_of(collector, slot);
    if (shadow->track || !shadow->serial)
        return shadow->track;

    struct segment_stack stack;
    memcpy(&stack, &collector->segment->stacks[slot], sizeof stack);
    atomic_thread_fence(memory_order_acquire);
    if (load(&collector->segment->stacks[slot].serial) != shadow->serial ||
        !check(collector, stack.depth <= SEGMENT_DEPTH && stack.cut < SEGMENT_CUTS &&
                              stack.kind < COUNT_OF(kinds)))
        return NULL;
    uint32_t frames[SEGMENT_DEPTH + 1];
    for (uint32_t i = 0; i < stack.depth && !collector->damaged; i++)
        frames[i] = collector_frame(collector, stack.frames[i]);
    if (stack.cut && stack.depth)
        frames[stack.depth++] = cut_frame(collector->profile, cuts[stack.cut]);
    if (!collector->damaged)
        shadow->track = profile_track(collector->profile, collector->process, kinds[stack.kind],
                                      frames, stack.depth);
    return shadow->track;
}

static uint16_t add_thread(struct collector *collector, int32_t tid)
{
    struct process *process = collector->process;
    const char *name = collector->host.thread_name(collector->host.context, tid);
    struct thread thread = {process->threads.count <= THREADS_BY_TID ? tid : 0,
                            name ?: process->threads.items[0].name};
    for (uint32_t i = 0; i < process->threads.count; i++)
        if (process->threads.items[i].tid == thread.tid &&
            process->threads.items[i].name == thread.name)
            return (uint16_t)i;
    if (process->threads.count == PROFILE_MAX_THREADS)
        return 0;
    PUSH(process->threads, thread);
    return (uint16_t)(process->threads.count - 1);
}

uint16_t collector_thread(struct collector *collector, int32_t tid)
{
    if (tid <= 0)
        return 0;
    if (collector->tids.count == MAX_CACHED_TIDS) {
        intern_free(&collector->tids);
        collector->thread_of_tid.count = 0;
    }
    uint32_t number = intern_number(&collector->tids, &tid, sizeof tid);
    if (number == collector->thread_of_tid.count)
        PUSH(collector->thread_of_tid, add_thread(collector, tid));
    return collector->thread_of_tid.items[number];
}

double collector_time_ms(const struct collector *collector, uint64_t time_ns)
{
    /* A process in another time namespace has another clock. */
    return fmin(fmax((double)(int64_t)(time_ns - collector->origin_ns) / 1e6,
                     (double)collector->process->start_ms),
                (double)LAST(collector->profile->ticks));
}

static struct reading take_reading(struct segment_level *level)
{
    int64_t live = load(&level->live);
    int64_t low = atomic_exchange(&level->low, live), high = atomic_exchange(&level->high, live);
    return (struct reading){fmaxf((float)(low < live ? low : live), 0),
                            fmaxf((float)(high > live ? high : live), 0), fmaxf((float)live, 0)};
}

/* To within 1%. The further digits of one epoch's estimate are noise, and a quarter of a file. */
static double rough(double bytes)
{
    int exponent;
    double fraction = frexp(bytes, &exponent);
    return ldexp(round(fraction * 128), exponent - 7);
}

static void collect_stack(struct collector *collector, uint32_t slot)
{
    struct segment_stack *stack = &collector->segment->stacks[slot];
    struct stack_shadow *shadow = shadow_of(collector, slot), now = *shadow;
    now.live = load(&stack->level.live);
    now.samples = load(&stack->samples);
    if (now.live == shadow->live && now.samples == shadow->samples)
        return;
    now.bytes = load(&stack->allocated_bytes);
    now.blocks = load(&stack->allocated_blocks);
    now.track = collector_track(collector, slot);
    struct reading reading = take_reading(&stack->level);
    if (!now.track || load(&stack->serial) != now.serial ||
        !check(collector, now.bytes >= shadow->bytes && now.samples >= shadow->samples &&
                              now.blocks >= shadow->blocks && reading.high < MAX_WEIGHT))
        return;
    struct level *level = track_level(now.track, profile_last_tick(collector->profile), 0);
    level->low += reading.low;
    bool is_exact = now.blocks - shadow->blocks == now.samples - shadow->samples;
    double bytes = (double)(now.bytes - shadow->bytes);
    level->high += is_exact ? reading.high : reading.low + rough(reading.high - reading.low);
    level->bytes += is_exact ? bytes : rough(bytes);
    level->blocks += (float)(now.blocks - shadow->blocks);
    level->samples += (float)(now.samples - shadow->samples);
    now.track->unsaved = true;
    *shadow = now;
}

static struct mass mass_of(uint64_t weight, double size)
{
    double bytes = (double)weight;
    return (struct mass){bytes, bytes * bytes, bytes / size, 1};
}

static void collect_free(struct collector *collector, uint32_t slot, double epoch_middle_ms)
{
    struct sample_shadow *shadow = &collector->samples.items[slot];
    struct holding *holding = &shadow->holding;
    holding_release(collector->profile, holding, holding->mass.bytes,
                    epoch_middle_ms - shadow->born_ms);
    if (shadow->lost)
        kept_take_back(collector->profile, holding->track, shadow->certainly_lost);
    if (shadow->listed)
        collector->freed.items[slot] = true;
}

static void collect_sample(struct collector *collector, uint32_t slot, double epoch_middle_ms)
{
    struct profile *profile = collector->profile;
    struct segment_sample *sample = &collector->segment->samples[slot];
    struct sample_shadow *shadow = &collector->samples.items[slot];
    struct holding *holding = &shadow->holding;
    uint64_t birth_ns = load(&sample->birth_ns), weight = load(&sample->weight);
    if (birth_ns == shadow->birth_ns) {
        if (birth_ns && (double)weight != holding->mass.bytes &&
            load(&sample->birth_ns) == birth_ns && check(collector, weight && weight < MAX_WEIGHT))
            holding_reweigh(profile, holding,
                            mass_of(weight, holding->mass.bytes / holding->mass.blocks));
        return;
    }
    if (shadow->birth_ns) {
        /* A sample that was thinned out did not die. It counts as never having been taken. */
        if (load(&sample->fate) == SEGMENT_THINNED)
            holding_reweigh(profile, holding, (struct mass){0});
        else
            collect_free(collector, slot, epoch_middle_ms);
        shadow->birth_ns = 0;
    }
    if (!birth_ns)
        return;

    float size = sample->size;
    int32_t tid = sample->tid;
    struct track *track = collector_track(collector, sample->stack);
    atomic_store(&sample->fate, SEGMENT_SEEN);
    if (!track || load(&sample->birth_ns) != birth_ns ||
        !check(collector,
               size >= 1 && weight && weight < MAX_WEIGHT && size <= 2.0F * (float)weight))
        return;
    /* Only an inherited sample has no thread. */
    *shadow = (struct sample_shadow){
        birth_ns,
        collector_time_ms(collector, birth_ns),
        {track, tid ? LAST(profile->ticks) : 0, collector_thread(collector, tid), {0}}};
    holding_reweigh(profile, holding, mass_of(weight, size));
}

static void collect_marks(struct collector *collector)
{
    struct profile *profile = collector->profile;
    uint32_t made = load(&collector->segment->marks_made);
    if (made - collector->marks_read > SEGMENT_MARKS)
        collector->marks_read = made - SEGMENT_MARKS;
    for (; collector->marks_read != made; collector->marks_read++) {
        const struct segment_mark *mark =
            &collector->segment->marks[collector->marks_read % SEGMENT_MARKS];
        uint64_t time_ns = load(&mark->time_ns);
        if (!time_ns)
            break;
        AUTO_FREE char *text = xstrndup(mark->text, sizeof mark->text - 1);
        uint64_t time_ms = (uint64_t)collector_time_ms(collector, time_ns);
        if (profile->marks.count && time_ms < LAST(profile->marks).time_ms)
            time_ms = LAST(profile->marks).time_ms;
        PUSH(profile->marks, (struct mark){time_ms, profile_text(profile, text)});
    }
}

static void collect_outflow(struct collector *collector)
{
    struct segment *segment = collector->segment;
    struct process *process = collector->process;
    process->attached = load(&segment->attached);
    process->counts_outflow = load(&segment->counts_outflow);
    for (uint32_t i = 0; process->counts_outflow && i < SEGMENT_SIZES; i++) {
        uint64_t bytes = load(&segment->outflow[i]) - collector->outflow[i];
        collector->outflow[i] += bytes;
        if (bytes && check(collector, bytes < MAX_WEIGHT))
            PUSH(process->outflows, (struct outflow){profile_last_tick(collector->profile),
                                                     segment_least_size(i), (double)bytes});
    }
}

bool collector_tick(struct collector *collector, struct gauge *gauge)
{
    struct segment *segment = collector->segment;
    struct process *process = collector->process;
    const uint64_t *now_ms = &LAST(collector->profile->ticks);
    double epoch_ms = (double)(now_ms[0] - now_ms[-1]);
    uint32_t stacks = load(&segment->stacks_used), samples = load(&segment->samples_used);
    if (!check(collector, segment->version == SEGMENT_VERSION && stacks <= SEGMENT_STACKS &&
                              samples <= SEGMENT_SAMPLES && samples >= collector->samples.count))
        return false;

    struct reading heap = take_reading(&segment->level);
    if (!check(collector, heap.high < MAX_WEIGHT))
        return false;
    gauge->meters[METER_HEAP] = heap;
    gauge->paused_ms = load(&segment->paused) ? (float)epoch_ms : 0;
    process->samples_taken = load(&segment->samples_taken);
    process->samples_lost = load(&segment->samples_lost);
    process->spent_ns = load(&segment->spent_ns);
    for (uint32_t slot = 0; slot < stacks && !collector->damaged; slot++)
        collect_stack(collector, slot);
    collect_outflow(collector);
    EXTEND(collector->samples, samples);
    for (uint32_t slot = 0; slot < samples && !collector->damaged; slot++)
        collect_sample(collector, slot, (double)*now_ms - epoch_ms / 2);
    if (!collector->damaged)
        collect_marks(collector);
    return !collector->damaged;
}

void collector_steer(struct collector *collector, uint32_t budget_ppm)
{
    struct segment *segment = collector->segment;
    atomic_store_explicit(&segment->budget_ppm, budget_ppm, memory_order_relaxed);
    collector_poke(segment);
}

void collector_poke(struct segment *segment)
{
    uint32_t lanes = load(&segment->lanes_used);
    for (struct segment_lane *lane = segment->lanes;
         lane < segment->lanes + (lanes < SEGMENT_LANES ? lanes : SEGMENT_LANES); lane++) {
        /* One that is still poked has not allocated since. */
        if (load(&lane->poked))
            continue;
        atomic_store(&lane->poked, 1);
        for (size_t i = 0; i < SEGMENT_COUNTDOWNS; i++)
            __atomic_store_n(&lane->countdown[i], SEGMENT_UNDRAWN, __ATOMIC_RELAXED);
    }
}

void collector_list(struct collector *collector, live_sample_list *samples)
{
    collector->freed.count = 0;
    EXTEND(collector->freed, collector->samples.count);
    for (uint32_t slot = 0; slot < collector->samples.count; slot++) {
        struct sample_shadow *shadow = &collector->samples.items[slot];
        const struct holding *holding = &shadow->holding;
        shadow->listed = shadow->birth_ns && kind_is_allocated(holding->track->kind);
        if (shadow->listed)
            PUSH(*samples,
                 (struct live_sample){slot, shadow->birth_ns,
                                      (uint64_t)llround(holding->mass.bytes / holding->mass.blocks),
                                      *holding});
    }
}

bool collector_still_has(const struct collector *collector, const struct live_sample *sample)
{
    return collector->samples.items[sample->slot].birth_ns == sample->birth_ns;
}

void collector_call_lost(struct collector *collector, const struct live_sample *sample,
                         bool certain)
{
    struct sample_shadow *shadow = &collector->samples.items[sample->slot];
    if (collector_still_has(collector, sample)) {
        shadow->lost = true;
        shadow->certainly_lost |= certain;
    } else if (collector->freed.items[sample->slot]) {
        kept_take_back(collector->profile, sample->holding.track, certain);
    }
}

void collector_forget_tracks(struct collector *collector)
{
    FOR_EACH(shadow, collector->stacks)
        shadow->track = NULL;
}
