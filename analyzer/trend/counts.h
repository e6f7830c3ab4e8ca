/* The rule for a collected heap, which is counted seldom, at uneven times, and perhaps by sample.
 */
#pragma once

#include "trend/history.h"

/*
 * Growth, if the counts rise along a straight line by `errors` times their standard error.
 * `occupied` is the whole heap with its garbage. It vouches for the time since the last count.
 */
struct growth count_rule(const struct history *counts, const struct history *occupied,
                         double errors);
