/* A frame is a wrapper if its callers decide the size of the blocks, or whether they are freed. */
#pragma once

#include "causes/survey.h"

/* Moves the site of each of these stacks outwards, past any wrappers. Reorders the list. */
void wrappers_skip(const struct places *places, stack_list *stacks);
