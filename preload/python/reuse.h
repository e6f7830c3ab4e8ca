/*
 * CPython keeps dead dicts, lists, tuples and floats on free lists, and hands them to whichever
 * line next wants one, without a call to its allocator. A line that keeps such objects empties the
 * list, and some other line then allocates more. So the stack of such a block says who was first to
 * have it, and nothing about who has it now.
 *
 * A block has no type while it is being allocated. Each sample is therefore looked at when the next
 * is taken, and if it is alive and of such a type, its stack gains an innermost frame that says so.
 */
#pragma once

#include "identify.h"

void python_find_reused_types(const struct link_map *object);

/* These two need the GIL. The first is for a block that has just been sampled. */
void python_watch_for_reuse(const void *block, size_t size);
void python_mark_if_reused(void);
