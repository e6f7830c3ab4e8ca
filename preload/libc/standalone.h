/*
 * A static program has no loader, and of libc only the parts that it calls, under no names. So the
 * tracker keeps a list of the two objects itself, and has plain versions of the functions it needs.
 */
#pragma once

#include <link.h>

#include "../base.h"

/* Its list is empty in any other program. */
extern HIDDEN struct r_debug standalone_loader;

static inline bool standalone_is_in_use(void)
{
    return standalone_loader.r_map;
}

/* Before anything else. `bias` is the program's, and `library` is the tracker's path. */
void standalone_begin(uintptr_t bias, char *library);

/* The tracker's version of one of libc's functions, or NULL. */
void *standalone_function(const char *name);
