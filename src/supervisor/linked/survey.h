/* Finds a linked-in allocator's entries and its code, and whether any block can get past them. */
#pragma once

#include "heaptrend/linked.h"
#include "heaptrend/segment.h"
#include "supervisor/linked/allocators.h"

enum standing {
    STANDING_OUTSIDE,
    STANDING_INSIDE, /* the allocator's */
    STANDING_NESTED, /* an entry, or reached from one; the entries that it calls must not count */
};

struct linked_part {
    enum standing standing;
    enum entry entry; /* or ENTRY_COUNT */
    enum linked_hook hook;
    bool is_libcs; /* an entry of the allocator of a static program's libc */
};

struct linked_survey {
    const struct code *code;
    struct allocator allocator; /* unless all entries are libc's */
    struct linked_part *parts;  /* by function; the caller frees them */
};

/* Returns 0, or else the reason why it cannot be followed, with a clause in `error`. */
enum segment_blind linked_survey(struct linked_survey *survey, const struct code *code,
                                 struct error *error);

static inline struct linked_part *linked_part(const struct linked_survey *survey,
                                              const struct function *function)
{
    return &survey->parts[function - survey->code->functions.items];
}
