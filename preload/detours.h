/*
 * A library that is loaded late stands in front of nothing, so every reference to a function that
 * it wraps is pointed at a detour. A detour is one jump: to the wrapper while the process is
 * attached to, and otherwise to the real function. The references are never changed back, so a
 * detach races with nothing, and needs neither a lock nor the supervisor.
 */
#pragma once

#include "base.h"
#include "heaptrend/entries.h"

/* Whether the tracker was loaded by dlopen, and not ahead of libc. */
bool detours_are_needed(void);

/* The caller holds the loader's lock. Returns false if some page could not be written. */
bool detours_install(void);

/* Returns the detour of a door that allocator_adopt has given out. */
uintptr_t detours_adopt(enum entry door);

void detours_switch(bool to_wrappers);
