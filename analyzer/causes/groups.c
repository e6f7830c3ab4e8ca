/*
 * Gathers growing stacks by cause. Stacks with one site start as one cluster. Then, from the
 * deepest function outwards, the clusters beneath a function are joined if there is evidence that
 * they are parts of one object. Without it they stay apart: one leak shown as two costs the reader
 * little, and two shown as one hide a bug.
 */
#include "causes/candidates.h"

#include <math.h>

#include "causes/junctions.h"
#include "causes/keepers.h"

struct cluster {
    stack_list stacks;
    stack_list site_stacks;             /* all that have its site, whether they grow or not */
    const struct alloc_stack *heaviest; /* of `stacks` */
    uint32_t place;
    uint32_t branch; /* its number plus one, while a junction's branches are listed */
    double bytes;    /* kept from the middle of the window */
    bool flagged;    /* a rule has established growth in it */
    bool apart;      /* it is a handler of its own, beneath a dispatcher */
};

struct grouping {
    const struct places *places;
    const struct survey *survey;
    struct history history;
    ARRAY(struct cluster) clusters;
    uint32_t *numbers; /* of the clusters, by stack */
};

static struct cluster *cluster_of(const struct grouping *grouping, const struct alloc_stack *stack)
{
    return &grouping->clusters.items[grouping->numbers[stack - grouping->survey->stacks.items]];
}

static void enrol(struct grouping *grouping, struct cluster *cluster, struct alloc_stack *stack)
{
    PUSH(cluster->stacks, stack);
    if (!cluster->heaviest || stack_weight(stack) > stack_weight(cluster->heaviest))
        cluster->heaviest = stack;
    cluster->bytes +=
        stack->growth.rule == RULE_FLOOR ? stack_weight(stack) : stack->outline.recent.bytes;
    cluster->flagged |= stack->growth.rule != RULE_NONE;
    grouping->numbers[stack - grouping->survey->stacks.items] =
        (uint32_t)(cluster - grouping->clusters.items);
}

static struct growth growth_of_sum(struct grouping *grouping, const stack_list *stacks,
                                   enum picked picked)
{
    struct mass kept = {0}, recent = {0};
    FOR_EACH(stack, *stacks) {
        mass_add(&kept, (*stack)->outline.kept, 1);
        mass_add(&recent, (*stack)->outline.recent, 1);
    }
    /* Stacks that each took one step add up to a slope, so in a pool a step counts only once. */
    if (stacks->count < 2 || kept.bytes < grouping->survey->least_bytes ||
        (picked == PICKED_POOLED && stacks->items[0]->nature != NATURE_DUMPS &&
         recent.bytes * recent.bytes < LEAST_POOLED_STEPS * recent.squares))
        return (struct growth){0};
    stacks_sum(&grouping->history, grouping->survey, stacks);
    return evidence_growth(&grouping->history, picked);
}

/* All of a site's stacks together, picked by nothing but the site, count as one stack does. */
static void cluster_by_site(struct grouping *grouping)
{
    AUTO_INTERN struct intern sites = {0};
    FOR_EACH(stack, grouping->survey->stacks) {
        uint32_t key[] = {stack->site, stack->kind},
                 number = intern_number(&sites, key, sizeof key);
        EXTEND(grouping->clusters, number + 1);
        struct cluster *cluster = &grouping->clusters.items[number];
        cluster->place = stack->site;
        PUSH(cluster->site_stacks, stack);
        if (stack_is_clustered(grouping->places, stack))
            enrol(grouping, cluster, stack);
    }
    FOR_EACH(cluster, grouping->clusters) {
        if (!cluster->flagged && cluster->stacks.count > 1)
            cluster->flagged = growth_of_sum(grouping, &cluster->site_stacks, PICKED_SUMMED).rule;
        free(cluster->site_stacks.items);
    }
}

/* The part of one cluster that lies beneath a junction. */
struct branch {
    struct cluster *cluster;
    uint32_t place; /* in the junction's function */
    double bytes;
    double direct_bytes; /* those whose site is the junction's function */
};

typedef ARRAY(struct branch) branch_list;

static int heaviest_first(const void *one, const void *other)
{
    return ORDER(((const struct branch *)other)->bytes, ((const struct branch *)one)->bytes);
}

/* The clusters that lie almost wholly beneath the junction, and could join the heaviest of them. */
static branch_list branches_at(const struct grouping *grouping, const struct junction *junction,
                               bool thin_only)
{
    branch_list branches = {0};
    FOR_EACH(passage, junction->passages) {
        const struct alloc_stack *stack = passage->stack;
        struct cluster *cluster = cluster_of(grouping, stack);
        if (thin_only && cluster->flagged)
            continue;
        if (!cluster->branch || !branches.count) {
            PUSH(branches, (struct branch){cluster, stack->path->places[passage->at]});
            cluster->branch = branches.count;
        }
        struct branch *branch = &branches.items[cluster->branch - 1];
        branch->bytes += stack_weight(stack);
        branch->direct_bytes += passage->at == stack->position ? stack_weight(stack) : 0;
    }
    SORT(branches, heaviest_first);
    uint32_t kept = 0;
    FOR_EACH(branch, branches) {
        const struct alloc_stack *own = branch->cluster->heaviest,
                                 *lead = kept ? branches.items[0].cluster->heaviest : own;
        branch->cluster->branch = 0;
        if (branch->bytes >= 0.8 * branch->cluster->bytes && own->kind == lead->kind &&
            !keepers_differ(own, lead))
            branches.items[kept++] = *branch;
    }
    branches.count = kept;
    return branches;
}

static const struct place *passage_place(const struct grouping *grouping,
                                         const struct passage *passage, int outwards)
{
    return place_at(grouping->places, passage->stack->path, passage->at + (uint32_t)outwards);
}

/* One call that reaches several functions and clusters goes through a table of handlers. */
static bool dispatches(const struct grouping *grouping, const struct junction *junction)
{
    AUTO_INTERN struct intern lines = {0};
    AUTO_FREE ARRAY(const struct passage *) firsts = {0};
    FOR_EACH(passage, junction->passages) {
        const struct place *line = passage_place(grouping, passage, 0);
        if (passage->at == passage->stack->position || line->several_calls)
            continue;
        uint32_t number = intern_number(&lines, &line, sizeof(const struct place *));
        if (number >= firsts.count)
            PUSH(firsts, passage);
        const struct passage *first = firsts.items[number];
        if (passage_place(grouping, first, -1)->function !=
                passage_place(grouping, passage, -1)->function &&
            cluster_of(grouping, first->stack) != cluster_of(grouping, passage->stack))
            return true;
    }
    return false;
}

/* Whether every stack enters a library here, and has its site within the system's code. */
static bool enters_library(const struct grouping *grouping, const struct junction *junction)
{
    FOR_EACH(passage, junction->passages)
        if (passage->at + 1 == passage->stack->path->length ||
            passage_place(grouping, passage, 1)->module ==
                passage_place(grouping, passage, 0)->module ||
            !(grouping->places->all.items[passage->stack->site].roles & ROLE_SYSTEM))
            return false;
    return true;
}

/* The parts of one object leak in equal numbers, or in a whole ratio of up to `most`. */
static bool in_step(double blocks, double other_blocks, double most)
{
    double fewer = fmin(blocks, other_blocks), ratio = fmax(blocks, other_blocks) / fewer;
    return fewer > 0 && round(ratio) <= most && fabs(ratio / round(ratio) - 1) <= 0.15;
}

static void keep_related(const struct grouping *grouping, const struct junction *junction,
                         branch_list *branches)
{
    const struct place *place = &grouping->places->all.items[branches->items[0].place];
    /* Without source, the reader can do no more than report the leak against the function. */
    bool opaque = (place->roles & ROLE_SYSTEM) || !place->symbol.function;
    bool dispatcher = dispatches(grouping, junction), apart = false, any_named = false;
    if (opaque && !dispatcher && enters_library(grouping, junction))
        return;
    double bytes = 0, direct_bytes = 0, growing_blocks = 0;
    FOR_EACH(branch, *branches) {
        apart |= branch->cluster->apart |= dispatcher;
        any_named |= grouping->places->all.items[branch->cluster->place].symbol.function != NULL;
        bytes += branch->bytes;
        direct_bytes += branch->direct_bytes;
    }
    FOR_EACH(passage, junction->passages)
        growing_blocks += passage->stack->traffic.blocks;
    /* A function that leaks blocks of its own, and others beneath it, is probably a constructor. */
    bool constructs = !dispatcher && direct_bytes >= bytes / 50;
    bool keeps_much = !apart && growing_blocks >= junction->blocks / 5;
    if (opaque ? constructs || keeps_much
               : keeps_much && branches->count >= 3 && junction->passages.count >= 6)
        return;

    /* Otherwise they must be in step with the heaviest. Bare offsets are of no use apart. */
    uint32_t kept = 1;
    const struct cluster *lead = branches->items[0].cluster;
    for (uint32_t i = 1; i < branches->count && (constructs || !apart || !any_named); i++)
        if (in_step(lead->heaviest->outline.recent.blocks,
                    branches->items[i].cluster->heaviest->outline.recent.blocks,
                    constructs ? 4 : 1))
            branches->items[kept++] = branches->items[i];
    /* Two clusters may well leak in step by chance, so it takes three to join named functions. */
    branches->count = constructs || opaque || !any_named || kept >= 3 ? kept : 1;
}

static void join(struct grouping *grouping, const branch_list *branches)
{
    struct cluster *lead = branches->items[0].cluster;
    double lead_bytes = lead->bytes;
    for (uint32_t i = 1; i < branches->count; i++) {
        FOR_EACH(stack, branches->items[i].cluster->stacks)
            enrol(grouping, lead, *stack);
        branches->items[i].cluster->stacks.count = 0;
    }
    if (lead_bytes < 0.85 * lead->bytes)
        lead->place = branches->items[0].place;
}

/* Stacks too thin to flag alone are pooled under the deepest function where together they leak. */
static void pool_thin(struct grouping *grouping, const struct junction *junction)
{
    AUTO_FREE branch_list branches = branches_at(grouping, junction, true);
    AUTO_FREE stack_list pool = {0};
    FOR_EACH(branch, branches)
        FOR_EACH(stack, branch->cluster->stacks)
            PUSH(pool, *stack);
    if (branches.count > 1 && growth_of_sum(grouping, &pool, PICKED_POOLED).rule) {
        join(grouping, &branches);
        branches.items[0].cluster->flagged = true;
    }
}

/* Ages are measured in one sum, which is the most precise. Floors only add up. */
static struct growth growth_of_cluster(struct grouping *grouping, const struct cluster *cluster)
{
    AUTO_FREE stack_list summed = {0};
    struct growth parts = {0}, floors = {0};
    struct mass thin = {0};
    FOR_EACH(each, cluster->stacks) {
        struct alloc_stack *stack = *each;
        bool adds_up = stack->growth.rule == RULE_FLOOR && stack->nature != NATURE_DUMPS;
        if (!adds_up)
            PUSH(summed, stack);
        growth_add(adds_up ? &floors : &parts, &stack->growth);
        mass_add(&thin, stack->outline.recent, stack->thin);
    }
    struct growth sum = growth_of_sum(grouping, &summed, PICKED_SUMMED);
    /* The sum may be too noisy for a rule, though some of its parts are not. */
    if (sum.rate < parts.rate / 2) {
        double minutes =
            timeline_width(&grouping->survey->timeline) * OUTLINE_RECENT_SHARE / MINUTE_MS;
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
    const struct path *path = cluster->heaviest->path;
    uint32_t at = cluster->heaviest->position;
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
    AUTO_FREE uint32_t *numbers = xcalloc(survey->stacks.count, sizeof *numbers);
    struct grouping grouping = {places, survey, history_new(&survey->timeline), .numbers = numbers};
    cluster_by_site(&grouping);
    AUTO_FREE junction_list junctions = junctions_find(places, survey);
    FOR_EACH(junction, junctions) {
        AUTO_FREE branch_list branches = branches_at(&grouping, junction, false);
        if (branches.count < 2)
            continue;
        keep_related(&grouping, junction, &branches);
        join(&grouping, &branches);
    }
    FOR_EACH(cluster, grouping.clusters)
        cluster->flagged =
            cluster->flagged || growth_of_sum(&grouping, &cluster->stacks, PICKED_POOLED).rule;
    FOR_EACH(junction, junctions) {
        pool_thin(&grouping, junction);
        free(junction->passages.items);
    }
    candidate_list groups = {0};
    FOR_EACH(cluster, grouping.clusters) {
        if (cluster->flagged && cluster->stacks.count)
            candidates_keep(&groups, &cluster->stacks, readable_place(places, cluster),
                            growth_of_cluster(&grouping, cluster));
        free(cluster->stacks.items);
    }
    free(grouping.clusters.items);
    history_release(&grouping.history);
    return groups;
}
