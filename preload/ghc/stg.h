/*
 * Continues a native stack through the Haskell one. Code that GHC compiled has no unwind tables
 * and keeps its own stack, in the Haskell heap, with rbp as the stack pointer.
 */
#pragma once

#include "../runtimes.h"

/*
 * Adds frames to the stack only if they are this
 * thread's, and form a chain that ends as a thread's stack does. It only reads, and only from pages
 * that it has checked.
 */
void stg_continue(struct segment *segment, const struct walk_end *end, struct call_stack *stack);
