/* The parts of a Haskell heap that heaptrend has counted itself, gathered by cause. */
#pragma once

#include "causes/survey.h"

void groups_add_closures(const struct places *places, const struct survey *survey,
                         candidate_list *groups);

/* How many dead objects wait for a major collection to run their finalizers. */
double closures_waiting(const struct places *places, const struct survey *survey);
