#include "profile/census.h"

#include <math.h>

struct entry {
    UT_hash_handle hh;
    struct track *track; /* the key */
    struct stock counted, last;
};

struct census {
    struct profile *profile;
    struct process *process;
    enum kind kind;
    struct entry *entries; /* of the tracks that hold something, or have a running total */
};

struct census *census_new(struct profile *profile, struct process *process, enum kind kind)
{
    struct census *census = xcalloc(1, sizeof *census);
    *census = (struct census){profile, process, kind, NULL};
    return census;
}

void census_free(struct census *census)
{
    if (!census)
        return;
    struct entry *entry = census->entries;
    HASH_CLEAR(hh, census->entries);
    for (struct entry *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
    free(census);
}

struct track *census_count(struct census *census, const uint32_t *frames, uint32_t depth,
                           struct stock stock)
{
    struct track *track =
        profile_track(census->profile, census->process, census->kind, frames, depth);
    struct entry *entry;
    HASH_FIND_PTR(census->entries, &track, entry);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->track = track;
        track->ageless = true;
        HASH_ADD_PTR(census->entries, track, entry);
    }
    entry->counted.bytes += stock.bytes;
    entry->counted.blocks += stock.blocks;
    entry->counted.samples += stock.samples;
    entry->counted.allocated_bytes += stock.allocated_bytes;
    entry->counted.allocated_blocks += stock.allocated_blocks;
    return track;
}

/* The newest bytes go first, so the cohorts that stay alive trace the floor. */
static void release(const struct profile *profile, struct track *track, double bytes)
{
    for (uint32_t i = track->alive.count; bytes > 0 && i--;) {
        struct cohort *cohort = &track->alive.items[i], dead = *cohort;
        if (cohort->mass.bytes <= 0)
            continue;
        double share = bytes + 0.5 < cohort->mass.bytes ? bytes / cohort->mass.bytes : 1;
        dead.death = (uint16_t)profile_last_tick(profile);
        dead.lifetime_ms = (float)(LAST(profile->ticks) - profile->ticks.items[cohort->birth]);
        dead.mass = (struct mass){0};
        mass_add(&dead.mass, cohort->mass, share);
        mass_add(&cohort->mass, dead.mass, -1);
        dead.mass.samples = fmax(dead.mass.samples, 1);
        cohort->mass.samples = share < 1 ? fmax(cohort->mass.samples, 1) : 0;
        cohort->unsaved = true;
        track_bury(track, dead);
        bytes -= dead.mass.bytes;
    }
}

static void enter(const struct profile *profile, struct entry *entry)
{
    const struct stock *now = &entry->counted, *last = &entry->last;
    struct track *track = entry->track;
    double change = now->bytes - last->bytes;
    struct mass born = {0};
    if (change > 0) {
        double samples = now->samples ?: now->blocks;
        double weight = now->samples > 0 ? now->bytes / now->samples : 0;
        mass_add(&born, (struct mass){now->bytes, now->bytes * weight, now->blocks, samples},
                 change / now->bytes);
        struct cohort *cohort = track_alive(track, profile_last_tick(profile), 0);
        mass_add(&cohort->mass, born, 1);
        /* A cohort without a sample counts as empty. */
        cohort->mass.samples = fmax(cohort->mass.samples, 1);
        cohort->unsaved = true;
    }
    release(profile, track, -change);
    double traffic = fmax(now->allocated_bytes - last->allocated_bytes, born.bytes);
    if (change == 0 && traffic <= 0)
        return;
    struct level *level = track_level(track, profile_last_tick(profile), now->bytes);
    double blocks = fmax(now->allocated_blocks - last->allocated_blocks, born.blocks);
    level->bytes += traffic;
    level->blocks += (float)blocks;
    level->samples += (float)(now->samples > 0 ? traffic * now->samples / now->bytes : blocks);
    track->unsaved = true;
}

double census_close(struct census *census)
{
    double bytes = 0;
    struct entry *entry, *next;
    HASH_ITER(hh, census->entries, entry, next)
    {
        /* Some formats leave out a stack while it holds nothing, and then go on with its totals. */
        struct stock *counted = &entry->counted;
        counted->allocated_bytes = fmax(counted->allocated_bytes, entry->last.allocated_bytes);
        counted->allocated_blocks = fmax(counted->allocated_blocks, entry->last.allocated_blocks);
        enter(census->profile, entry);
        bytes += counted->bytes;
        entry->last = *counted;
        entry->counted = (struct stock){0};
        /* Coarsening may free a track that holds nothing. */
        if (entry->last.bytes <= 0 && entry->last.allocated_bytes <= 0) {
            HASH_DEL(census->entries, entry);
            free(entry);
        }
    }
    return bytes;
}
