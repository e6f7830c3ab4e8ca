/*
 * A list that grows at its front is held through nodes that are newer than the listing, and would
 * be lost as a whole. So whatever a newborn block points to is held, if only doubtfully. And an
 * edge that led to no block, but now leads to a newborn one, is bent to the old node beyond the new
 * ones, which keeps the holder's name.
 */
#include "scan/newborn.h"

struct chase {
    struct web *web;
    struct atlas *later;
    struct store stack; /* newborn blocks, by their places in `later` */
    uint64_t size;      /* of the one at hand */
    uint32_t found;     /* the old block to which the edge is to be bent */
    bool found_alike;
};

static bool is_newborn(const struct chase *chase, uint32_t block)
{
    struct stretch bounds = atlas_bounds(chase->later, block);
    return atlas_size_at(&chase->web->atlas, bounds.start) != bounds.end - bounds.start;
}

static void enter(struct chase *chase, uint32_t block)
{
    struct atlas_line *line = atlas_line(chase->later, block);
    if (!block || line->marks & atlas_bit(block) || !is_newborn(chase, block))
        return;
    line->marks |= atlas_bit(block);
    STORE_PUSH(&chase->web->effort, chase->stack, uint32_t, block);
}

static void take_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct chase *chase = context;
    (void)address;
    for (size_t i = 0; i < count; i++) {
        enter(chase, atlas_find(chase->later, web_untagged(words[i])));
        uint32_t old = atlas_find(&chase->web->atlas, web_untagged(words[i]));
        if (!old)
            continue;
        web_add_root(chase->web, old, EDGE_WEAK, ROOT_REGISTER, 0);
        bool alike = atlas_has_size(&chase->web->atlas, old, chase->size);
        if (!chase->found || alike > chase->found_alike) {
            chase->found = old;
            chase->found_alike = alike;
        }
    }
}

static uint32_t chase_from(struct chase *chase, uint32_t start)
{
    struct effort *effort = &chase->web->effort;
    chase->found = 0;
    enter(chase, start);
    while (chase->stack.used && !effort->failure) {
        struct stretch bounds = atlas_bounds(chase->later, STORE_POP(chase->stack, uint32_t));
        chase->size = bounds.end - bounds.start;
        if (chase->size > SUBJECT_PAGE) {
            effort_sweep(effort, bounds, take_words, chase);
            continue;
        }
        for (uint64_t at = bounds.start; at < bounds.end; at += 8)
            take_words(chase, at, &(uint64_t){effort_word(effort, at)}, 1);
    }
    return chase->found;
}

void newborn_follow(struct web *web, struct atlas *later)
{
    struct chase chase = {web, later};
    FOR_EACH_STORED(struct dangling, dangling, web->dangling) {
        uint32_t found = chase_from(&chase, atlas_find(later, dangling->value));
        *web_target(web, dangling->edge) = found;
    }
    for (uint32_t place = 0; place / 64 < STORED(later->lines, struct atlas_line); place += 64)
        for (uint64_t left = atlas_line(later, place)->starts; left; left &= left - 1)
            chase_from(&chase, place + (uint32_t)__builtin_ctzll(left));
    store_release(&web->effort, &chase.stack);
    store_release(&web->effort, &web->dangling);
}
