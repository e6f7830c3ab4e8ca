/*
 * Working memory for a call that may be on a small stack, in a signal handler or in a child of
 * vfork, and that may end in an exec.
 */
#pragma once

#include <alloca.h>

#include "base.h"

enum { SCRATCH_STACK_BYTES = 1536 };

/* Returns a mapping, or NULL. It leaves errno alone, as do the others. */
void *scratch_take(size_t bytes);

/* *memory may be NULL. */
void scratch_return(void *const *memory);

/* Unmaps what children of vfork had in use at their exec. */
void scratch_sweep(void);

/* Declares `name`, which lasts to the end of the scope. It is NULL if there is no memory. */
#define SCRATCH(name, bytes)                                                                       \
    __attribute__((cleanup(scratch_return))) void *name##_mapped =                                 \
        (bytes) > SCRATCH_STACK_BYTES ? scratch_take(bytes) : NULL;                                \
    void *(name) = (bytes) > SCRATCH_STACK_BYTES ? name##_mapped : alloca(bytes)
