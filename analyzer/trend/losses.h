/*
 * Blocks that go on being lost. A scan tells them from whatever else lives on their stacks, so a
 * handful of samples is enough, where ages need dozens and lives that are short.
 */
#pragma once

#include "trend/growth.h"

/*
 * Of some tracks of one process, by its latest certain scan. It has no rule unless blocks were lost
 * through all the time up to that scan, and the tracks have left survivors since. Stale pointers
 * hide some, so the rate errs low.
 */
struct growth loss_rule(const struct timeline *timeline, const struct track *const *tracks,
                        size_t count);
