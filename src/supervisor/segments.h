/* The supervisor's mappings of its processes' segments. Any thread may call these. */
#pragma once

#include "heaptrend/segment.h"
#include "profile/profile.h"

/* NULL, with why in `blind`, if there is no room for it or the file is no segment. */
struct segment *segment_map(int file, enum blind *blind);

/* The segment may be NULL. */
void segment_unmap(struct segment *segment);

/* The gravest reason that a tracker gives with these segment_blind flags. */
enum blind segment_blindness(uint32_t flags);
