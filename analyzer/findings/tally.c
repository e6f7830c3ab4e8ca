#include "findings/tally.h"

#include <math.h>

#include "base/buckets.h"
#include "base/progress.h"
#include "findings/closures.h"

/* When one process added to a site. */
struct tally_span {
    uint32_t site;
    double from_ms, until_ms;
    struct growth growth;
};

static struct growth in_run_time(struct growth growth, const struct timeline *timeline)
{
    growth.from_ms = timeline_run_ms(timeline, growth.from_ms);
    growth.until_ms = timeline_run_ms(timeline, growth.until_ms);
    growth.began_ms = timeline_run_ms(timeline, growth.began_ms);
    growth.stopped_ms = growth.stopped_ms ? timeline_run_ms(timeline, growth.stopped_ms) : 0;
    return growth;
}

/* The floor at each point, and for a leak the blocks that were never freed, which peaks cannot
 * hide. */
static void add_series(struct site *site, const struct history *history, const struct trend *trend)
{
    enum verdict verdict = trend->verdict;
    const struct timeline *timeline = history->timeline;
    double start = timeline_start(timeline), width = timeline_end(timeline) - start;
    double kept = 0, counted = 0;
    uint32_t cutoff = timeline_tick(timeline, trend->growth.until_ms);
    uint32_t epoch = 0,
             last = verdict == VERDICT_GROWING ? history_settled_end(history) : timeline->last;
    for (int point = 0; point < SERIES_POINTS; point++) {
        double low = INFINITY, end_ms = start + width * (point + 1) / SERIES_POINTS;
        for (uint32_t end = timeline_tick(timeline, end_ms); epoch <= end; epoch++) {
            kept += history->epochs[epoch].kept.bytes;
            counted = epoch <= cutoff ? kept : counted;
            if (epoch > timeline->first && epoch <= last)
                low = lesser(low, history->epochs[epoch].low);
        }
        /* Some of its stacks may have been torn down, and others not. */
        if (point == SERIES_POINTS - 1 && verdict == VERDICT_GROWING &&
            timeline->closing <= timeline->last)
            low = fmax(low, site->series[point - 1]);
        /* Younger blocks than the rule counted may yet be freed. */
        double leaked =
            lesser(kept, counted + trend->growth.rate * greater(end_ms - timeline->ms[cutoff], 0) /
                                       MINUTE_MS);
        site->series[point] += verdict == VERDICT_LEAK ? leaked
                               : isinf(low) ? history->epochs[epoch <= last ? epoch - 1 : last].live
                                            : low;
    }
}

static double bytes_at_peak(const struct subject *subject, struct bytes_at own)
{
    return own.live + (own.high - own.live) * subject->peak_reach;
}

static void add_shares(struct site *site, const struct subject *subject, const struct group *group)
{
    const struct timeline *timeline = &subject->timeline;
    double flagged = 0, thin = 0, total = group->trend.growth.rate;
    FOR_EACH(member, group->members) {
        flagged += (*member)->trend->growth.rate;
        thin += (*member)->trend->growth.rate > 0 ? 0 : (*member)->outline->kept.bytes;
    }
    if (!site->shares.count)
        SET_ROOM(site->shares, group->members.count);
    /* The unflagged members share what the others leave of the group's rate. */
    double scale = flagged > total || thin <= 0 ? total / fmax(flagged, 1e-9) : 1;
    FOR_EACH(each, group->members) {
        const struct member *member = *each;
        double rate = member->trend->growth.rate > 0
                          ? member->trend->growth.rate * scale
                          : (total - flagged * scale) * member->outline->kept.bytes / fmax(thin, 1);
        const struct outline *outline = member->outline;
        double before = timeline->first ? track_bytes_at(timeline, member->track, subject->threads,
                                                         timeline->origin + timeline->first)
                                              .live
                                        : 0;
        PUSH(site->shares,
             (struct share){member->track,
                            verdict_is_finding(group->trend.verdict) ? fmax(rate, 0) : 0,
                            outline->kept.bytes, outline->kept.blocks, member->traffic.bytes,
                            member->traffic.blocks, outline->kept.bytes - before,
                            bytes_at_peak(subject, outline->at_peak), member->depth});
    }
}

/* The one whose share would come first, if none has a rate. */
static struct member *largest_of(const member_list *members)
{
    struct member *largest = members->items[0];
    FOR_EACH(member, *members)
        if ((ORDER(largest->outline->kept.bytes, (*member)->outline->kept.bytes)
                 ?: ORDER((*member)->depth, largest->depth)) < 0)
            largest = *member;
    return largest;
}

/* Too few dumps for a verdict still differ from one another. */
static double plain_slope(const struct history *history)
{
    const struct timeline *timeline = history->timeline;
    uint32_t first = timeline->first ?: 1;
    if (!timeline->imported || first >= timeline->last ||
        timeline->ms[first] >= timeline_end(timeline))
        return 0;
    return (history->epochs[timeline->last].live - history->epochs[first].live) /
           (timeline_end(timeline) - timeline->ms[first]) * MINUTE_MS;
}

void tally_add(struct tally *tally, const struct subject *subject, const struct history *history,
               const struct group *group)
{
    const struct timeline *timeline = &subject->timeline;
    enum kind kind = group->members.items[0]->kind;
    uint64_t key[] = {group->place, kind, (uintptr_t)subject->process->program};
    uint32_t number = intern_number(&tally->numbers, key, sizeof key);
    bool is_new = number == tally->sites->count;
    if (is_new)
        PUSH(*tally->sites, (struct site){.place = group->place, .kind = kind});
    EXTEND(tally->last_process, number + 1);
    struct site *site = &tally->sites->items[number];

    struct site part = {.trend = group->trend};
    part.trend.growth = in_run_time(group->trend.growth, timeline);
    add_series(&part, history, &group->trend);
    double live = history->epochs[timeline->last].live;
    part.held = group->trend.verdict == VERDICT_LEAK ? part.series[SERIES_POINTS - 1]
                : group->trend.verdict == VERDICT_GROWING
                    ? history->epochs[history_settled_end(history)].live
                    : live;
    bool leads = verdict_is_finding(part.trend.verdict)
                     ? part.trend.growth.rate > site->trend.growth.rate
                     : part.held > site->held / fmax(site->process_count, 1);
    double ceiling = site->trend.ceiling + part.trend.ceiling;
    if (is_new || leads) {
        site->trend = part.trend;
        site->process = subject->process;
        site->replaces = group->replaces;
    }
    site->trend.ceiling = ceiling;
    site->process_count += tally->last_process.items[number] != subject->process;
    tally->last_process.items[number] = subject->process;
    site->held += part.held;
    site->drift += subject->judged ? trend_drift(history) : plain_slope(history);
    site->change += live - (timeline->first ? history->epochs[timeline->first].live : 0);
    for (int point = 0; point < SERIES_POINTS; point++)
        site->series[point] += part.series[point];
    double peak = 0;
    for (uint32_t epoch = timeline->first + 1; epoch <= timeline->last; epoch++) {
        peak = greater(peak, history->epochs[epoch].high);
        site->allocated += history->epochs[epoch].allocated_bytes;
    }
    site->peak = fmax(site->peak, peak);
    struct member *largest = tally->brief ? largest_of(&group->members) : NULL;
    add_shares(site, subject,
               largest ? &(struct group){{&largest, 1, 1}, .trend = group->trend} : group);
    if (part.trend.growth.rate > 0)
        PUSH(tally->spans,
             (struct tally_span){number, timeline->run_ms[timeline->first],
                                 timeline->run_ms[timeline->last], part.trend.growth});
}

/* Members, each with a site that it counts towards: a kind, then a place or one more for none. */
struct entries {
    member_list members;
    ARRAY(uint32_t) keys;
    uint32_t keys_per_kind;
};

static void enter(struct entries *entries, struct member *member, uint32_t place)
{
    PUSH(entries->members, member);
    PUSH(entries->keys, member->kind * entries->keys_per_kind +
                            (place == NO_PLACE ? entries->keys_per_kind - 1 : place));
}

static struct entries entries_of(const struct places *places, const struct subject *subject,
                                 bool inclusive)
{
    struct entries entries = {.keys_per_kind = places->all.count + 1};
    /* Inclusive figures are by function, under the first of its places. */
    AUTO_FREE uint32_t *first_place =
        xcalloc(inclusive ? places->function_count : 0, sizeof(uint32_t));
    for (uint32_t i = places->all.count; inclusive && i--;)
        first_place[places->all.items[i].function] = i;
    for (struct member *member = subject->members;
         member < subject->members + subject->member_count; member++) {
        if (!inclusive && !member->claimed)
            enter(&entries, member, member->site);
        for (uint32_t at = member->position; inclusive && at < member->path->length; at++) {
            uint32_t place = first_place[gist_at(places, member->path, at).function];
            if (at == member->position || !(places->all.items[place].roles & ROLE_PLUMBING))
                enter(&entries, member, place);
        }
    }
    return entries;
}

static void describe(struct group *group, const struct subject *subject,
                     const struct history *history, bool inclusive)
{
    group->trend = trend_describe(history);
    group->replaces = false;
    FOR_EACH(member, group->members)
        group->replaces |= !inclusive && verdict_is_finding((*member)->trend->verdict);
    if (group->replaces)
        group->trend = (struct trend){.verdict = VERDICT_PLATEAU, .ceiling = group->trend.ceiling};
    /* A process that was not judged cannot be cleared, and must not keep others from it. */
    if (!subject->judged || member_is_spare(subject, LAST(group->members)))
        group->trend.ceiling = 0;
}

void tally_others(struct tally *tally, const struct places *places, const struct subject *subject,
                  const struct selection *selection)
{
    struct entries entries = entries_of(places, subject, selection->inclusive);
    uint32_t key_count = KIND_COUNT * entries.keys_per_kind;
    AUTO_BUCKETS struct buckets buckets =
        buckets_of(entries.keys.items, entries.keys.count, key_count);
    AUTO_FREE struct member **members = xmalloc(buckets.count * sizeof(struct member *));
    for (uint32_t at = 0; entries.members.items && at < buckets.count; at++)
        members[at] = entries.members.items[buckets.order[at]];
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    struct group group = {0};
    progress_step("summing sites", buckets.count);
    for (uint32_t at = 0, key = 0; at < buckets.count; key++) {
        if (at == buckets.starts[key + 1])
            continue;
        progress_at(at);
        /* One loop for all sites, so that it fetches ahead across the small ones. */
        history_clear(&history);
        for (group.members.count = 0; at < buckets.starts[key + 1]; at++) {
            members_prefetch(members, buckets.count, at);
            if (group.members.count && LAST(group.members) == members[at])
                continue;
            PUSH(group.members, members[at]);
            history_add(&history, members[at]->track, subject->threads);
        }
        history_close(&history);
        group.place = key % entries.keys_per_kind < places->all.count ? key % entries.keys_per_kind
                                                                      : NO_PLACE;
        describe(&group, subject, &history, selection->inclusive);
        tally_add(tally, subject, &history, &group);
    }
    free(entries.members.items);
    free(entries.keys.items);
    free(group.members.items);
}

static int by_site_and_time(const void *one, const void *other)
{
    const struct tally_span *a = one, *b = other;
    return ORDER(a->site, b->site) ?: ORDER(a->from_ms, b->from_ms);
}

/* Workers that ran side by side add up, and those that took turns are averaged. */
static struct growth join_spans(const struct tally_span *spans, size_t count)
{
    double covered = 0, reached = 0, began = INFINITY;
    bool running = false;
    for (const struct tally_span *span = spans; span < spans + count; span++) {
        covered += fmax(span->until_ms - fmax(span->from_ms, reached), 0);
        reached = fmax(reached, span->until_ms);
        began = fmin(began, span->growth.began_ms);
        running |= !span->growth.stopped_ms;
    }
    struct growth sum = {0};
    for (const struct tally_span *span = spans; span < spans + count; span++) {
        struct growth part = span->growth;
        double share = (span->until_ms - span->from_ms) / fmax(covered, 1);
        part.rate *= share;
        part.low *= share;
        part.high *= share;
        part.blocks *= share;
        growth_add(&sum, &part);
    }
    sum.began_ms = began;
    sum.stopped_ms = running ? 0 : sum.stopped_ms;
    return sum;
}

static int largest_share_first(const void *one, const void *other)
{
    const struct share *a = one, *b = other;
    return ORDER(b->rate, a->rate) ?: ORDER(b->bytes, a->bytes) ?: ORDER(a->depth, b->depth);
}

/* Most shares hold nothing, and so differ only by depth, which needs no comparisons. */
static void sort_shares(struct site *site)
{
    enum { FEW = 32 };
    uint32_t count = site->shares.count;
    struct share *shares = site->shares.items;
    if (count > FEW) {
        AUTO_FREE uint32_t *keys = xmalloc(count * sizeof *keys);
        for (uint32_t i = 0; i < count; i++)
            keys[i] = shares[i].rate > 0 || shares[i].bytes > 0 ? 0 : shares[i].depth + 1;
        AUTO_BUCKETS struct buckets buckets = buckets_of(keys, count, PROFILE_MAX_DEPTH + 2);
        AUTO_FREE struct share *unsorted = shares;
        shares = site->shares.items = array_resize(NULL, &site->shares.room, count, sizeof *shares);
        for (uint32_t i = 0; i < count; i++)
            shares[i] = unsorted[buckets.order[i]];
        count = buckets.starts[1];
    }
    if (count > 1)
        qsort(shares, count, sizeof *shares, largest_share_first);
}

static int most_important_first(const void *one, const void *other)
{
    const struct site *a = one, *b = other;
    if (verdict_is_finding(a->trend.verdict) && verdict_is_finding(b->trend.verdict))
        return ORDER(b->trend.growth.rate, a->trend.growth.rate) ?: ORDER(a->place, b->place);
    return ORDER(b->held, a->held) ?: ORDER(b->peak, a->peak) ?: ORDER(a->place, b->place);
}

static bool hides_script(const struct places *places, const struct site *site)
{
    struct path path;
    places_path(places, site->shares.items[0].track, &path);
    for (uint32_t at = 0; at < path.length; at++)
        if (place_at(places, &path, at)->roles & ROLE_INTERPRETER)
            return true;
    /* Generated code is a script too. */
    return path.length && !*place_at(places, &path, path.length - 1)->module->path;
}

void sites_sort(site_list *sites, const struct places *places)
{
    FOR_EACH(site, *sites) {
        sort_shares(site);
        site->script_hidden = hides_script(places, site);
    }
    SORT(*sites, most_important_first);
}

void tally_finish(struct tally *tally, const struct places *places)
{
    SORT(tally->spans, by_site_and_time);
    for (uint32_t first = 0, end; first < tally->spans.count; first = end) {
        const struct tally_span *spans = tally->spans.items;
        for (end = first + 1; end < tally->spans.count && spans[end].site == spans[first].site;)
            end++;
        tally->sites->items[spans[first].site].trend.growth =
            join_spans(spans + first, end - first);
    }
    FOR_EACH(site, *tally->sites) {
        double total = 0;
        FOR_EACH(share, site->shares)
            total += share->rate;
        FOR_EACH(share, site->shares)
            share->rate *= total > 0 ? site->trend.growth.rate / total : 0;
    }
    sites_sort(tally->sites, places);
    intern_free(&tally->numbers);
    free(tally->spans.items);
    free(tally->last_process.items);
}
