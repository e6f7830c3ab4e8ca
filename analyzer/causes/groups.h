/* Growing stacks, gathered by cause. */
#pragma once

#include "causes/survey.h"

/* Leaves out arenas and closures. The caller frees the list, and the stacks of each. */
candidate_list groups_find(const struct places *places, const struct survey *survey);
