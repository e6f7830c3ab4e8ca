/*
 * Counts, exactly and by size, the frees of old blocks: those from before an attach or a fork, or
 * from a pause. A full cache that turns over frees as many as its sites gain, and a leak does not.
 * Samples cannot show that, since a large cache has one for each megabyte, or none at all.
 *
 * It stands between the wrappers and the allocator, so a process that has no old blocks pays
 * nothing. It keeps one bit for each 16 bytes of the pages from which new blocks come.
 */
#pragma once

#include "base.h"
#include "heaptrend/segment.h"

/* Does nothing if it has begun already. `all_old` says what the blocks that exist now are. */
void outflow_begin(struct segment *segment, bool all_old);

/* Call when the segment may have been paused or resumed. A pause makes it begin. */
void outflow_follow_pause(struct segment *segment);

/* Call before a seccomp filter is installed. It maps the memory for 2 GB more of heap. */
void outflow_stock_up(void);

/* Steps aside, gives its memory back, and lets it begin anew. */
void outflow_reset(void);

/* Lets it begin anew in a child, to which every block is old. */
void outflow_after_fork(void);

/* Whether it has begun since the last reset. */
bool outflow_has_begun(void);

/*
 * For a runtime's own allocator, while the segment's `counts_outflow` is set. It notes each new
 * block, and counts the size of each old one that it frees.
 */
void *outflow_note_birth(void *block);
bool outflow_is_old(const void *block);
void outflow_count(uint64_t size);
