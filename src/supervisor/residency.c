#include "supervisor/residency.h"

#include <errno.h>
#include <math.h>
#include <sys/uio.h>
#include <unistd.h>

#include "profile/holding.h"

/* glibc's arenas for threads are reservations of this size and alignment. */
#define GLIBC_HEAP (UINT64_C(64) << 20)

struct shadow {
    uint64_t serial; /* 0 if the slot is empty */
    uint64_t start, end, thread;
    double multiple, born_ms;
    uint32_t kind, stack;
    int32_t tid;
    bool measured, has_size;      /* it may have a size by estimate before it is measured */
    double resident;              /* bytes, of this one region */
    ARRAY(struct holding) pieces; /* oldest first; their bytes are resident times multiple */
};

/* Of the regions of one stack that the last count was the first to see. */
struct fill {
    double resident, mapped; /* bytes */
    uint32_t count;          /* the number of that count */
};

struct residency {
    struct profile *profile;
    struct collector *collector;
    struct segment *segment;
    ARRAY(struct shadow) shadows;
    double arena_bytes;
    uint32_t counts;
    ARRAY(struct fill) fills; /* by stack */
};

struct residency *residency_new(struct profile *profile, struct collector *collector,
                                struct segment *segment)
{
    struct residency *residency = xcalloc(1, sizeof *residency);
    *residency = (struct residency){profile, collector, segment};
    return residency;
}

void residency_free(struct residency *residency)
{
    if (!residency)
        return;
    FOR_EACH(shadow, residency->shadows)
        free(shadow->pieces.items);
    free(residency->shadows.items);
    free(residency->fills.items);
    free(residency);
}

/* Levels are exact at ticks only, since nothing is known of the time between them. */
static void note_level(const struct profile *profile, struct track *track, struct mass added)
{
    struct level *level = track_level(track, profile_last_tick(profile), 0);
    level->low = level->high = (float)track_live_bytes(track);
    level->bytes += (float)added.bytes;
    level->blocks += (float)added.blocks;
    level->samples += (float)added.samples;
}

/* Pieces that coarsening has brought into one epoch need not be told apart. */
static void merge_pieces(const struct profile *profile, struct shadow *shadow)
{
    uint32_t kept = 0;
    FOR_EACH(piece, shadow->pieces) {
        struct holding *into = &shadow->pieces.items[kept ? kept - 1 : 0];
        if (kept &&
            profile_epoch_at(profile, into->birth_ms) == profile_epoch_at(profile, piece->birth_ms))
            mass_add(&into->mass, piece->mass, 1);
        else
            shadow->pieces.items[kept++] = *piece;
    }
    shadow->pieces.count = kept;
}

static void grow(struct residency *residency, struct shadow *shadow, double bytes)
{
    struct profile *profile = residency->profile;
    struct track *track = collector_track(residency->collector, shadow->stack);
    if (!track)
        return;
    /* What is found at the first look came with the mapping, however late that look is. */
    uint64_t birth_ms = shadow->has_size ? LAST(profile->ticks) : (uint64_t)shadow->born_ms + 1;
    struct mass mass = {bytes, bytes * bytes, shadow->pieces.count ? 0 : shadow->multiple, 1};
    if (shadow->pieces.count == shadow->pieces.room)
        merge_pieces(profile, shadow);
    PUSH(shadow->pieces,
         (struct holding){track,
                          birth_ms < LAST(profile->ticks) ? birth_ms : LAST(profile->ticks),
                          collector_thread(residency->collector, shadow->tid),
                          {0}});
    holding_reweigh(profile, &LAST(shadow->pieces), mass);
    note_level(profile, track, mass);
}

static void shrink(struct residency *residency, struct shadow *shadow, double bytes)
{
    struct profile *profile = residency->profile;
    while (bytes > 0.5 && shadow->pieces.count) {
        struct holding *piece = &LAST(shadow->pieces);
        double part = bytes > piece->mass.bytes - 1 ? piece->mass.bytes : bytes;
        holding_release(profile, piece, part, (double)(LAST(profile->ticks) - piece->birth_ms));
        note_level(profile, piece->track, (struct mass){0});
        shadow->pieces.count -= piece->mass.samples <= 0;
        bytes -= part;
    }
}

static void set_resident(struct residency *residency, struct shadow *shadow, double resident)
{
    double change = (resident - shadow->resident) * shadow->multiple;
    if (change > 0 && shadow->kind != SEGMENT_ARENA && shadow->stack != SEGMENT_UNWATCHED_STACK)
        grow(residency, shadow, change);
    else if (change < 0)
        shrink(residency, shadow, resident > 0 ? -change : INFINITY);
    shadow->resident = resident;
    shadow->has_size = true;
}

static void learn_fill(struct residency *residency, const struct shadow *shadow, double resident)
{
    EXTEND(residency->fills, shadow->stack + 1);
    struct fill *fill = &residency->fills.items[shadow->stack];
    if (fill->count != residency->counts)
        *fill = (struct fill){.count = residency->counts};
    fill->resident += resident;
    fill->mapped += (double)(shadow->end - shadow->start);
}

/*
 * Counts become rare once there are thousands of mappings, and a leak of those would seem to stop
 * after each. So until it is counted, a region is taken to be as full as the last of its stack's
 * were.
 */
static void estimate(struct residency *residency, struct shadow *shadow)
{
    const struct fill *fill =
        shadow->stack < residency->fills.count ? &residency->fills.items[shadow->stack] : NULL;
    if (fill && fill->resident > 0 && shadow->kind == SEGMENT_MMAP)
        set_resident(residency, shadow,
                     round((double)(shadow->end - shadow->start) * fill->resident / fill->mapped));
}

/* Thinning holds for the past as well. */
static void set_multiple(struct residency *residency, struct shadow *shadow, double multiple)
{
    double factor = multiple / shadow->multiple;
    FOR_EACH(piece, shadow->pieces) {
        struct mass mass = piece->mass;
        holding_reweigh(residency->profile, piece,
                        (struct mass){mass.bytes * factor, mass.squares * factor * factor,
                                      mass.blocks * factor, factor > 0 ? mass.samples : 0});
    }
    shadow->pieces.count = factor > 0 ? shadow->pieces.count : 0;
    shadow->multiple = multiple;
}

static void follow_slot(struct residency *residency, struct shadow *shadow,
                        struct segment_region *shared)
{
    struct segment_region region;
    uint64_t serial = atomic_load(&shared->serial);
    memcpy(&region, shared, sizeof region);
    atomic_thread_fence(memory_order_acquire);
    bool plausible = region.start < region.end && region.multiple >= 1 && region.multiple < 1e9F &&
                     region.kind <= SEGMENT_ARENA && region.stack < SEGMENT_STACKS;
    if (!plausible || atomic_load(&shared->serial) != serial || region.gone == serial)
        serial = 0;
    if (shadow->serial && serial != shadow->serial) {
        if (region.thinned == shadow->serial)
            set_multiple(residency, shadow, 0);
        set_resident(residency, shadow, 0);
        free(shadow->pieces.items);
        *shadow = (struct shadow){0};
    }
    if (!serial)
        return;
    if (!shadow->serial) {
        *shadow =
            (struct shadow){.serial = serial,
                            .thread = region.thread,
                            .multiple = region.multiple,
                            .kind = region.kind,
                            .stack = region.stack,
                            .tid = region.tid,
                            .born_ms = collector_time_ms(residency->collector, region.birth_ns)};
        atomic_store(&shared->seen, serial);
    }
    if (region.multiple != shadow->multiple)
        set_multiple(residency, shadow, region.multiple);
    shadow->start = region.start;
    shadow->end = region.end;
}

/* The ABI has a thread's descriptor start with its own address. */
static bool stack_is_gone(pid_t pid, uint64_t thread)
{
    uint64_t word = 0;
    struct iovec here = {&word, sizeof word}, there = {(void *)thread, sizeof word};
    return process_vm_readv(pid, &here, 1, &there, 1, 0) < 0 ? errno == EFAULT : word != thread;
}

static bool is_glibc_arena(const struct mappings *mappings, const struct mapping *mapping)
{
    if (equals(mapping->path, "[heap]"))
        return true;
    const struct mapping *next = mapping < &LAST(mappings->all) ? mapping + 1 : NULL;
    return !*mapping->path && mapping->start % GLIBC_HEAP == 0 &&
           (mapping->end % GLIBC_HEAP == 0 || (next && next->start == mapping->end &&
                                               !next->accessible && next->end % GLIBC_HEAP == 0));
}

static int by_start(const void *one, const void *other)
{
    return ORDER((*(struct shadow *const *)one)->start, (*(struct shadow *const *)other)->start);
}

void residency_measure(struct residency *residency, const struct page_count *count, pid_t thread)
{
    const struct mappings *mappings = &count->mappings;
    AUTO_FREE ARRAY(struct shadow *) order = {0};
    AUTO_FREE ARRAY(double) found = {0};
    FOR_EACH(shadow, residency->shadows)
        if (shadow->serial)
            PUSH(order, shadow);
    SORT(order, by_start);

    double arena_bytes = 0;
    FOR_EACH(mapping, mappings->all)
        arena_bytes += is_glibc_arena(mappings, mapping) ? (double)mapping->used_bytes : 0;
    uint32_t first = 0;
    FOR_EACH(each, order) {
        struct shadow *shadow = *each;
        double resident = 0;
        while (first < mappings->all.count && mappings->all.items[first].end <= shadow->start)
            first++;
        for (uint32_t i = first;
             i < mappings->all.count && mappings->all.items[i].start < shadow->end; i++) {
            double used = pages_within(count, &mappings->all.items[i], shadow->start, shadow->end);
            resident += used;
            arena_bytes -= is_glibc_arena(mappings, &mappings->all.items[i]) ? used : 0;
        }
        if (shadow->thread && stack_is_gone(thread, shadow->thread)) {
            atomic_store(&residency->segment->regions[shadow - residency->shadows.items].gone,
                         shadow->serial);
            resident = 0;
        }
        arena_bytes += shadow->kind == SEGMENT_ARENA ? resident * shadow->multiple : 0;
        PUSH(found, resident);
    }
    /* A process that is exiting loses its pages while they are being counted. */
    if (!procfs_status(thread).has_memory)
        return;
    residency->arena_bytes = arena_bytes;
    residency->counts++;
    for (uint32_t i = 0; i < found.count; i++) {
        struct shadow *shadow = order.items[i];
        if (!shadow->measured)
            learn_fill(residency, shadow, found.items[i]);
        shadow->measured = true;
        set_resident(residency, shadow, found.items[i]);
    }
}

void residency_follow(struct residency *residency)
{
    uint32_t used = atomic_load(&residency->segment->regions_used);
    EXTEND(residency->shadows, used < SEGMENT_REGIONS ? used : SEGMENT_REGIONS);
    for (uint32_t slot = 0; slot < residency->shadows.count; slot++)
        follow_slot(residency, &residency->shadows.items[slot], &residency->segment->regions[slot]);
}

bool residency_awaits_count(const struct residency *residency)
{
    FOR_EACH(shadow, residency->shadows)
        if (shadow->serial && !shadow->measured)
            return true;
    return false;
}

bool residency_has_sites(const struct residency *residency)
{
    FOR_EACH(shadow, residency->shadows)
        if (shadow->serial && shadow->kind != SEGMENT_ARENA)
            return true;
    return false;
}

void residency_fill(struct residency *residency, struct gauge *gauge)
{
    FOR_EACH(shadow, residency->shadows)
        if (shadow->serial && !shadow->has_size)
            estimate(residency, shadow);
    float mapped = 0, arenas = (float)residency->arena_bytes;
    FOR_EACH(shadow, residency->shadows)
        mapped += shadow->kind == SEGMENT_ARENA ? 0 : (float)(shadow->resident * shadow->multiple);
    gauge->meters[METER_MAPPED] = (struct reading){mapped, mapped, mapped};
    gauge->meters[METER_ARENAS] = (struct reading){arenas, arenas, arenas};
}

double residency_within(const struct residency *residency, uint64_t start, uint64_t end)
{
    double bytes = 0;
    FOR_EACH(shadow, residency->shadows)
        bytes += shadow->start >= start && shadow->start < end ? shadow->resident : 0;
    return bytes;
}
