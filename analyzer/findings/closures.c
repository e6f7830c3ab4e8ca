/*
 * One leak in a Haskell heap is several sorts of closure: a thunk, its function and a boxed number,
 * or a record, the map that holds it and its strings. The user's code heads a finding before the
 * user's constructors do, and those before a library's. The rest join what they grow in step with.
 */
#include "findings/closures.h"

#include <math.h>

#include "symbols/haskell.h"
#include "trend/rules.h"
#include "trend/sparse.h"

/* Standard errors by which a sort must rise to make a finding, and to be a part of one. */
enum { FINDING_ERRORS = 8, PART_ERRORS = 4 };

enum { LEAST_ARRAY_BYTES = 16384 };

/* A function closure is a lambda of the user's. A thunk may be from library code that was inlined.
 */
enum rank { RANK_FUNCTION, RANK_THUNK, RANK_CONSTRUCTOR, RANK_LIBRARY, RANK_PRIMITIVE };

struct part {
    struct member *member;
    uint32_t place;
    enum rank rank;
    bool established;
};

static void set_occupied(struct history *history, const struct process *process)
{
    history_set_meters(history, process, (double[METER_COUNT]){[METER_HEAP] = 1});
}

static enum haskell_label label_of(const struct places *places, const struct member *member)
{
    struct path path;
    places_path(places, member->track, &path);
    return (enum haskell_label)place_at(places, &path, path.length - 1)->offset;
}

static struct part part_of(const struct places *places, struct member *member)
{
    struct path path;
    places_path(places, member->track, &path);
    struct part part = {member, member->site};
    /* Without names, the function that a thunk applies is all that ties it to anything. */
    if (!places->all.items[part.place].symbol.function && path.length > 2)
        part.place = path.places[path.length - 2];
    const struct place *place = &places->all.items[part.place];
    if (place->roles & ROLE_PLUMBING)
        part.rank =
            starts_with(place->symbol.function ?: "", "ghc-prim:") ? RANK_PRIMITIVE : RANK_LIBRARY;
    else if (label_of(places, member) == HASKELL_CONSTRUCTOR)
        part.rank = RANK_CONSTRUCTOR;
    else if (label_of(places, member) == HASKELL_THUNK)
        part.rank = RANK_THUNK;
    return part;
}

/* The floor rule finds what the sparse one cannot: a leak that began late, or lies under peaks. */
static bool judge(struct part *part, const struct history *counts, const struct history *occupied)
{
    struct trend trend = {.verdict = VERDICT_LEAK};
    part->established = sparse_rule(counts, occupied, FINDING_ERRORS, &trend.growth);
    if (!part->established) {
        trend = trend_find(counts, false);
        /* Sparse counts of anything that rises look like doublings. Only an array's really are. */
        const struct timeline *timeline = counts->timeline;
        const struct mass *kept = &part->member->outline->kept;
        double lull_ms = timeline->busy_ms - trend.growth.until_ms;
        part->established = verdict_is_finding(trend.verdict) &&
                            (kept->bytes >= LEAST_ARRAY_BYTES * kept->blocks ||
                             lull_ms <= (timeline->busy_ms - timeline_start(timeline)) / 4);
    }
    if (!part->established && !sparse_rule(counts, occupied, PART_ERRORS, &trend.growth))
        return false;
    trend.verdict = VERDICT_LEAK;
    member_set_trend(part->member, &trend);
    return true;
}

static int leaders_first(const void *one, const void *other)
{
    const struct part *a = one, *b = other;
    return ORDER(a->rank, b->rank)
               ?: ORDER(b->member->trend->growth.rate, a->member->trend->growth.rate);
}

/* Closures a minute, which only the sparse rule gives. */
static double pace_of(const struct member *member)
{
    const struct mass *kept = &member->outline->kept;
    return kept->bytes > 0 ? member->trend->growth.rate * kept->blocks / kept->bytes : 0;
}

static bool in_step(const struct member *one, const struct member *other)
{
    double fewer = fmin(pace_of(one), pace_of(other));
    double ratio = fewer > 0 ? fmax(pace_of(one), pace_of(other)) / fewer : INFINITY;
    return ratio < 4.5 && fabs(ratio / round(ratio) - 1) <= 0.15;
}

/* Thunks of two functions are two leaks, however alike they grow. */
static struct group *home_of(const struct places *places, const struct part *part,
                             const group_list *found)
{
    FOR_EACH(group, *found)
        if (places->all.items[group->place].function == places->all.items[part->place].function)
            return group;
    FOR_EACH(group, *found)
        if ((part->rank > RANK_THUNK ||
             label_of(places, group->members.items[0]) != label_of(places, part->member)) &&
            in_step(group->members.items[0], part->member))
            return group;
    return part->rank >= RANK_LIBRARY && found->count == 1 ? found->items : NULL;
}

static void disband(struct group *group)
{
    FOR_EACH(member, group->members) {
        member_set_trend(*member, NULL);
        (*member)->claimed = false;
    }
    free(group->members.items);
}

/*
 * A ForeignPtr that dies old keeps its C memory until a major collection, which looks just like a
 * leak. So a finding is held back if the finalizers that wait could free about as many blocks.
 */
static void hold_back_finalizable(const struct places *places, const struct subject *subject,
                                  group_list *groups)
{
    enum { LEAST_WAITING = 8, BLOCKS_PER_FINALIZER = 4 };
    double waiting = 0;
    FOR_EACH_TRACK(track, subject->process)
        if (track->ageless && track->depth &&
            label_of(places, &(struct member){.track = track}) == HASKELL_DEAD_WEAK)
            waiting += track_outline(&subject->timeline, track, NULL, NULL).kept.blocks;
    uint32_t kept = 0;
    FOR_EACH(group, *groups) {
        const struct growth *growth = &group->trend.growth;
        double blocks = growth->blocks * (growth->until_ms - growth->from_ms) / MINUTE_MS;
        if (waiting < LEAST_WAITING || blocks <= 0 || blocks > BLOCKS_PER_FINALIZER * waiting) {
            groups->items[kept++] = *group;
            continue;
        }
        disband(group);
    }
    groups->count = kept;
}

void groups_add_closures(const struct places *places, const struct subject *subject,
                         group_list *groups)
{
    const struct timeline *timeline = &subject->timeline;
    if (!timeline->spare)
        return;
    hold_back_finalizable(places, subject, groups);
    __attribute__((cleanup(history_release))) struct history counts, occupied;
    history_init(&counts, timeline);
    history_init(&occupied, timeline);
    set_occupied(&occupied, subject->process);

    AUTO_FREE ARRAY(struct part) parts = {0};
    bool any = false;
    for (uint32_t i = 0; i < subject->member_count && subject->judged; i++) {
        struct member *member = &subject->members[i];
        if (!member_is_closures(subject, member) || member_is_spare(subject, member) ||
            member->outline->late_bytes < subject->least_late_bytes || member->site == NO_PLACE ||
            label_of(places, member) == HASKELL_DEAD_WEAK)
            continue;
        struct part part = part_of(places, member);
        history_set(&counts, member->track, subject->threads);
        if (judge(&part, &counts, &occupied))
            PUSH(parts, part);
        any |= part.established;
    }
    SORT(parts, leaders_first);

    AUTO_FREE group_list found = {0};
    FOR_EACH(part, parts) {
        struct group *group = home_of(places, part, &found);
        if (!any || (!group && !part->established && part->rank >= RANK_LIBRARY)) {
            member_set_trend(part->member, NULL);
            continue;
        }
        if (!group) {
            PUSH(found, (struct group){.place = part->place, .trend.verdict = VERDICT_TOO_EARLY});
            group = &LAST(found);
        }
        PUSH(group->members, part->member);
        growth_add(&group->trend.growth, &part->member->trend->growth);
        group->trend.verdict = part->established ? VERDICT_LEAK : group->trend.verdict;
    }
    FOR_EACH(group, found) {
        if (verdict_is_finding(group->trend.verdict)) {
            PUSH(*groups, *group);
            continue;
        }
        disband(group);
    }
}

bool closures_uncounted(const struct timeline *timeline, const struct process *process)
{
    enum { PARTS = 8, LEAST_PARTS = 5 };
    if (!timeline->spare)
        return false;
    double start = timeline_start(timeline), width = timeline_end(timeline) - start;
    unsigned parts = 0;
    for (uint32_t tick = timeline->first + 1; tick <= timeline->last && width > 0; tick++)
        if (timeline->counted[tick])
            parts |= 1U << (int)fmin((timeline->ms[tick] - start) / width * PARTS, PARTS - 1);
    if (__builtin_popcount(parts >> 1) >= LEAST_PARTS && parts >> (PARTS - 2))
        return false;
    __attribute__((cleanup(history_release))) struct history occupied;
    history_init(&occupied, timeline);
    set_occupied(&occupied, process);
    return trend_drift(&occupied) * width / MINUTE_MS > 4 * trend_least_bytes(width);
}
