/*
 * Leaked objects are often held in a table or in chunks, which grow by too few steps to be flagged,
 * and on whichever stack happens to fill them. Beneath the leak's function, or in a library
 * function that it calls, they are part of it. So is any stack there that keeps all it allocates.
 */
#include "findings/survey.h"

/* A table that doubles makes no more than this, however large it gets. */
enum { MOST_TABLE_BLOCKS = 32 };

typedef ARRAY(uint32_t) number_list;

/* The groups that a function has to do with. */
struct ties {
    number_list owned; /* it is their site's */
    number_list made;  /* it lies between their site and the allocator */
};

static void tie(const struct places *places, const struct group *group, uint32_t number,
                struct ties *ties)
{
    const struct place *site = &places->all.items[group->place];
    if (site->roles & (ROLE_ENTRY | ROLE_INTERPRETER))
        return;
    PUSH(ties[site->function].owned, number);
    FOR_EACH(member, group->members) {
        const struct path *path = (*member)->path;
        for (uint32_t at = 0;
             at < path->length && gist_at(places, path, at).function != site->function; at++) {
            number_list *made = &ties[gist_at(places, path, at).function].made;
            if (!made->count || LAST(*made) != number)
                PUSH(*made, number);
        }
    }
}

static void offer(struct member *member, const number_list *groups, member_list *candidates)
{
    FOR_EACH(number, *groups)
        if (!candidates[*number].count || LAST(candidates[*number]) != member)
            PUSH(candidates[*number], member);
}

/* A table is freed only for a larger one, which may be another stack's. A small queue is not. */
static bool is_table(const struct member *member)
{
    const struct outline *outline = member->outline;
    if (member->traffic.blocks > MOST_TABLE_BLOCKS)
        return false;
    if (outline->old_freed <= 0)
        return outline->recent.bytes > 0;
    return outline->kept.bytes * outline->old_freed_blocks >=
           1.4 * outline->old_freed * outline->kept.blocks;
}

static void find_candidates(const struct places *places, const struct subject *subject,
                            const struct ties *ties, member_list *candidates)
{
    for (struct member *member = subject->members;
         member < subject->members + subject->member_count; member++) {
        if (member->claimed || member_is_arena(places, member) ||
            !(member->keeps || is_table(member)))
            continue;
        const struct path *path = member->path;
        uint32_t inner = path_skip(places, path, 0, ROLE_PLUMBING);
        /* A library's table is shared by all who call it. In the user's code that may be a wrapper.
         */
        if (inner < path->length && (gist_at(places, path, inner).roles & ROLE_SYSTEM)) {
            offer(member, &ties[gist_at(places, path, inner).function].made, candidates);
            offer(member, &ties[gist_at(places, path, inner).function].owned, candidates);
        }
        for (uint32_t at = member->position; at < path->length; at++)
            offer(member, &ties[gist_at(places, path, at).function].owned, candidates);
    }
}

static void adopt(struct group *group, const struct subject *subject, const member_list *candidates,
                  struct history *history)
{
    AUTO_FREE member_list holders = {0};
    FOR_EACH(member, *candidates)
        if (!(*member)->claimed && (*member)->kind == group->members.items[0]->kind)
            PUSH(holders, *member);
    members_sum(history, subject, &holders);
    double rate = holders.count ? trend_drift(history) : 0;
    struct growth *growth = &group->trend.growth;
    if (rate <= 0 || rate > 2 * growth->rate)
        return;
    /* Between steps the true rate is known only roughly. */
    growth->rate += rate;
    growth->low += rate / 2;
    growth->high += rate * 3 / 2;
    FOR_EACH(member, holders) {
        (*member)->claimed = true;
        PUSH(group->members, *member);
    }
}

void groups_add_holders(const struct places *places, const struct subject *subject,
                        group_list *groups)
{
    if (!groups->count)
        return;
    AUTO_FREE struct ties *ties = xcalloc(places->function_count, sizeof *ties);
    AUTO_FREE member_list *candidates = xcalloc(groups->count, sizeof *candidates);
    for (uint32_t i = 0; i < groups->count; i++) {
        tie(places, &groups->items[i], i, ties);
        FOR_EACH(member, groups->items[i].members)
            (*member)->claimed = true;
    }
    find_candidates(places, subject, ties, candidates);
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    for (uint32_t i = 0; i < groups->count; i++) {
        adopt(&groups->items[i], subject, &candidates[i], &history);
        free(candidates[i].items);
    }
    for (uint32_t i = 0; i < places->function_count; i++) {
        free(ties[i].owned.items);
        free(ties[i].made.items);
    }
}
