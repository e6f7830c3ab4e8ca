#include "profile/profile.h"

#include <math.h>

struct profile *profile_new(void)
{
    struct profile *profile = xcalloc(1, sizeof *profile);
    PUSH(profile->ticks, 0);
    profile_module(profile, "", (const uint8_t *)"", 0);
    return profile;
}

static bool always(const struct process *process, void *context)
{
    (void)process, (void)context;
    return true;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    profile_remove(profile, always, NULL, NULL);
    free(profile->ticks.items);
    free(profile->modules.items);
    free(profile->frames.items);
    free(profile->symbols.items);
    free(profile->processes.items);
    free(profile->tracks.items);
    free(profile->marks.items);
    free(profile->lapses.items);
    free(profile->paths.items);
    intern_free(&profile->path_numbers);
    index_free(&profile->track_numbers);
    intern_free(&profile->texts);
    intern_free(&profile->module_numbers);
    intern_free(&profile->frame_numbers);
    free(profile);
}

void profile_free_at(struct profile **profile)
{
    profile_free(*profile);
}

const char *profile_text(struct profile *profile, const char *text)
{
    return intern_text(&profile->texts, text, text ? strlen(text) : 0);
}

uint32_t profile_module(struct profile *profile, const char *path, const uint8_t *build_id,
                        size_t build_id_size)
{
    struct module module;
    memset(&module, 0, sizeof module);
    module.path = profile_text(profile, path);
    module.build_id_size = (uint32_t)build_id_size;
    if (build_id_size)
        memcpy(module.build_id, build_id, build_id_size);
    uint32_t number = intern_number(&profile->module_numbers, &module, sizeof module);
    if (number == profile->modules.count)
        PUSH(profile->modules, module);
    return number;
}

void profile_add_lapse(struct profile *profile, struct lapse lapse)
{
    lapse.text = profile_text(profile, lapse.text);
    FOR_EACH(known, profile->lapses) {
        if (known->text == lapse.text || known - profile->lapses.items == PROFILE_MAX_LAPSES - 1) {
            known->last_ms = lapse.last_ms > known->last_ms ? lapse.last_ms : known->last_ms;
            return;
        }
    }
    PUSH(profile->lapses, lapse);
}

uint32_t profile_frame(struct profile *profile, uint32_t module, uint64_t offset)
{
    uint64_t key[] = {module, offset};
    uint32_t number = intern_number(&profile->frame_numbers, key, sizeof key);
    if (number == profile->frames.count)
        PUSH(profile->frames, (struct frame){.module = module, .offset = offset});
    return number;
}

void profile_name_frame(struct profile *profile, uint32_t frame, struct symbol symbol)
{
    profile->frames.items[frame].first_symbol = profile->symbols.count;
    profile->frames.items[frame].symbol_count = 1;
    PUSH(profile->symbols, symbol);
}

uint32_t profile_path(struct profile *profile, const struct holder_path *path)
{
    if (!path->count)
        return 0;
    /* A key has no padding, and nothing beyond the last step. */
    struct holder_path key;
    memset(&key, 0, sizeof key);
    key.count = path->count;
    key.is_cycle = path->is_cycle;
    key.is_vague = path->is_vague;
    memcpy(key.steps, path->steps, path->count * sizeof *path->steps);
    uint32_t number = intern_number(&profile->path_numbers, &key, sizeof key);
    if (number == profile->paths.count)
        PUSH(profile->paths, key);
    return number + 1;
}

struct track *profile_add_track(struct profile *profile, struct process *process, enum kind kind,
                                const uint32_t *frames, uint32_t depth)
{
    struct track *track = xmalloc(sizeof *track + depth * sizeof *frames);
    *track = (struct track){.process = process, .kind = kind, .depth = depth};
    memcpy(track->frames, frames, depth * sizeof *frames);
    PUSH(profile->tracks, track);
    PUSH(process->tracks, track);
    return track;
}

struct track_key {
    const struct profile *profile;
    const struct process *process;
    const uint32_t *frames;
    uint32_t kind, depth;
};

static uint32_t hash_of(struct track_key key)
{
    return index_hash(key.frames, key.depth * sizeof *key.frames,
                      (uintptr_t)key.process + key.kind);
}

static bool has_key(const void *context, uint32_t number)
{
    const struct track_key *key = context;
    const struct track *track = key->profile->tracks.items[number];
    return track->process == key->process && track->kind == key->kind &&
           track->depth == key->depth &&
           !memcmp(track->frames, key->frames, key->depth * sizeof *key->frames);
}

/* In batches, so that the cache misses overlap. */
bool profile_index_tracks(struct profile *profile)
{
    enum { AHEAD = 16 };
    struct index *index = &profile->track_numbers;
    struct track_key keys[AHEAD];
    uint32_t hashes[AHEAD];
    bool distinct = true;
    while (index->count < profile->tracks.count) {
        uint32_t count = 0;
        for (; count < AHEAD && index->count + count < profile->tracks.count; count++) {
            const struct track *old = profile->tracks.items[index->count + count];
            keys[count] =
                (struct track_key){profile, old->process, old->frames, old->kind, old->depth};
            index_prefetch(index, hashes[count] = hash_of(keys[count]));
        }
        for (uint32_t i = 0; i < count; i++) {
            uint32_t number = index->count;
            if (index_enter(index, hashes[i], has_key, &keys[i]) == number)
                continue;
            distinct = false;
            /* It only needs a number. Under its own hash, many such would make one long chain. */
            index_enter(index, index_hash(&number, sizeof number, 0), NULL, NULL);
        }
    }
    return distinct;
}

struct track *profile_track(struct profile *profile, struct process *process, enum kind kind,
                            const uint32_t *frames, uint32_t depth)
{
    struct track_key key = {profile, process, frames, kind, depth};
    profile_index_tracks(profile);
    uint32_t number = index_enter(&profile->track_numbers, hash_of(key), has_key, &key);
    return number < profile->tracks.count
               ? profile->tracks.items[number]
               : profile_add_track(profile, process, kind, frames, depth);
}

struct process *profile_add_process(struct profile *profile, struct process fields)
{
    struct process *process = xcalloc(1, sizeof *process);
    *process = fields;
    process->name = profile_text(profile, fields.name ?: "");
    process->program = profile_text(profile, fields.program ?: "");
    process->index = profile->processes.count;
    /* Cohorts whose thread is not known refer to this one. */
    PUSH(process->threads, (struct thread){0, profile_text(profile, "")});
    PUSH(profile->processes, process);
    return process;
}

void profile_remove(struct profile *profile, bool (*drop_process)(const struct process *, void *),
                    bool (*drop_track)(const struct track *, void *), void *context)
{
    uint32_t kept = 0;
    FOR_EACH(process, profile->processes) {
        (*process)->index = drop_process && drop_process(*process, context) ? UINT32_MAX : kept++;
        (*process)->tracks.count = 0;
    }
    kept = 0;
    FOR_EACH(each, profile->tracks) {
        struct track *track = *each;
        if (track->process->index != UINT32_MAX && !(drop_track && drop_track(track, context))) {
            profile->tracks.items[kept++] = track;
            PUSH(track->process->tracks, track);
            continue;
        }
        free(track->alive.items);
        free(track->dead.items);
        free(track->levels.items);
        free(track->portions.items);
        free(track);
    }
    if (kept < profile->tracks.count)
        index_free(&profile->track_numbers);
    profile->tracks.count = kept;
    kept = 0;
    FOR_EACH(each, profile->processes) {
        struct process *process = *each;
        if (process->index != UINT32_MAX) {
            profile->processes.items[kept++] = process;
            continue;
        }
        free(process->tracks.items);
        free(process->threads.items);
        free(process->gauges.items);
        free(process->outflows.items);
        FOR_EACH(scan, process->scans)
            free(scan->heap.items);
        free(process->scans.items);
        free(process);
    }
    profile->processes.count = kept;
}

uint32_t profile_epoch_at(const struct profile *profile, uint64_t time_ms)
{
    uint32_t low = 0, high = profile_last_tick(profile);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (profile->ticks.items[middle] >= time_ms)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uint32_t profile_nearest_tick(const struct profile *profile, uint64_t time_ms)
{
    uint32_t tick = profile_epoch_at(profile, time_ms);
    const uint64_t *ticks = profile->ticks.items;
    return tick && ticks[tick] > time_ms && time_ms - ticks[tick - 1] < ticks[tick] - time_ms
               ? tick - 1
               : tick;
}

struct cohort *track_alive(struct track *track, uint32_t birth, uint32_t thread)
{
    struct cohort wanted = {
        .birth = (uint16_t)birth, .death = EPOCH_NEVER, .thread = (uint16_t)thread};
    uint32_t low = 0, high = track->alive.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        int order = cohort_compare(&track->alive.items[middle], &wanted);
        if (order == 0)
            return &track->alive.items[middle];
        if (order > 0)
            high = middle;
        else
            low = middle + 1;
    }
    PUSH(track->alive, wanted);
    struct cohort *place = &track->alive.items[low];
    memmove(place + 1, place, (track->alive.count - 1 - low) * sizeof *place);
    *place = wanted;
    return place;
}

void track_bury(struct track *track, struct cohort cohort)
{
    /* Looking further back would cost more than the duplicates do until they are next merged. */
    enum { LOOK_BACK = 48 };
    uint32_t count = track->dead.count;
    for (uint32_t i = count; i > track->saved.dead && i + LOOK_BACK > count; i--) {
        if (cohort_compare(&track->dead.items[i - 1], &cohort) == 0) {
            cohort_merge(&track->dead.items[i - 1], &cohort);
            return;
        }
    }
    PUSH(track->dead, cohort);
}

struct level *track_level(struct track *track, uint32_t epoch, double live_bytes)
{
    if (!track->levels.count || LAST(track->levels).epoch != epoch)
        PUSH(track->levels,
             (struct level){.epoch = epoch, .low = (float)live_bytes, .high = (float)live_bytes});
    return &LAST(track->levels);
}

double track_live_bytes(const struct track *track)
{
    double bytes = 0;
    FOR_EACH(cohort, track->alive)
        bytes += cohort->mass.bytes;
    return bytes;
}

int cohort_compare(const void *one, const void *other)
{
    const struct cohort *a = one, *b = other;
    return ORDER(a->birth, b->birth)
               ?: ORDER(a->death, b->death)
                      ?: ORDER(a->thread, b->thread)
                             ?: a->death == EPOCH_NEVER
                                    ? 0
                                    : ORDER(ilogbf(a->lifetime_ms + 1), ilogbf(b->lifetime_ms + 1));
}

void cohort_merge(struct cohort *into, const struct cohort *other)
{
    mass_add(&into->mass, other->mass, 1);
    into->lifetime_ms = fmaxf(into->lifetime_ms, other->lifetime_ms);
}
