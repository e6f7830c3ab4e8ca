#include "findings/pool.h"

enum { LEAST_POOLED_STEPS = 20 };

static void sum_by(void (*add)(struct history *, const struct track *, const bool *),
                   struct history *history, const struct subject *subject,
                   const member_list *members)
{
    history_clear(history);
    for (uint32_t at = 0; at < members->count; at++) {
        members_prefetch(members->items, members->count, at);
        add(history, members->items[at]->track, subject->threads);
    }
    history_close(history);
}

void members_sum(struct history *history, const struct subject *subject, const member_list *members)
{
    sum_by(history_add, history, subject, members);
}

void pool_add(struct pool *pool, struct member *member)
{
    PUSH(pool->members, member);
    pool->kept_bytes += member->outline->kept.bytes;
    mass_add(&pool->recent, member->outline->recent, 1);
    pool->any_ageless |= member->ageless;
}

void pool_join(struct pool *pool, const struct pool *other)
{
    FOR_EACH(member, other->members)
        PUSH(pool->members, *member);
    pool->kept_bytes += other->kept_bytes;
    mass_add(&pool->recent, other->recent, 1);
    pool->any_ageless |= other->any_ageless;
}

bool pool_leaks(const struct pool *pool, bool pooled, const struct subject *subject,
                struct history *history, struct trend *trend)
{
    /* Stacks that each took one step add up to a slope, so in a pool a step counts only once. */
    if (pool->kept_bytes < subject->least_bytes ||
        (pooled && !pool->members.items[0]->ageless &&
         pool->recent.bytes * pool->recent.bytes < LEAST_POOLED_STEPS * pool->recent.squares))
        return false;
    /* Only the age rule can say that a sum with ages leaks. */
    sum_by(pool->any_ageless ? history_add : history_add_ages, history, subject, &pool->members);
    *trend = trend_find(history, pooled);
    return trend->verdict == (history->nature == NATURE_COUNTS ? VERDICT_GROWING : VERDICT_LEAK);
}
