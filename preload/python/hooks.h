/*
 * Samples Python's objects, by standing in front of its allocator as tracemalloc does. The
 * interpreter calls these hooks only with the GIL, but each interpreter may have a GIL of its own.
 */
#pragma once

#include "frames.h"
#include "heaptrend/scan.h"

/*
 * A large object is a block from malloc too, so the samples of objects go by another key. The
 * wrappers beneath then never take one for their own.
 */
static inline const void *python_key(const void *block)
{
    return (const void *)((uintptr_t)block | SCAN_ADDRESS_OF_RUNTIME);
}

/* Forgets any interpreter that was hooked before. */
void python_hooks_reset(void);

/*
 * Puts the hooks in, unless they may be in already, beneath somebody else's. It needs no GIL.
 * Python drops them when it reads PYTHONMALLOC, and so may a tracemalloc that stops.
 */
void python_hooks_ensure(void);

/* Whether they have been called, which is only after Python has chosen its allocator. */
bool python_hooks_are_used(void);

/* Whether a mapping of this size that the interpreter makes is its allocator's. */
bool python_is_arena(size_t size);

/* Whether the layout of frames has been checked, and how that went. */
enum frames_check python_frames_checked(void);
