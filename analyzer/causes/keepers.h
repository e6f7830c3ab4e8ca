/*
 * A stack's keeper is the outermost growing collection that holds its blocks, or the lost object
 * that they hang from. Stacks with one keeper have one cause, and those with different ones do not.
 */
#pragma once

#include "causes/survey.h"

/* Sets the keeper of each stack that scans have examined. */
void keepers_assign(const struct profile *profile, struct alloc_stack *stacks, uint32_t count);

/* Paths without types may lead to one object from several variables, and so do not count. */
static inline bool keepers_differ(const struct alloc_stack *one, const struct alloc_stack *other)
{
    return one->has_typed_keeper && other->has_typed_keeper && one->keeper != other->keeper;
}

/* The keeper of the largest part of these stacks' blocks, or 0. */
uint32_t keeper_of(const stack_list *stacks);
