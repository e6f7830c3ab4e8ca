/* The wrappers around the allocator's entries. */
#pragma once

#include "base.h"
#include "heaptrend/entries.h"

typedef uintptr_t entry_function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

extern HIDDEN entry_function *const interpose_wrappers[ENTRY_COUNT];
