/* The frame that stands for each stack. */
#pragma once

#include "causes/survey.h"

/* Sets each stack's path, and its site: the innermost frame that is the user's and explains it. */
void sites_assign(const struct places *places, struct alloc_stack *stacks, uint32_t count);
