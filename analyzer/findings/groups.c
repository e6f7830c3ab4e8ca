/*
 * Gathers growing stacks by cause. Stacks with one site start as one cluster. Then, from the
 * deepest function outwards, the clusters beneath a function are joined if there is evidence that
 * they are parts of one object. Without it they stay apart: one leak shown as two costs the reader
 * little, and two shown as one hide a bug.
 */
#include <math.h>

#include "findings/junctions.h"
#include "findings/pool.h"

struct cluster {
    struct pool pool;
    uint32_t place;
    enum kind kind;
    double bytes, blocks; /* kept from the middle of the window */
    bool flagged;         /* some member is a finding on its own */
    bool apart;           /* it is a handler of its own, beneath a dispatcher */
};

/* What the passages through one place have in common with the first. */
struct call {
    const struct passage *first;
    bool other_callee, other_cluster;
};

struct grouping {
    const struct places *places;
    const struct subject *subject;
    struct history history;
    ARRAY(struct cluster) clusters;     /* numbered as their sites are */
    uint32_t *site_numbers[KIND_COUNT]; /* plus one, by place plus one; NULL for an unused kind */
    uint32_t *branch_numbers;           /* plus one, by cluster; all zero between uses */
    uint32_t *cluster_of;               /* by member */
    junction_list junctions;
    struct call *calls;        /* by place; a place lies in just one junction */
    struct intern tried_pools; /* each a list of clusters */
};

static void enrol(struct grouping *grouping, uint32_t number, struct member *member)
{
    struct cluster *cluster = &grouping->clusters.items[number];
    pool_add(&cluster->pool, member);
    cluster->bytes += member->trend->verdict == VERDICT_GROWING ? member_weight(member)
                                                                : member->outline->recent.bytes;
    cluster->blocks += member->outline->recent.blocks;
    cluster->flagged |= verdict_is_finding(member->trend->verdict);
    grouping->cluster_of[member - grouping->subject->members] = number;
}

static void cluster_by_site(struct grouping *grouping)
{
    for (uint32_t i = 0; i < grouping->subject->member_count; i++) {
        struct member *member = &grouping->subject->members[i];
        if (!member_is_clustered(grouping->places, member))
            continue;
        uint32_t **numbers = &grouping->site_numbers[member->kind];
        *numbers = *numbers ?: xcalloc(grouping->places->all.count + 1, sizeof **numbers);
        uint32_t *number = &(*numbers)[member->site + 1];
        if (!*number) {
            PUSH(grouping->clusters, (struct cluster){.place = member->site, .kind = member->kind});
            *number = grouping->clusters.count;
        }
        enrol(grouping, *number - 1, member);
    }
}

/* The part of one cluster that lies beneath a junction. */
struct branch {
    uint32_t cluster;
    uint32_t place; /* in the junction's function */
    double bytes;
    double direct_bytes; /* those whose site is the junction's function */
};

typedef ARRAY(struct branch) branch_list;

static int heaviest_first(const void *one, const void *other)
{
    return ORDER(((const struct branch *)other)->bytes, ((const struct branch *)one)->bytes);
}

/* The clusters that lie almost wholly beneath the junction, of the heaviest one's kind. */
static branch_list branches_at(struct grouping *grouping, const struct junction *junction,
                               bool thin_only)
{
    branch_list branches = {0};
    FOR_EACH(passage, junction->passages) {
        uint32_t cluster = grouping->cluster_of[passage->member];
        if (thin_only && grouping->clusters.items[cluster].flagged)
            continue;
        uint32_t *number = &grouping->branch_numbers[cluster];
        if (!*number) {
            PUSH(branches, (struct branch){cluster, passage->place, 0, 0});
            *number = branches.count;
        }
        branches.items[*number - 1].bytes += passage->bytes;
        branches.items[*number - 1].direct_bytes += passage->is_site ? passage->bytes : 0;
    }
    FOR_EACH(branch, branches)
        grouping->branch_numbers[branch->cluster] = 0;
    SORT(branches, heaviest_first);
    uint32_t kept = 0;
    FOR_EACH(branch, branches) {
        const struct cluster *cluster = &grouping->clusters.items[branch->cluster];
        if (branch->bytes >= 0.8 * cluster->bytes &&
            (!kept || cluster->kind == grouping->clusters.items[branches.items[0].cluster].kind))
            branches.items[kept++] = *branch;
    }
    branches.count = kept;
    return branches;
}

/* One call that reaches several functions and clusters goes through a table of handlers. */
static bool dispatches(const struct grouping *grouping, const struct junction *junction)
{
    FOR_EACH(passage, junction->passages) {
        if (passage->is_site)
            continue;
        struct call *call = &grouping->calls[passage->place];
        call->first = call->first ?: passage;
        call->other_callee |= call->first->callee != passage->callee;
        call->other_cluster |=
            grouping->cluster_of[call->first->member] != grouping->cluster_of[passage->member];
        if (call->other_callee && call->other_cluster &&
            !grouping->places->all.items[passage->place].several_calls)
            return true;
    }
    return false;
}

/* The parts of one object leak in equal numbers, or in a small whole ratio. */
static bool in_step(const struct cluster *one, const struct cluster *other, double most)
{
    double fewer = fmin(one->blocks, other->blocks),
           ratio = fmax(one->blocks, other->blocks) / fewer;
    return fewer > 0 && round(ratio) <= most && fabs(ratio / round(ratio) - 1) <= 0.15;
}

/* A library's event loop has the user's code beneath it. */
static bool all_system(const struct grouping *grouping, const branch_list *branches)
{
    FOR_EACH(branch, *branches) {
        uint32_t place = grouping->clusters.items[branch->cluster].place;
        if (!(grouping->places->all.items[place].roles & ROLE_SYSTEM))
            return false;
    }
    return true;
}

static void keep_related(struct grouping *grouping, const struct junction *junction,
                         branch_list *branches)
{
    const struct place *place = &grouping->places->all.items[branches->items[0].place];
    /* Without source, the reader can do no more than report the leak against the function. */
    bool opaque = (place->roles & ROLE_SYSTEM) || !place->symbol.function;
    double explained = junction->growing_blocks / fmax(junction->blocks, 1);
    bool tangle = branches->count >= 3 && junction->members >= 6;
    bool dispatcher = dispatches(grouping, junction), apart = false;
    double bytes = 0, direct_bytes = 0;
    if (opaque && junction->is_api && !dispatcher && all_system(grouping, branches))
        return;
    FOR_EACH(branch, *branches) {
        struct cluster *cluster = &grouping->clusters.items[branch->cluster];
        cluster->apart |= dispatcher;
        apart |= cluster->apart;
        bytes += branch->bytes;
        direct_bytes += branch->direct_bytes;
    }
    /* A function that leaks blocks of its own, and others beneath it, is probably a constructor. */
    bool constructs = !dispatcher && direct_bytes >= bytes / 50;
    if (opaque ? constructs || (explained >= 0.2 && !apart) : explained >= 0.2 && tangle && !apart)
        return;

    /* Otherwise they must be in step with the heaviest. */
    uint32_t kept = 1;
    const struct cluster *lead = &grouping->clusters.items[branches->items[0].cluster];
    for (uint32_t i = 1; i < branches->count && (constructs || !apart); i++)
        if (in_step(lead, &grouping->clusters.items[branches->items[i].cluster],
                    constructs ? 4 : 1))
            branches->items[kept++] = branches->items[i];
    /* Just two may well be in step by chance. */
    branches->count = constructs || opaque || kept >= 3 ? kept : 1;
}

static void join(struct grouping *grouping, const branch_list *branches)
{
    uint32_t number = branches->items[0].cluster;
    struct cluster *lead = &grouping->clusters.items[number];
    double lead_bytes = lead->bytes;
    for (uint32_t i = 1; i < branches->count; i++) {
        struct cluster *other = &grouping->clusters.items[branches->items[i].cluster];
        FOR_EACH(member, other->pool.members)
            enrol(grouping, number, *member);
        other->pool.members.count = 0;
    }
    if (lead_bytes < 0.85 * lead->bytes)
        lead->place = branches->items[0].place;
}

static bool sum_leaks(struct grouping *grouping, const struct pool *pool, bool pooled,
                      struct trend *trend)
{
    return pool_leaks(pool, pooled, grouping->subject, &grouping->history, trend);
}

/* All of a site's stacks together, picked by nothing but the site, count as one stack does. */
static void flag_whole_sites(struct grouping *grouping)
{
    const struct subject *subject = grouping->subject;
    AUTO_FREE struct pool *wholes = xcalloc(grouping->clusters.count, sizeof *wholes);
    for (struct member *member = subject->members;
         member < subject->members + subject->member_count; member++) {
        const uint32_t *numbers = grouping->site_numbers[member->kind];
        uint32_t number = numbers ? numbers[member->site + 1] : 0;
        if (number && !grouping->clusters.items[number - 1].flagged &&
            grouping->clusters.items[number - 1].pool.members.count > 1)
            pool_add(&wholes[number - 1], member);
    }
    struct trend trend;
    for (uint32_t i = 0; i < grouping->clusters.count; i++) {
        struct cluster *cluster = &grouping->clusters.items[i];
        cluster->flagged |=
            wholes[i].members.count && sum_leaks(grouping, &wholes[i], false, &trend);
        free(wholes[i].members.items);
    }
}

/* Stacks too thin to flag alone are pooled under the deepest function where together they leak. */
static void pool_thin(struct grouping *grouping, const struct junction *junction)
{
    AUTO_FREE branch_list branches = branches_at(grouping, junction, true);
    /* Each function in a chain of calls has the same clusters beneath it. */
    uint32_t known = grouping->tried_pools.count;
    AUTO_FREE uint32_t *key = xmalloc(branches.count * sizeof *key);
    for (uint32_t i = 0; i < branches.count; i++)
        key[i] = branches.items[i].cluster;
    if (branches.count < 2 ||
        intern_number(&grouping->tried_pools, key, branches.count * sizeof *key) < known)
        return;
    AUTO_FREE struct pool pool = {0};
    struct trend trend;
    FOR_EACH(branch, branches)
        pool_join(&pool, &grouping->clusters.items[branch->cluster].pool);
    if (sum_leaks(grouping, &pool, true, &trend)) {
        join(grouping, &branches);
        grouping->clusters.items[branches.items[0].cluster].flagged = true;
    }
}

/* For when the sum is too noisy for the age rule, though some of its parts are not. */
static void add_thin(const struct grouping *grouping, const struct cluster *cluster,
                     struct growth *growth)
{
    const struct timeline *timeline = &grouping->subject->timeline;
    double minutes =
        (timeline_end(timeline) - timeline_start(timeline)) * OUTLINE_RECENT_SHARE / MINUTE_MS;
    struct mass recent = {0};
    FOR_EACH(member, cluster->pool.members)
        mass_add(&recent, (*member)->outline->recent, (*member)->thin);
    double error = 2 * sqrt(recent.squares);
    growth->rate += recent.bytes / minutes;
    growth->low += fmax(recent.bytes - error, 0) / minutes;
    growth->high += (recent.bytes + error) / minutes;
    growth->blocks += recent.blocks / minutes;
}

/* Ages are judged in one sum, which is the most precise. Floors only add up. */
static bool judge(struct grouping *grouping, const struct cluster *cluster, struct trend *trend)
{
    bool ageless = cluster->pool.members.items[0]->ageless;
    if (ageless && sum_leaks(grouping, &cluster->pool, false, trend))
        return true;
    AUTO_FREE struct pool aged = {0};
    struct growth leaks = {0}, floors = {0};
    FOR_EACH(each, cluster->pool.members) {
        struct member *member = *each;
        if (member->trend->verdict != VERDICT_GROWING)
            pool_add(&aged, member);
        growth_add(member->trend->verdict == VERDICT_GROWING ? &floors : &leaks,
                   &member->trend->growth);
    }
    if (!ageless && aged.members.count > 1 && sum_leaks(grouping, &aged, false, trend) &&
        trend->growth.rate >= leaks.rate / 2)
        leaks = trend->growth;
    else if (leaks.rate > 0)
        add_thin(grouping, cluster, &leaks);
    *trend = (struct trend){
        .verdict = leaks.rate >= floors.rate / 4 ? VERDICT_LEAK : VERDICT_GROWING, .growth = leaks};
    growth_add(&trend->growth, &floors);
    return trend->growth.rate > 0;
}

/* An unnamed frame tells the reader nothing, so a named one just outside it stands in. */
static uint32_t readable_place(const struct places *places, const struct cluster *cluster)
{
    enum { REACH = 3 };
    const struct member *lead = cluster->pool.members.items[0];
    FOR_EACH(member, cluster->pool.members)
        lead = member_weight(*member) > member_weight(lead) ? *member : lead;
    const struct path *path = lead->path;
    uint32_t at = lead->position;
    while (at < path->length && path->places[at] != cluster->place)
        at++;
    for (uint32_t end = at + REACH; at < path->length && at <= end; at++) {
        const struct place *place = place_at(places, path, at);
        if ((place->roles & (ROLE_ENTRY | ROLE_INTERPRETER | ROLE_PLUMBING)) ||
            place->module != places->all.items[cluster->place].module ||
            !(place->roles & ROLE_SYSTEM))
            break;
        if (place->symbol.function)
            return path->places[at];
    }
    return cluster->place;
}

group_list groups_find(const struct places *places, const struct subject *subject)
{
    struct grouping grouping = {.places = places, .subject = subject};
    grouping.cluster_of = xcalloc(subject->member_count, sizeof *grouping.cluster_of);
    history_init(&grouping.history, &subject->timeline);
    cluster_by_site(&grouping);
    flag_whole_sites(&grouping);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        free(grouping.site_numbers[kind]);
    grouping.branch_numbers = xcalloc(grouping.clusters.count, sizeof *grouping.branch_numbers);
    if (grouping.clusters.count > 1) {
        AUTO_FREE member_list *lists = xcalloc(grouping.clusters.count, sizeof *lists);
        for (uint32_t i = 0; i < grouping.clusters.count; i++)
            lists[i] = grouping.clusters.items[i].pool.members;
        grouping.junctions = junctions_find(places, subject, lists, grouping.clusters.count);
        grouping.calls = xcalloc(places->all.count, sizeof *grouping.calls);
    }
    FOR_EACH(junction, grouping.junctions) {
        AUTO_FREE branch_list branches = branches_at(&grouping, junction, false);
        if (branches.count < 2)
            continue;
        keep_related(&grouping, junction, &branches);
        join(&grouping, &branches);
    }
    struct trend trend;
    FOR_EACH(cluster, grouping.clusters)
        cluster->flagged = cluster->flagged || (cluster->pool.members.count > 1 &&
                                                sum_leaks(&grouping, &cluster->pool, true, &trend));
    FOR_EACH(junction, grouping.junctions) {
        pool_thin(&grouping, junction);
        free(junction->passages.items);
    }

    group_list groups = {0};
    FOR_EACH(cluster, grouping.clusters) {
        if (cluster->pool.members.count && cluster->flagged && judge(&grouping, cluster, &trend))
            PUSH(groups, (struct group){cluster->pool.members, readable_place(places, cluster),
                                        trend, false});
        else
            free(cluster->pool.members.items);
    }
    groups_add_holders(places, subject, &groups);
    free(grouping.junctions.items);
    free(grouping.clusters.items);
    free(grouping.cluster_of);
    free(grouping.calls);
    intern_free(&grouping.tried_pools);
    free(grouping.branch_numbers);
    history_release(&grouping.history);
    return groups;
}
