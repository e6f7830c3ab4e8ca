/* An allocator that is linked into the executable, which no preloaded library stands in front of.
 */
#pragma once

#include "base.h"
#include "heaptrend/attach.h"

/* At the start of a run's process. If it has such an allocator, this waits for the supervisor. */
void linked_take_over(void);

/*
 * The same in an attach, where the supervisor stores the plan, and later writes the patches while
 * no thread runs. linked_prepare returns ATTACH_DONE once they are there.
 */
bool linked_lacks_plan(void);
enum attach_result linked_prepare(void);

/* The segment_blind flags for an allocator that has not been redirected. */
uint32_t linked_blindness(void);

/* Whether this code is the allocator's. Without a plan, any of the executable's may be. */
bool linked_contains(const void *address);
