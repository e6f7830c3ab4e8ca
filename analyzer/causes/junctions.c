#include "causes/junctions.h"

struct search {
    const struct places *places;
    const struct survey *survey;
    junction_list junctions;
    uint32_t *numbers; /* of the junctions plus one, by function */
};

static int deepest_first(const void *one, const void *other)
{
    const struct junction *a = one, *b = other;
    return ORDER(a->stacks, b->stacks)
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

static void add_growth(struct search *search, const struct alloc_stack *stack, uint32_t cluster)
{
    const struct places *places = search->places;
    const struct path *path = stack->path;
    uint32_t *numbers = search->numbers;
    uint32_t own = (uint32_t)(stack - search->survey->stacks);
    double weight = stack_weight(stack);
    for (uint32_t at = stack->position;
         at < path->length && !(place_at(places, path, at)->roles & BEYOND_CAUSES); at++) {
        const struct place *place = place_at(places, path, at);
        if (!numbers[place->function] && !(place->roles & ROLE_PLUMBING)) {
            PUSH(search->junctions, (struct junction){.function = place->function, .is_api = true});
            numbers[place->function] = search->junctions.count;
        }
        struct junction *junction = numbers[place->function]
                                        ? &search->junctions.items[numbers[place->function] - 1]
                                        : NULL;
        if (!junction || junction->last_stack == own + 1)
            continue;
        junction->last_stack = own + 1;
        uint32_t callee = at ? place_at(places, path, at - 1)->function : UINT32_MAX;
        add_passage(junction, cluster,
                    (struct passage){own, path->places[at], callee, at == stack->position, weight});
        junction->is_api =
            junction->is_api && at + 1 < path->length &&
            place_at(places, path, at + 1)->module != place_at(places, path, at)->module;
        junction->growing_blocks += stack->traffic.blocks;
        junction->stacks++;
        junction->height += at - stack->position;
    }
}

static void add_traffic(struct search *search)
{
    const struct places *places = search->places;
    AUTO_FREE struct {
        double blocks;
        const struct alloc_stack *last;
    } *beneath = xcalloc(places->function_count, sizeof *beneath);
    const struct survey *survey = search->survey;
    for (const struct alloc_stack *stack = survey->stacks;
         stack < survey->stacks + survey->stack_count; stack++) {
        const struct path *path = stack->path;
        double blocks = stack_is_clustered(places, stack) ? 0 : stack->traffic.blocks;
        for (uint32_t at = stack->position, end = blocks > 0 ? path->length : 0;
             at < end && !(place_at(places, path, at)->roles & BEYOND_CAUSES); at++) {
            uint32_t function = place_at(places, path, at)->function;
            beneath[function].blocks += beneath[function].last == stack ? 0 : blocks;
            beneath[function].last = stack;
        }
    }
    FOR_EACH(junction, search->junctions)
        junction->blocks = junction->growing_blocks + beneath[junction->function].blocks;
}

junction_list junctions_find(const struct places *places, const struct survey *survey,
                             const stack_list *clusters, uint32_t cluster_count)
{
    AUTO_FREE uint32_t *numbers = xcalloc(places->function_count, sizeof *numbers);
    struct search search = {places, survey, .numbers = numbers};
    for (uint32_t cluster = 0; cluster < cluster_count; cluster++) {
        FOR_EACH(stack, clusters[cluster])
            add_growth(&search, *stack, cluster);
    }
    add_traffic(&search);
    SORT(search.junctions, deepest_first);
    return search.junctions;
}
