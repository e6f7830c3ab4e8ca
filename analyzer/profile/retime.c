#include "profile/retime.h"

#include <math.h>

#include "profile/kept.h"

enum {
    MAX_TICKS = 448,
    /* An epoch is at most this fraction of the run, and this fraction of its own age. */
    EPOCHS_PER_RUN = 64,
    EPOCHS_PER_AGE = 12,
    /* Too few to say anything about a process. */
    LEAST_PROCESS_EPOCHS = 4,
    /* No window's cutoff is near a lifetime this short, once the run is long enough to drop it. */
    BRIEF_LIFETIME_MS = 15000,
    MAX_MARKS = 4096,
};

/* Of tracks in memory. A recording takes about a fifth as much. */
#define MAX_TRACK_BYTES (96e6)
#define SHED_TO_BYTES (56e6)

static double bare_bytes(const struct track *track)
{
    return (double)(sizeof *track + 64 + track->depth * sizeof *track->frames +
                    track->alive.room * sizeof(struct cohort));
}

static double full_bytes(const struct track *track)
{
    return bare_bytes(track) + (double)(track->dead.room * sizeof(struct cohort) +
                                        track->levels.room * sizeof(struct level) +
                                        track->portions.room * sizeof(struct portion));
}

static double total_bytes(const struct profile *profile)
{
    double bytes = 0;
    FOR_EACH(track, profile->tracks)
        bytes += full_bytes(*track);
    return bytes;
}

bool profile_needs_coarsening(const struct profile *profile)
{
    return profile->ticks.count >= MAX_TICKS ||
           (profile->ticks.count % 4 == 0 && total_bytes(profile) > MAX_TRACK_BYTES);
}

/* Returns the new count. Empty cohorts go. */
static uint32_t merge_cohorts(struct cohort *cohorts, uint32_t count)
{
    uint32_t ordered = 1;
    while (ordered < count && cohort_compare(&cohorts[ordered - 1], &cohorts[ordered]) <= 0)
        ordered++;
    if (ordered < count)
        qsort(cohorts, count, sizeof *cohorts, cohort_compare);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (kept && cohort_compare(&cohorts[kept - 1], &cohorts[i]) == 0)
            cohort_merge(&cohorts[kept - 1], &cohorts[i]);
        else if (cohorts[i].mass.samples > 0)
            cohorts[kept++] = cohorts[i];
    }
    return kept;
}

static void tidy_track(struct track *track)
{
    track->alive.count = merge_cohorts(track->alive.items, track->alive.count);
    track->dead.count = merge_cohorts(track->dead.items, track->dead.count);
    SHRINK(track->alive);
    SHRINK(track->dead);
    SHRINK(track->levels);
    SHRINK(track->portions);
    track->saved = (struct track_saved){0};
}

void profile_tidy(struct profile *profile)
{
    FOR_EACH(track, profile->tracks)
        tidy_track(*track);
}

/* Fills in the new number of each epoch, and leaves only the ticks that stay. */
static void choose_ticks(struct profile *profile, uint16_t *renumbered)
{
    uint64_t *ticks = profile->ticks.items, now = LAST(profile->ticks);
    uint32_t last = profile_last_tick(profile), kept = 0;
    for (uint32_t tick = 1; tick <= last; tick++) {
        renumbered[tick] = (uint16_t)(kept + 1);
        uint64_t end = ticks[tick < last ? tick + 1 : last], width = end - ticks[kept];
        if (tick == last || width * EPOCHS_PER_RUN > now || width * EPOCHS_PER_AGE > now - end)
            ticks[++kept] = ticks[tick];
    }
    profile->ticks.count = kept + 1;
}

/* An old epoch without a level sat at the live bytes, which the merged extremes must cover. */
static void merge_levels(struct track *track, const uint16_t *renumbered, uint32_t last,
                         double *live)
{
    if (!track->levels.count)
        return;
    memset(live, 0, (last + 1) * sizeof *live);
    FOR_EACH(cohort, track->alive)
        live[cohort->birth] += cohort->mass.bytes;
    FOR_EACH(cohort, track->dead) {
        live[cohort->birth] += cohort->mass.bytes;
        live[cohort->death] -= cohort->mass.bytes;
    }
    for (uint32_t epoch = 1; epoch <= last; epoch++)
        live[epoch] += live[epoch - 1];

    uint32_t kept = 0;
    FOR_EACH(each, track->levels) {
        struct level level = *each;
        level.low = fminf(level.low, (float)fmax(live[level.epoch], 0));
        level.high = fmaxf(level.high, (float)live[level.epoch]);
        level.epoch = renumbered[level.epoch];
        struct level *into = &track->levels.items[kept ? kept - 1 : 0];
        if (!kept || into->epoch != level.epoch) {
            track->levels.items[kept++] = level;
            continue;
        }
        into->low = fminf(into->low, level.low);
        into->high = fmaxf(into->high, level.high);
        into->bytes += level.bytes;
        into->blocks += level.blocks;
        into->samples += level.samples;
    }
    track->levels.count = kept;
}

static void renumber_track(struct track *track, const uint16_t *renumbered, double brief_ms)
{
    FOR_EACH(cohort, track->alive)
        cohort->birth = renumbered[cohort->birth];
    FOR_EACH(cohort, track->dead) {
        cohort->birth = renumbered[cohort->birth];
        cohort->death = renumbered[cohort->death];
        if (cohort->birth == cohort->death && cohort->lifetime_ms < brief_ms)
            cohort->mass.samples = 0;
    }
    track->forgotten = renumbered[track->forgotten];
    tidy_track(track);
}

static void merge_gauges(struct process *process, const uint16_t *renumbered)
{
    uint32_t kept = 0;
    FOR_EACH(gauge, process->gauges) {
        gauge->epoch = renumbered[gauge->epoch];
        struct gauge *into = &process->gauges.items[kept ? kept - 1 : 0];
        if (!kept || into->epoch != gauge->epoch) {
            process->gauges.items[kept++] = *gauge;
            continue;
        }
        into->paused_ms += gauge->paused_ms;
        for (size_t i = 0; i < METER_COUNT; i++) {
            into->meters[i].low = fmin(into->meters[i].low, gauge->meters[i].low);
            into->meters[i].high = fmax(into->meters[i].high, gauge->meters[i].high);
            into->meters[i].last = gauge->meters[i].last;
        }
    }
    process->gauges.count = kept;
}

static int by_epoch_and_size(const void *one, const void *other)
{
    const struct outflow *a = one, *b = other;
    return ORDER(a->epoch, b->epoch) ?: ORDER(a->size, b->size);
}

static void merge_outflows(struct process *process, const uint16_t *renumbered)
{
    FOR_EACH(outflow, process->outflows)
        outflow->epoch = renumbered[outflow->epoch];
    SORT(process->outflows, by_epoch_and_size);
    uint32_t kept = 0;
    FOR_EACH(outflow, process->outflows) {
        if (kept && !by_epoch_and_size(&process->outflows.items[kept - 1], outflow))
            process->outflows.items[kept - 1].bytes += outflow->bytes;
        else
            process->outflows.items[kept++] = *outflow;
    }
    process->outflows.count = kept;
}

static bool is_brief(const struct process *process, void *context)
{
    struct profile *profile = context;
    /* The first process names the run. */
    bool brief = process->end_ms && process->gauges.count < LEAST_PROCESS_EPOCHS &&
                 process != profile->processes.items[0];
    profile->brief_processes += brief;
    return brief;
}

static bool is_empty(const struct track *track, void *context)
{
    (void)context;
    return !track->alive.count && !track->dead.count && !track->levels.count &&
           !track->portions.count;
}

/* Keeps what the age rule needs: the survivors, and one cohort for each length of life. */
static void forget(struct track *track, uint32_t last, bool wholly)
{
    FOR_EACH(cohort, track->dead) {
        cohort->birth = cohort->death = (uint16_t)last;
        cohort->thread = 0;
    }
    track->levels.count = 0;
    if (wholly || !track->alive.count)
        track->dead.count = 0;
    if (wholly)
        track->alive.count = track->portions.count = 0;
    track->forgotten = last;
    tidy_track(track);
}

struct ranked {
    double worth;
    struct track *track;
};

static int by_worth(const void *one, const void *other)
{
    return ORDER(((const struct ranked *)one)->worth, ((const struct ranked *)other)->worth);
}

static void shed(struct profile *profile)
{
    double bytes = total_bytes(profile);
    if (bytes <= SHED_TO_BYTES)
        return;
    AUTO_FREE ARRAY(struct ranked) ranking = {0};
    FOR_EACH(track, profile->tracks) {
        /* Bytes that are held count for more than a peak that has passed. */
        double worth = (*track)->process->end_ms ? 0 : track_live_bytes(*track), peak = 0;
        FOR_EACH(level, (*track)->levels)
            peak = fmax(peak, level->high);
        PUSH(ranking, (struct ranked){(worth + peak / 16) / full_bytes(*track), *track});
    }
    SORT(ranking, by_worth);
    FOR_EACH(each, ranking) {
        if (bytes <= SHED_TO_BYTES)
            break;
        bytes -= full_bytes(each->track);
        forget(each->track, profile_last_tick(profile), each->track->process->end_ms);
        bytes += is_empty(each->track, NULL) ? 0 : full_bytes(each->track);
    }
}

void profile_coarsen(struct profile *profile)
{
    uint32_t last = profile_last_tick(profile);
    AUTO_FREE uint16_t *renumbered = xcalloc(last + 1, sizeof *renumbered);
    AUTO_FREE double *live = xcalloc(last + 1, sizeof *live);
    double brief_ms = fmin(BRIEF_LIFETIME_MS, (double)LAST(profile->ticks) / 256);
    choose_ticks(profile, renumbered);
    kept_thin(profile);
    FOR_EACH(process, profile->processes) {
        merge_gauges(*process, renumbered);
        merge_outflows(*process, renumbered);
    }
    FOR_EACH(track, profile->tracks) {
        merge_levels(*track, renumbered, last, live);
        renumber_track(*track, renumbered, brief_ms);
    }
    profile_remove(profile, is_brief, is_empty, profile);
    shed(profile);
    profile_remove(profile, NULL, is_empty, NULL);
    if (profile->marks.count > MAX_MARKS) {
        memmove(profile->marks.items, &LAST(profile->marks) + 1 - MAX_MARKS,
                MAX_MARKS * sizeof *profile->marks.items);
        profile->marks.count = MAX_MARKS;
    }
}

static void cut_track(struct track *track, uint32_t last)
{
    FOR_EACH(cohort, track->dead) {
        if (cohort->death <= last)
            continue;
        struct cohort revived = {cohort->birth, EPOCH_NEVER, cohort->thread, true, 0, cohort->mass};
        PUSH(track->alive, revived);
        cohort->mass.samples = 0;
    }
    /* Of a forgotten past only the survivors are known, and those alone would look like a leak. */
    FOR_EACH(cohort, track->alive)
        if (cohort->birth > last || track->forgotten > last)
            cohort->mass.samples = 0;
    while (track->levels.count && LAST(track->levels).epoch > last)
        track->levels.count--;
    tidy_track(track);
}

static bool is_unborn(const struct process *process, void *context)
{
    return process->start_ms > *(const uint64_t *)context;
}

void profile_cut(struct profile *profile, uint32_t last_tick)
{
    uint64_t now_ms = profile->ticks.items[last_tick];
    profile->finished &= last_tick == profile_last_tick(profile);
    profile->ticks.count = last_tick + 1;
    kept_cut(profile);
    FOR_EACH(track, profile->tracks)
        cut_track(*track, last_tick);
    FOR_EACH(each, profile->processes) {
        struct process *process = *each;
        if (process->end_ms > now_ms) {
            process->end_ms = 0;
            process->ending = (struct ending){0};
        }
        while (process->gauges.count && LAST(process->gauges).epoch > last_tick)
            process->gauges.count--;
        while (process->outflows.count && LAST(process->outflows).epoch > last_tick)
            process->outflows.count--;
    }
    while (profile->marks.count && LAST(profile->marks).time_ms > now_ms)
        profile->marks.count--;
    uint32_t kept = 0;
    FOR_EACH(lapse, profile->lapses) {
        lapse->last_ms = lapse->last_ms < now_ms ? lapse->last_ms : now_ms;
        if (lapse->first_ms <= now_ms)
            profile->lapses.items[kept++] = *lapse;
    }
    profile->lapses.count = kept;
    profile_remove(profile, is_unborn, is_empty, &now_ms);
}

static uint64_t moved(const struct profile *profile, const uint64_t *ticks, uint64_t time_ms)
{
    return ticks[profile_nearest_tick(profile, time_ms)];
}

void profile_rescale(struct profile *profile, double units_per_ms)
{
    double factor = profile->timebase.units_per_ms / units_per_ms;
    AUTO_FREE uint64_t *ticks = xcalloc(profile->ticks.count, sizeof *ticks);
    for (uint32_t i = 1; i < profile->ticks.count; i++)
        ticks[i] = (uint64_t)fmax(fmin((double)profile->ticks.items[i] * factor, 1e15),
                                  (double)ticks[i - 1] + 1);
    FOR_EACH(each, profile->processes) {
        struct process *process = *each;
        process->start_ms = (uint64_t)fmin((double)process->start_ms * factor, 1e15);
        process->end_ms = moved(profile, ticks, process->end_ms);
    }
    FOR_EACH(track, profile->tracks)
        FOR_EACH(cohort, (*track)->dead)
            cohort->lifetime_ms *= (float)factor;
    memcpy(profile->ticks.items, ticks, profile->ticks.count * sizeof *ticks);
    profile->timebase.units_per_ms = units_per_ms;
}
