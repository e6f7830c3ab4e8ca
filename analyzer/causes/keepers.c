#include "causes/keepers.h"

#include "profile/kept.h"

/* The path that most of its blocks have, up to its last collection; or one without steps. */
static struct holder_path path_of(const struct profile *profile, const struct alloc_stack *stack)
{
    AUTO_KEPT struct kept kept = kept_of_tracks(profile, &stack->track, 1, NULL);
    const holder_list *votes = kept.lost > kept.held ? &kept.losses : &kept.holders;
    const struct holder *first = votes->count ? votes->items : NULL;
    /* A block that is known only by the function that made it may be any caller's. */
    if (!first || first->share <= KEEPER_SHARE || first->path->is_vague ||
        first->path->steps[0].kind == STEP_SITE)
        return (struct holder_path){0};
    struct holder_path path = *first->path;
    for (uint32_t i = 0; i < first->path->count; i++)
        path.count = path.steps[i].kind == STEP_CONTAINER ? i + 1 : path.count;
    return path;
}

static bool lies_within(struct holder_path path, const struct holder_path *outer)
{
    path.count = path.count < outer->count ? path.count : outer->count;
    return holder_path_equals(&path, outer);
}

void keepers_assign(const struct profile *profile, struct alloc_stack *stacks, uint32_t count)
{
    AUTO_FREE ARRAY(struct holder_path) keepers = {0};
    /* The first round lists the growing collections, and the second gives each its contents. */
    for (int round = 0; round < 2; round++) {
        for (struct alloc_stack *stack = stacks; stack < stacks + count; stack++) {
            if (!stack->track->portions.count)
                continue;
            struct holder_path path = path_of(profile, stack);
            const struct holder_path *outermost = NULL;
            FOR_EACH(keeper, keepers)
                if (lies_within(path, keeper) && (!outermost || keeper->count < outermost->count))
                    outermost = keeper;
            stack->keeper = outermost ? (uint32_t)(outermost - keepers.items) + 1 : 0;
            stack->has_typed_keeper =
                outermost && (outermost->count > 1 || outermost->steps[0].line);
            if (!outermost && path.count && stack->growth.rule)
                PUSH(keepers, path);
        }
    }
}

uint32_t keeper_of(const stack_list *stacks)
{
    AUTO_FREE ARRAY(double) bytes = {0};
    double total = 0;
    uint32_t best = 0;
    FOR_EACH(stack, *stacks) {
        uint32_t keeper = (*stack)->keeper;
        EXTEND(bytes, keeper + 1);
        total += stack_weight(*stack);
        bytes.items[keeper] += keeper ? stack_weight(*stack) : 0;
        best = bytes.items[keeper] > bytes.items[best] ? keeper : best;
    }
    return best && bytes.items[best] >= total * CAUSE_SHARE ? best : 0;
}
