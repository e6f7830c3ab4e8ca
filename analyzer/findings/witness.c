/*
 * A buffer that doubles, a runtime's arenas and a leak on a cache's line all rise in steps too
 * coarse for the rules. The kernel sees their pages being filled one by one. So when resident
 * memory rises steadily and nothing else is found, it bears witness against the site that fits it.
 */
#include <math.h>

#include "base/buckets.h"
#include "findings/survey.h"

/* Resident memory creeps a little in most programs. */
#define LEAST_SHARE 0.05
enum { LEAST_MULTIPLE = 32 };

static double minutes_of(const struct subject *subject)
{
    return (timeline_end(&subject->timeline) - timeline_start(&subject->timeline)) / MINUTE_MS;
}

void witness_hear(struct subject *subject)
{
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    history_set_meters(&history, subject->process, (double[METER_COUNT]){[METER_RESIDENT] = 1});
    subject->resident = trend_find(&history, false);
    const struct growth *growth = &subject->resident.growth;
    double rise = growth->rate *
                  (timeline_end(&subject->timeline) -
                   fmax(growth->began_ms, timeline_start(&subject->timeline))) /
                  MINUTE_MS;
    /* Another profiler's own tables grow too, and GHC's runtime sizes its heap by other needs. */
    subject->swells =
        !subject->timeline.imported && !subject->timeline.spare &&
        rise >= fmax(LEAST_MULTIPLE * subject->least_bytes,
                     LEAST_SHARE * history.epochs[history_settled_end(&history)].live);
}

/* How well a site's members explain the rise, from 0 for not at all. */
static double fit_of(const struct subject *subject, const member_list *members,
                     struct history *history)
{
    double rate = subject->resident.growth.rate, rise = rate * minutes_of(subject), late_bytes = 0;
    FOR_EACH(member, *members)
        late_bytes += (*member)->outline.late_bytes;
    if (late_bytes < rise / 2)
        return 0;
    members_sum(history, subject, members);
    if (trend_describe(history).verdict == VERDICT_TRANSIENT)
        return 0;
    double drift = trend_drift(history);
    if (drift >= rate / 2)
        return 1 + fmin(drift / rate, rate / drift);
    /* A buffer's last doubling may be too late to move its floor. */
    return trend_regrown_bytes(history) >= rise / 2;
}

void witness_accuse(const struct places *places, struct subject *subject)
{
    if (!subject->swells)
        return;
    AUTO_FREE uint32_t *sites = xcalloc(subject->member_count, sizeof *sites);
    for (uint32_t i = 0; i < subject->member_count; i++) {
        if (verdict_is_finding(subject->members[i].trend->verdict))
            return;
        sites[i] = subject->members[i].site;
    }
    AUTO_BUCKETS struct buckets buckets =
        buckets_of(sites, subject->member_count, places->all.count);
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    AUTO_FREE member_list members = {0}, best = {0};
    double best_fit = 0;
    for (uint32_t site = 0; site < places->all.count; site++) {
        members.count = 0;
        for (uint32_t at = buckets.starts[site]; at < buckets.starts[site + 1]; at++) {
            struct member *member = &subject->members[buckets.order[at]];
            if (!members.count || member->kind == members.items[0]->kind)
                PUSH(members, member);
        }
        double fit = fit_of(subject, &members, &history);
        if (fit > best_fit) {
            member_list former = best;
            best = members;
            members = former;
            best_fit = fit;
        }
    }
    FOR_EACH(member, best)
        (*member)->accused = true;
}

void groups_add_accused(const struct subject *subject, group_list *groups)
{
    struct group group = {.trend = {VERDICT_GROWING, subject->resident.growth}};
    for (uint32_t i = 0; i < subject->member_count && subject->swells && !groups->count; i++)
        if (subject->members[i].accused)
            PUSH(group.members, &subject->members[i]);
    if (!group.members.count)
        return;
    /* Resident memory has its own creep, which its steadiness says nothing of. */
    group.trend.growth.low *= 0.75;
    group.trend.growth.high *= 1.1;
    group.place = group.members.items[0]->site;
    PUSH(*groups, group);
}
