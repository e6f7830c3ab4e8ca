/*
 * A plan for redirecting an allocator that is linked into the executable. The supervisor makes it
 * from the file, and the tracker carries it out.
 *
 * Each entry's first instructions give way to a jump to a stub, which jumps to a wrapper. They are
 * moved to a trampoline, which the wrapper calls as the real function. Stubs and trampolines lie in
 * one mapping next to the executable, so the plan is the same wherever that is loaded.
 * Addresses are in the file's own terms.
 */
#pragma once

#include <stdint.h>

/* The tracker exports its copy, which an attach fills in. */
#define LINKED_SYMBOL "heaptrend_plan_v1"

/* In a static program, the supervisor fills in the plan and calls this. See implant.h. */
#define LINKED_START_FUNCTION "heaptrend_start_v1"

/* What else is redirected in a static program, so that it behaves as it does alone. */
#define LINKED_HOOKS(X) X(_Fork) X(mlockall) X(prctl) X(syscall)

enum linked_hook {
    LINKED_NO_HOOK,
#define X(name) LINKED_HOOK_##name,
    LINKED_HOOKS(X)
#undef X
        LINKED_HOOK_COUNT
};

static inline const char *linked_hook_name(enum linked_hook hook)
{
#define X(name) #name,
    return (const char *[]){"", LINKED_HOOKS(X)}[hook];
#undef X
}

enum {
    LINKED_ENTRIES = 256,
    LINKED_PATCHES = 1024,
    LINKED_RANGES = 1024,
    LINKED_CODE_BYTES = 16384,
    LINKED_PATCH_BYTES = 5,
};

struct linked_entry {
    uint16_t entry; /* a row of entries.h that describes its arguments, unless it is a hook */
    uint16_t hook;
    uint32_t is_jemalloc;
    uint64_t usable_size; /* the function that measures its blocks, or 0 if the linker dropped it */
    /* In the plan's code: the word that the stub jumps through, and the trampoline. */
    uint32_t wrapper_at, real_at;
};

struct linked_patch {
    uint64_t address;
    uint8_t size, before[LINKED_PATCH_BYTES], after[LINKED_PATCH_BYTES];
};

struct linked_range {
    uint64_t start, end;
};

struct linked_plan {
    uint32_t blind; /* the segment_blind flag that says why there is no plan, or 0 */
    uint32_t entry_count, patch_count, range_count;
    /* A trampoline makes a call by pushing its return address, which a shadow stack forbids. */
    uint32_t forges_calls;
    uint64_t code_address;
    struct linked_entry entries[LINKED_ENTRIES];
    /* In this order, the program is sound after each. The last of them is an entry's. */
    struct linked_patch patches[LINKED_PATCHES];
    struct linked_range ranges[LINKED_RANGES]; /* the allocator's code */
    uint8_t code[LINKED_CODE_BYTES];
    uint32_t is_whole; /* last, since the supervisor may be killed as it copies the plan */
};
