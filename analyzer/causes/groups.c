/*
 * Gathers growing stacks by cause. Stacks with one site start as one cluster. Then, from the
 * deepest function outwards, the clusters beneath a function are joined if there is evidence that
 * they are parts of one object. Without it they stay apart: one leak shown as two costs the reader
 * little, and two shown as one hide a bug.
 */
#include "causes/groups.h"

#include <math.h>

#include "causes/junctions.h"

/* Stacks to be measured in one sum, with what says at once whether that is worth it. */
struct pool {
    stack_list stacks;
    double kept_bytes;
    struct mass recent;
};

struct cluster {
    struct pool pool;
    uint32_t place;
    enum kind kind;
    double bytes, blocks; /* kept from the middle of the window */
    bool flagged;         /* some stack is a finding on its own */
    bool apart;           /* it is a handler of its own, beneath a dispatcher */
};

/* What the passages through one place have in common with the first. */
struct call {
    const struct passage *first;
    bool other_callee, other_cluster;
};

struct grouping {
    const struct places *places;
    const struct survey *survey;
    struct history history;
    ARRAY(struct cluster) clusters;     /* numbered as their sites are */
    uint32_t *site_numbers[KIND_COUNT]; /* plus one, by place plus one; NULL for an unused kind */
    uint32_t *branch_numbers;           /* plus one, by cluster; all zero between uses */
    uint32_t *cluster_of;               /* by stack */
    junction_list junctions;
    struct call *calls;        /* by place; a place lies in just one junction */
    struct intern tried_pools; /* each a list of clusters */
};

static void pool_add(struct pool *pool, struct alloc_stack *stack)
{
    PUSH(pool->stacks, stack);
    pool->kept_bytes += stack->outline->kept.bytes;
    mass_add(&pool->recent, stack->outline->recent, 1);
}

static void enrol(struct grouping *grouping, uint32_t number, struct alloc_stack *stack)
{
    struct cluster *cluster = &grouping->clusters.items[number];
    pool_add(&cluster->pool, stack);
    cluster->bytes +=
        stack->growth->rule == RULE_FLOOR ? stack_weight(stack) : stack->outline->recent.bytes;
    cluster->blocks += stack->outline->recent.blocks;
    cluster->flagged |= stack->growth->rule != RULE_NONE;
    grouping->cluster_of[stack - grouping->survey->stacks] = number;
}

static void cluster_by_site(struct grouping *grouping)
{
    for (uint32_t i = 0; i < grouping->survey->stack_count; i++) {
        struct alloc_stack *stack = &grouping->survey->stacks[i];
        if (!stack_is_clustered(grouping->places, stack))
            continue;
        uint32_t **numbers = &grouping->site_numbers[stack->kind];
        *numbers = *numbers ?: xcalloc(grouping->places->all.count + 1, sizeof **numbers);
        uint32_t *number = &(*numbers)[stack->site + 1];
        if (!*number) {
            PUSH(grouping->clusters, (struct cluster){.place = stack->site, .kind = stack->kind});
            *number = grouping->clusters.count;
        }
        enrol(grouping, *number - 1, stack);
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
        uint32_t cluster = grouping->cluster_of[passage->stack];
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
            grouping->cluster_of[call->first->stack] != grouping->cluster_of[passage->stack];
        if (call->other_callee && call->other_cluster &&
            !grouping->places->all.items[passage->place].several_calls)
            return true;
    }
    return false;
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
    bool tangle = branches->count >= 3 && junction->stacks >= 6;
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
        if (in_step(lead->blocks, grouping->clusters.items[branches->items[i].cluster].blocks,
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
        FOR_EACH(stack, other->pool.stacks)
            enrol(grouping, number, *stack);
        other->pool.stacks.count = 0;
    }
    if (lead_bytes < 0.85 * lead->bytes)
        lead->place = branches->items[0].place;
}

static struct growth growth_of_sum(struct grouping *grouping, const struct pool *pool,
                                   enum picked picked)
{
    /* Stacks that each took one step add up to a slope, so in a pool a step counts only once. */
    if (pool->stacks.count < 2 || pool->kept_bytes < grouping->survey->least_bytes ||
        (picked == PICKED_POOLED && pool->stacks.items[0]->nature != NATURE_DUMPS &&
         pool->recent.bytes * pool->recent.bytes < LEAST_POOLED_STEPS * pool->recent.squares))
        return (struct growth){0};
    stacks_sum(&grouping->history, grouping->survey, &pool->stacks);
    return evidence_growth(&grouping->history, picked);
}

/* All of a site's stacks together, picked by nothing but the site, count as one stack does. */
static void flag_whole_sites(struct grouping *grouping)
{
    const struct survey *survey = grouping->survey;
    AUTO_FREE struct pool *wholes = xcalloc(grouping->clusters.count, sizeof *wholes);
    for (struct alloc_stack *stack = survey->stacks; stack < survey->stacks + survey->stack_count;
         stack++) {
        const uint32_t *numbers = grouping->site_numbers[stack->kind];
        uint32_t number = numbers ? numbers[stack->site + 1] : 0;
        if (number && !grouping->clusters.items[number - 1].flagged &&
            grouping->clusters.items[number - 1].pool.stacks.count > 1)
            pool_add(&wholes[number - 1], stack);
    }
    for (uint32_t i = 0; i < grouping->clusters.count; i++) {
        struct cluster *cluster = &grouping->clusters.items[i];
        cluster->flagged |= growth_of_sum(grouping, &wholes[i], PICKED_SUMMED).rule != RULE_NONE;
        free(wholes[i].stacks.items);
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
    FOR_EACH(branch, branches)
        FOR_EACH(stack, grouping->clusters.items[branch->cluster].pool.stacks)
            pool_add(&pool, *stack);
    if (growth_of_sum(grouping, &pool, PICKED_POOLED).rule) {
        join(grouping, &branches);
        grouping->clusters.items[branches.items[0].cluster].flagged = true;
    }
}

/* Ages are measured in one sum, which is the most precise. Floors only add up. */
static struct growth growth_of_cluster(struct grouping *grouping, const struct cluster *cluster)
{
    const struct timeline *timeline = &grouping->survey->timeline;
    AUTO_FREE struct pool summed = {0};
    struct growth parts = {0}, floors = {0};
    struct mass thin = {0};
    FOR_EACH(each, cluster->pool.stacks) {
        struct alloc_stack *stack = *each;
        bool adds_up = stack->growth->rule == RULE_FLOOR && stack->nature != NATURE_DUMPS;
        if (!adds_up)
            pool_add(&summed, stack);
        growth_add(adds_up ? &floors : &parts, stack->growth);
        mass_add(&thin, stack->outline->recent, stack->thin);
    }
    struct growth sum = growth_of_sum(grouping, &summed, PICKED_SUMMED);
    /* The sum may be too noisy for a rule, though some of its parts are not. */
    if (sum.rate < parts.rate / 2) {
        double minutes = timeline_width(timeline) * OUTLINE_RECENT_SHARE / MINUTE_MS;
        struct growth rest =
            growth_of(parts.rule, thin.bytes / minutes, 2 * sqrt(thin.squares) / minutes,
                      parts.from_ms, parts.until_ms);
        rest.blocks = thin.blocks / minutes;
        sum = parts;
        growth_add(&sum, &rest);
    }
    enum rule rule = sum.rate >= floors.rate / 4 ? sum.rule : floors.rule;
    growth_add(&sum, &floors);
    sum.rule = rule;
    return sum;
}

/* An unnamed frame tells the reader nothing, so a named one just outside it stands in. */
static uint32_t readable_place(const struct places *places, const struct cluster *cluster)
{
    enum { REACH = 3 };
    const struct alloc_stack *lead = cluster->pool.stacks.items[0];
    FOR_EACH(stack, cluster->pool.stacks)
        lead = stack_weight(*stack) > stack_weight(lead) ? *stack : lead;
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

candidate_list groups_find(const struct places *places, const struct survey *survey)
{
    struct grouping grouping = {.places = places, .survey = survey};
    grouping.cluster_of = xcalloc(survey->stack_count, sizeof *grouping.cluster_of);
    history_init(&grouping.history, &survey->timeline);
    cluster_by_site(&grouping);
    flag_whole_sites(&grouping);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        free(grouping.site_numbers[kind]);
    grouping.branch_numbers = xcalloc(grouping.clusters.count, sizeof *grouping.branch_numbers);
    if (grouping.clusters.count > 1) {
        AUTO_FREE stack_list *lists = xcalloc(grouping.clusters.count, sizeof *lists);
        for (uint32_t i = 0; i < grouping.clusters.count; i++)
            lists[i] = grouping.clusters.items[i].pool.stacks;
        grouping.junctions = junctions_find(places, survey, lists, grouping.clusters.count);
        grouping.calls = xcalloc(places->all.count, sizeof *grouping.calls);
    }
    FOR_EACH(junction, grouping.junctions) {
        AUTO_FREE branch_list branches = branches_at(&grouping, junction, false);
        if (branches.count < 2)
            continue;
        keep_related(&grouping, junction, &branches);
        join(&grouping, &branches);
    }
    FOR_EACH(cluster, grouping.clusters)
        cluster->flagged =
            cluster->flagged || growth_of_sum(&grouping, &cluster->pool, PICKED_POOLED).rule;
    FOR_EACH(junction, grouping.junctions) {
        pool_thin(&grouping, junction);
        free(junction->passages.items);
    }

    candidate_list groups = {0};
    FOR_EACH(cluster, grouping.clusters) {
        struct growth growth =
            cluster->flagged ? growth_of_cluster(&grouping, cluster) : (struct growth){0};
        if (growth.rule)
            PUSH(groups,
                 (struct candidate){cluster->pool.stacks, readable_place(places, cluster), growth});
        else
            free(cluster->pool.stacks.items);
    }

    free(grouping.junctions.items);
    free(grouping.clusters.items);
    free(grouping.cluster_of);
    free(grouping.calls);
    intern_free(&grouping.tried_pools);
    free(grouping.branch_numbers);
    history_release(&grouping.history);
    return groups;
}
