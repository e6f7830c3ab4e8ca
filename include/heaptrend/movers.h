/* Tells by name which of an allocator's public functions may allocate or free a block. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* The list ends in NULL. */
static inline bool movers_has_any(const char *name, const char *const *words)
{
    while (*words && !strstr(name, *words))
        words++;
    return *words;
}

static inline bool movers_include(const char *name)
{
    static const char *const verbs[] = {"alloc",    "free",   "new",    "delete",
                                        "destroy",  "dup",    "expand", "memalign",
                                        "realpath", "unload", NULL};
    /* These ask about blocks, or make and delete things other than blocks. */
    static const char *const exceptions[] = {
        "nallocx",  "sallocx",     "malloc_size", "good_size",      "usable_size",
        "stats",    "mallopt",     "_new_mode",   "register",       "profiler",
        "heap_new", "heap_delete", "subproc_new", "subproc_delete", NULL};
    return movers_has_any(name, verbs) && !movers_has_any(name, exceptions);
}
