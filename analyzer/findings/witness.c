/*
 * A buffer that doubles, a runtime's arenas and a leak on a cache's line all rise in steps too
 * coarse for the rules. The kernel sees their pages being filled one by one. So when resident
 * memory rises steadily and the findings do not say why, it bears witness against a site that fits.
 */
#include <math.h>

#include "base/buckets.h"
#include "findings/survey.h"

/* Resident memory creeps a little in most programs. */
#define LEAST_SHARE 0.05

static double rise_of(const struct subject *subject, const struct growth *growth)
{
    const struct timeline *timeline = &subject->timeline;
    return growth->rate *
           (timeline_end(timeline) - fmax(growth->began_ms, timeline_start(timeline))) / MINUTE_MS;
}

void witness_hear(struct subject *subject)
{
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    history_set_meters(&history, subject->process, (double[METER_COUNT]){[METER_RESIDENT] = 1});
    subject->resident = trend_find(&history, false);
    subject->late_rise = trend_late_rise(&history);
    subject->resident_rate = trend_drift(&history);
    /* Another profiler's own tables grow too, and GHC's runtime sizes its heap by other needs. */
    if (subject->timeline.imported || subject->timeline.spare)
        return;
    double least = fmax(LARGE_MULTIPLE * subject->least_bytes,
                        LEAST_SHARE * history.epochs[history_settled_end(&history)].live);
    /* What the allocator keeps of peaks can hide all else. Large blocks lie outside its arenas. */
    if (!verdict_is_finding(subject->resident.verdict)) {
        history_set_meters(&history, subject->process,
                           (double[METER_COUNT]){[METER_RESIDENT] = 1, [METER_ARENAS] = -1});
        struct trend beyond = trend_find(&history, false);
        /* Data that only moves out of the arenas is no growth. */
        subject->beyond_arenas =
            verdict_is_finding(beyond.verdict) && subject->resident_rate >= beyond.growth.rate / 2;
        subject->resident = subject->beyond_arenas ? beyond : subject->resident;
    }
    if (rise_of(subject, &subject->resident.growth) >= least)
        subject->swell = subject->resident.growth;
}

/* The members of one site. */
struct defendant {
    member_list members;
    double fit;  /* how well they explain the rise; 0 for not at all */
    double room; /* bytes of their one block, if it is so large that filling it could explain the
                    rise */
};

static void examine(struct defendant *defendant, const struct subject *subject,
                    struct history *history)
{
    double rate = subject->swell.rate, rise = rise_of(subject, &subject->swell), late_bytes = 0;
    bool is_finding = false;
    FOR_EACH(member, defendant->members) {
        late_bytes += (*member)->outline->late_bytes;
        is_finding |= verdict_is_finding((*member)->trend->verdict);
    }
    if (late_bytes < rise / 2 || is_finding)
        return;
    members_sum(history, subject, &defendant->members);
    enum verdict verdict = trend_describe(history).verdict;
    if (verdict == VERDICT_TRANSIENT)
        return;
    struct big_block block = trend_big_block(history);
    double drift = trend_drift(history);
    defendant->room = block.bytes >= rise / 2 ? block.bytes : 0;
    /* A block that has always been there may only be filling for the first time, as a ring does. */
    if (defendant->room > 0)
        defendant->fit = block.is_new && block.bytes >= rise;
    /* Only pages come in steps so large as to seem to level off. */
    else if (drift >= rate / 2 && (verdict == VERDICT_TOO_EARLY || history->nature == NATURE_PAGES))
        defendant->fit = 1 + fmin(drift / rate, rate / drift);
}

void witness_accuse(const struct places *places, struct subject *subject)
{
    if (subject->swell.rate <= 0)
        return;
    AUTO_FREE uint32_t *sites = xcalloc(subject->member_count, sizeof *sites);
    double explained = 0;
    for (uint32_t i = 0; i < subject->member_count; i++) {
        explained += subject->members[i].trend->growth.rate;
        sites[i] = subject->members[i].site;
    }
    if (explained > MOST_EXPLAINED * subject->swell.rate)
        return;
    AUTO_BUCKETS struct buckets buckets =
        buckets_of(sites, subject->member_count, places->all.count);
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    struct defendant best = {0};
    unsigned roomy = 0;
    for (uint32_t site = 0; site < places->all.count; site++) {
        struct defendant next = {0};
        for (uint32_t at = buckets.starts[site]; at < buckets.starts[site + 1]; at++) {
            struct member *member = &subject->members[buckets.order[at]];
            if (!next.members.count || member->kind == next.members.items[0]->kind)
                PUSH(next.members, member);
        }
        examine(&next, subject, &history);
        if (next.room > 0)
            subject->filling = roomy++ ? (struct filling){0} : (struct filling){site, next.room};
        free(next.fit > best.fit ? best.members.items : next.members.items);
        best = next.fit > best.fit ? next : best;
    }
    /* Of two large blocks, either may be the one that fills. */
    FOR_EACH(member, best.members)
        (*member)->accused = best.room <= 0 || roomy == 1;
    free(best.members.items);
}

void groups_add_accused(const struct subject *subject, group_list *groups)
{
    struct growth rest = subject->swell;
    FOR_EACH(group, *groups)
        rest.rate -= group->trend.growth.rate;
    if (rest.rate <= (1 - MOST_EXPLAINED) * subject->swell.rate)
        return;
    /* Resident memory has a creep of its own, which its steadiness says nothing of. */
    rest.low = fmin(rest.low, rest.rate) * 0.75;
    rest.high *= 1.1;
    struct group group = {.trend = {VERDICT_GROWING, rest, .by_witness = true}};
    for (uint32_t i = 0; i < subject->member_count; i++)
        if (subject->members[i].accused && !subject->members[i].claimed)
            PUSH(group.members, &subject->members[i]);
    if (!group.members.count)
        return;
    group.place = group.members.items[0]->site;
    PUSH(*groups, group);
}
