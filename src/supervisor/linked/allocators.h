/* Which allocator an executable has in it, and what the names of its functions say of them. */
#pragma once

#include "heaptrend/entries.h"
#include "supervisor/linked/code.h"

enum allocator_kind { ALLOCATOR_JEMALLOC, ALLOCATOR_TCMALLOC, ALLOCATOR_MIMALLOC };

struct allocator {
    enum allocator_kind kind;
    char prefix[64]; /* of its public functions; jemalloc's is chosen when it is built */
};

/* Returns how many allocators it has. `allocator` is set if that is one. */
unsigned allocator_recognise(const struct code *code, struct allocator *allocator);

/* The row of entries.h for one of its public functions, or ENTRY_COUNT. */
enum entry allocator_entry(const struct allocator *allocator, const struct function *function);

/* The same for a name such as malloc or operator new, which a program may define as well. */
enum entry allocator_standard_entry(const struct function *function);

bool allocator_releases(enum entry entry);

/* Whether it is the allocator's by its name. Those that are static need not show it. */
bool allocator_claims(const struct allocator *allocator, const struct function *function);

/* Whether it is an entry's slow path, or a copy of an entry that the compiler has made. */
bool allocator_continues_entry(const struct allocator *allocator, const struct function *function);

/* Whether it is public, and may allocate or free. */
bool allocator_moves_blocks(const struct allocator *allocator, const struct function *function);

/* The function that says what a block costs, or NULL. */
const struct function *allocator_measurer(const struct allocator *allocator,
                                          const struct code *code);
