/* A frame is a wrapper if its callers decide what matters: the size of the blocks, or their fate.
 */
#pragma once

#include "causes/survey.h"

/* Moves the site of each of these stacks outwards, past any wrappers. Reorders the list. */
void wrappers_skip(const struct places *places, stack_list *stacks);
