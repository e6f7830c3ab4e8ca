/* The allocator that the program would have without the tracker. */
#pragma once

#include <link.h>

#include "interpose.h"

extern HIDDEN entry_function *allocator_entries[ENTRY_COUNT];

/*
 * Whether the object that has malloc has this entry too. If not, as with pvalloc under jemalloc,
 * the block is not the allocator's to measure.
 */
extern HIDDEN bool allocator_owns[ENTRY_COUNT];

/* Looks up libc's entries. The first allocation may come before any constructor. */
entry_function *allocator_resolve(enum entry entry);

static inline entry_function *allocator_entry(enum entry entry)
{
    return allocator_entries[entry] ?: allocator_resolve(entry);
}

/* Finds the object that has malloc, and its other entries. Returns NULL if there is none. */
const struct link_map *allocator_survey(void);

/* Surveys, and wraps the allocator's side doors. Returns segment_blind flags for what it could not
 * reach. */
uint32_t allocator_take_over(void);

/*
 * Gives a function of the executable's own allocator the wrapper of a door that is not in use, and
 * returns that door, or ENTRY_COUNT. `like` describes its arguments. `measure` may be NULL.
 */
enum entry allocator_adopt(enum entry like, entry_function *real, void *measure, bool is_jemalloc);

/* Whether it can say what a block costs, given only its address. */
bool allocator_knows_sizes(void);

/* What a block of this entry's allocator costs, and at least 1. */
uint64_t allocator_usable_size(enum entry entry, void *block, uint64_t requested);

/* Whether this code is the allocator's own. Never true for glibc, whose calls are not seen. */
bool allocator_contains(const void *address);
