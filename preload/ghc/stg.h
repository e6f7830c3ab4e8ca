/*
 * Continues a native stack through the Haskell one. Code that GHC compiled has no unwind tables
 * and keeps its own stack, in the Haskell heap, with rbp as the stack pointer.
 */
#pragma once

#include "../stacks.h"

/* The runtime reserves this terabyte for its heap, whenever it can. */
#define STG_HEAP_START UINT64_C(0x4200000000)
#define STG_HEAP_BYTES (UINT64_C(1) << 40)

static inline bool stg_in_heap(uintptr_t address)
{
    return address - STG_HEAP_START < STG_HEAP_BYTES;
}

/*
 * `rbp` is that of a frame without unwind tables. Adds frames to the stack only if rbp leads to a
 * chain of well-formed Haskell frames that ends as a thread's stack does. It only reads, and only
 * from pages that it has checked.
 */
void stg_continue(struct segment *segment, uintptr_t rbp, struct call_stack *stack);
