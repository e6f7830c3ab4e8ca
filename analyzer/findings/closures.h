/* Findings in a Haskell heap that heaptrend has counted itself. */
#pragma once

#include "findings/survey.h"

/* Whether it is a part of such a heap. No other stage judges those. */
static inline bool member_is_closures(const struct subject *subject, const struct member *member)
{
    return member->track->ageless && !subject->timeline.imported;
}

/* What the runtime holds free is never a leak. */
static inline bool member_is_spare(const struct subject *subject, const struct member *member)
{
    return member_is_closures(subject, member) && member->kind == KIND_POOL;
}

/* Adds its findings, and takes out those in C that its garbage may account for. */
void groups_add_closures(const struct places *places, const struct subject *subject,
                         group_list *groups);

/* Whether the heap has grown, and was counted too seldom to tell a leak in it from garbage. */
bool closures_uncounted(const struct timeline *timeline, const struct process *process);
