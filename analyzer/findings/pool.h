/* Several members as one history. */
#pragma once

#include "findings/survey.h"

/* Members to be judged in one sum, with what says at once whether that is worth it. All zero is
 * empty. */
struct pool {
    member_list members;
    double kept_bytes;
    struct mass recent;
    bool any_ageless;
};

void pool_add(struct pool *pool, struct member *member);
void pool_join(struct pool *pool, const struct pool *other);

/* `pooled` is as for trend_find. The history is only room to work in. */
bool pool_leaks(const struct pool *pool, bool pooled, const struct subject *subject,
                struct history *history, struct trend *trend);
