#include "findings/junctions.h"

struct search {
    const struct places *places;
    const struct subject *subject;
    junction_list junctions;
    uint32_t *numbers; /* of the junctions plus one, by function */
};

static int deepest_first(const void *one, const void *other)
{
    const struct junction *a = one, *b = other;
    return ORDER(a->members, b->members)
               ?: ORDER(a->height, b->height) ?: ORDER(a->function, b->function);
}

/* Passages come cluster by cluster, and those of one cluster are mostly alike. */
static void add_passage(struct junction *junction, uint32_t cluster, struct passage passage)
{
    enum { LOOK_BACK = 4 };
    junction->alike = cluster == junction->last_cluster ? junction->alike : 0;
    junction->last_cluster = cluster;
    for (uint32_t back = 1; back <= junction->alike; back++) {
        struct passage *known = &junction->passages.items[junction->passages.count - back];
        if (known->place == passage.place && known->callee == passage.callee &&
            known->is_site == passage.is_site) {
            known->bytes += passage.bytes;
            return;
        }
    }
    PUSH(junction->passages, passage);
    junction->alike += junction->alike < LOOK_BACK;
}

/* Where the functions that could be a cause end in a path. */
#define BEYOND_CAUSES (ROLE_ENTRY | ROLE_INTERPRETER)

static void add_growth(struct search *search, const struct member *member, uint32_t cluster)
{
    const struct places *places = search->places;
    const struct path *path = member->path;
    uint32_t *numbers = search->numbers;
    uint32_t own = (uint32_t)(member - search->subject->members);
    double weight = member_weight(member);
    for (uint32_t at = member->position;
         at < path->length && !(gist_at(places, path, at).roles & BEYOND_CAUSES); at++) {
        struct gist gist = gist_at(places, path, at);
        if (!numbers[gist.function] && !(gist.roles & ROLE_PLUMBING)) {
            PUSH(search->junctions, (struct junction){.function = gist.function, .is_api = true});
            numbers[gist.function] = search->junctions.count;
        }
        struct junction *junction =
            numbers[gist.function] ? &search->junctions.items[numbers[gist.function] - 1] : NULL;
        if (!junction || junction->last_member == own + 1)
            continue;
        junction->last_member = own + 1;
        uint32_t callee = at ? gist_at(places, path, at - 1).function : UINT32_MAX;
        add_passage(
            junction, cluster,
            (struct passage){own, path->places[at], callee, at == member->position, weight});
        junction->is_api =
            junction->is_api && at + 1 < path->length &&
            place_at(places, path, at + 1)->module != place_at(places, path, at)->module;
        junction->growing_blocks += member->traffic.blocks;
        junction->members++;
        junction->height += at - member->position;
    }
}

static void add_traffic(struct search *search)
{
    const struct places *places = search->places;
    AUTO_FREE struct {
        double blocks;
        const struct member *last;
    } *beneath = xcalloc(places->function_count, sizeof *beneath);
    const struct subject *subject = search->subject;
    for (const struct member *member = subject->members;
         member < subject->members + subject->member_count; member++) {
        const struct path *path = member->path;
        double blocks = member_is_clustered(places, member) ? 0 : member->traffic.blocks;
        for (uint32_t at = member->position, end = blocks > 0 ? path->length : 0;
             at < end && !(gist_at(places, path, at).roles & BEYOND_CAUSES); at++) {
            uint32_t function = gist_at(places, path, at).function;
            beneath[function].blocks += beneath[function].last == member ? 0 : blocks;
            beneath[function].last = member;
        }
    }
    FOR_EACH(junction, search->junctions)
        junction->blocks = junction->growing_blocks + beneath[junction->function].blocks;
}

junction_list junctions_find(const struct places *places, const struct subject *subject,
                             const member_list *clusters, uint32_t cluster_count)
{
    AUTO_FREE uint32_t *numbers = xcalloc(places->function_count, sizeof *numbers);
    struct search search = {places, subject, .numbers = numbers};
    for (uint32_t cluster = 0; cluster < cluster_count; cluster++) {
        FOR_EACH(member, clusters[cluster]) {
            if (&LAST(clusters[cluster]) - member >= PREFETCH_AHEAD) {
                member_prefetch(member[PREFETCH_AHEAD]);
                __builtin_prefetch(member[PREFETCH_AHEAD / 2]->path);
                __builtin_prefetch(member[PREFETCH_AHEAD / 2]->outline);
            }
            add_growth(&search, *member, cluster);
        }
    }
    add_traffic(&search);
    SORT(search.junctions, deepest_first);
    return search.junctions;
}
