#include "profile/kept.h"

#include <math.h>

enum { RECENT_SCANS = 4 };

const struct scan *kept_scan_of(const struct process *process)
{
    const struct scan *latest = NULL;
    for (uint32_t i = process->scans.count, left = RECENT_SCANS; i-- && left--;) {
        const struct scan *scan = &process->scans.items[i];
        if (scan->certain)
            return scan;
        latest = latest ?: scan->examined ? scan : NULL;
    }
    return latest;
}

bool kept_is_taken_back(const struct track *track, bool certain)
{
    FOR_EACH(portion, track->portions)
        if (portion->state == PORTION_FREED && portion->certain >= certain)
            return true;
    return false;
}

void kept_take_back(const struct profile *profile, struct track *track, bool certain)
{
    if (kept_is_taken_back(track, certain))
        return;
    PUSH(track->portions, (struct portion){.time_ms = LAST(profile->ticks),
                                           .state = PORTION_FREED,
                                           .certain = certain});
    track->unsaved = true;
}

bool kept_refills_pool(const struct track *track)
{
    double bytes[2] = {0};
    FOR_EACH(portion, track->portions)
        bytes[portion->is_pool] += portion->bytes;
    /* A pool that doubles its chunks has half its bytes in the newest, which may still be empty. */
    return bytes[true] > 0 && 2 * bytes[true] >= bytes[false];
}

void kept_add(portion_list *portions, struct portion portion)
{
    for (uint32_t i = portions->count; i--;) {
        struct portion *like = &portions->items[i];
        if (like->time_ms != portion.time_ms || like->birth_ms != portion.birth_ms)
            break;
        if (like->state == portion.state && like->path == portion.path &&
            like->is_pool == portion.is_pool) {
            like->bytes += portion.bytes;
            like->samples += portion.samples;
            return;
        }
    }
    PUSH(*portions, portion);
}

static void vote(struct kept *kept, const struct profile *profile, const struct portion *portion)
{
    bool is_lost = portion->state == PORTION_LOST;
    kept->bytes += portion->bytes;
    *(is_lost ? &kept->lost : &kept->held) += portion->bytes;
    *(is_lost ? &kept->lost_samples : &kept->held_samples) += portion->samples;
    if (portion->path)
        PUSH(*(is_lost ? &kept->losses : &kept->holders),
             (struct holder){&profile->paths.items[portion->path - 1], portion->bytes, 0,
                             portion->samples});
}

static int by_path(const void *one, const void *other)
{
    return ORDER(((const struct holder *)one)->path, ((const struct holder *)other)->path);
}

static int by_bytes(const void *one, const void *other)
{
    return ORDER(((const struct holder *)other)->bytes, ((const struct holder *)one)->bytes)
               ?: by_path(one, other);
}

static void rank(holder_list *votes, double bytes)
{
    SORT(*votes, by_path);
    uint32_t count = 0;
    FOR_EACH(each, *votes) {
        struct holder one = *each;
        if (!count || votes->items[count - 1].path != one.path)
            votes->items[count++] = (struct holder){one.path};
        struct holder *sum = &votes->items[count - 1];
        sum->bytes += one.bytes;
        sum->share += one.bytes / bytes;
        sum->samples += one.samples;
    }
    votes->count = count;
    SORT(*votes, by_bytes);
}

static void settle(struct kept *kept)
{
    if (kept->taken_back)
        kept->lost = kept->lost_samples = kept->losses.count = 0;
    kept->certain &= kept->bytes > 0;
    kept->lost /= greater(kept->bytes, 1);
    kept->held /= greater(kept->bytes, 1);
    rank(&kept->holders, greater(kept->bytes, 1));
    rank(&kept->losses, greater(kept->bytes, 1));
}

/* A count knows the holder of all of a track. What is left of its rises lies in its live cohorts.
 */
static void vote_counted(struct kept *kept, const struct profile *profile,
                         const struct track *track, struct kept_choice choice)
{
    FOR_EACH(cohort, track->alive)
        if ((double)profile->ticks.items[cohort->birth] > choice.from_ms && cohort->mass.bytes > 0)
            vote(kept, profile,
                 &(struct portion){
                     .bytes = cohort->mass.bytes, .samples = 1, .path = track->holder});
    kept->certain = false;
}

struct kept kept_of_tracks(const struct profile *profile, const struct track *const *tracks,
                           size_t count, const struct scan *scan)
{
    return kept_of_chosen(profile, tracks, count, (struct kept_choice){scan, 0, INFINITY});
}

struct kept kept_of_chosen(const struct profile *profile, const struct track *const *tracks,
                           size_t count, struct kept_choice choice)
{
    struct kept kept = {.certain = true};
    for (size_t i = 0; i < count; i++) {
        const struct scan *chosen = choice.scan ?: kept_scan_of(tracks[i]->process);
        if (tracks[i]->holder)
            vote_counted(&kept, profile, tracks[i], choice);
        if (!chosen)
            continue;
        kept.taken_back |= kept_is_taken_back(tracks[i], chosen->certain);
        FOR_EACH(portion, tracks[i]->portions) {
            if (portion->time_ms != chosen->time_ms || portion->state == PORTION_FREED ||
                (double)portion->birth_ms < choice.from_ms ||
                (double)portion->birth_ms > choice.until_ms ||
                (choice.lost_only && portion->state != PORTION_LOST))
                continue;
            kept.certain &= chosen->certain;
            vote(&kept, profile, portion);
        }
    }
    settle(&kept);
    if (kept.lost > 2 * kept.held)
        kept.holders.count = 0;
    return kept;
}

struct kept kept_of_portions(const struct profile *profile, const portion_list *portions)
{
    struct kept kept = {.certain = true};
    double taken_back = 0;
    FOR_EACH(portion, *portions) {
        kept.certain &= portion->certain;
        if (portion->state == PORTION_FREED)
            taken_back += portion->bytes;
        else
            vote(&kept, profile, portion);
    }
    kept.bytes += taken_back;
    settle(&kept);
    kept.taken_back = taken_back > 0;
    return kept;
}

void kept_release(struct kept *kept)
{
    free(kept->holders.items);
    free(kept->losses.items);
    *kept = (struct kept){0};
}

void kept_thin(struct profile *profile)
{
    FOR_EACH(each, profile->processes) {
        struct process *process = *each;
        if (process->scans.count <= RECENT_SCANS)
            continue;
        uint32_t old = process->scans.count - RECENT_SCANS;
        for (uint32_t i = 0; i < old; i++)
            free(process->scans.items[i].heap.items);
        memmove(process->scans.items, process->scans.items + old,
                RECENT_SCANS * sizeof(struct scan));
        process->scans.count = RECENT_SCANS;
        FOR_EACH_TRACK(track, process) {
            uint32_t count = 0;
            FOR_EACH(portion, track->portions)
                if (portion->state == PORTION_FREED ||
                    portion->time_ms >= process->scans.items[0].time_ms)
                    track->portions.items[count++] = *portion;
            track->portions.count = count;
        }
    }
}

void kept_cut(struct profile *profile)
{
    uint64_t now_ms = LAST(profile->ticks);
    FOR_EACH(each, profile->processes) {
        struct process *process = *each;
        if (!process->scans.count)
            continue;
        for (; process->scans.count && LAST(process->scans).time_ms > now_ms;
             process->scans.count--)
            free(LAST(process->scans).heap.items);
        FOR_EACH_TRACK(track, process)
            while (track->portions.count && LAST(track->portions).time_ms > now_ms)
                track->portions.count--;
    }
}
