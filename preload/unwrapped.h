/*
 * The allocator's ways to allocate or free that have no wrapper: those with over four arguments,
 * those that free a whole heap, and those that are newer than entries.h.
 */
#pragma once

#include <link.h>

#include "base.h"

/*
 * From now on a call to one of them sets SEGMENT_BLIND_UNKNOWN_ENTRY. Call it once the entries have
 * been rebound. Returns false if it could not reach them all.
 */
bool unwrapped_watch(const struct link_map *allocator);
