#include "causes/junctions.h"

static int deepest_first(const void *one, const void *other)
{
    const struct junction *a = one, *b = other;
    return ORDER(a->passages.count, b->passages.count)
               ?: ORDER(a->height, b->height) ?: ORDER(a->last, b->last);
}

junction_list junctions_find(const struct places *places, const struct survey *survey)
{
    AUTO_FREE struct junction *by_function = xcalloc(places->function_count, sizeof *by_function);
    FOR_EACH(stack, survey->stacks) {
        for (uint32_t at = stack->position; at < stack->path->length; at++) {
            const struct place *place = place_at(places, stack->path, at);
            struct junction *junction = &by_function[place->function];
            if (place->roles & (ROLE_ENTRY | ROLE_INTERPRETER))
                break;
            if ((place->roles & ROLE_PLUMBING) || junction->last == stack)
                continue;
            junction->last = stack;
            junction->blocks += stack->traffic.blocks;
            if (stack_is_clustered(places, stack)) {
                PUSH(junction->passages, (struct passage){stack, at});
                junction->height += at - stack->position;
            }
        }
    }
    junction_list junctions = {0};
    for (uint32_t function = 0; function < places->function_count; function++)
        if (by_function[function].passages.count)
            PUSH(junctions, by_function[function]);
    SORT(junctions, deepest_first);
    return junctions;
}
