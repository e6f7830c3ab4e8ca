/*
 * A cache that one stack filled and another refreshes, or that was full before an attach, a fork or
 * a resume, moves from stack to stack. The stack that it moves to looks like a leak.
 */
#pragma once

#include "causes/survey.h"

/* The kinds whose blocks can take each other's place. */
static inline enum kind kind_family(enum kind kind)
{
    return kind_is_allocated(kind) ? KIND_MALLOC : kind;
}

/* Sets `replaces` for each candidate of this family, fastest first, whose growth is not net. */
void turnover_find(const struct survey *survey, const candidate_list *growing, enum kind kind,
                   bool *replaces);
