/* Recognises CPython by what it exports, and checks its layout against its release's. */
#pragma once

#include <link.h>

#include "../base.h"
#include "heaptrend/python.h"

/* PyMemAllocatorEx */
struct python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t each);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

/* PyObjectArenaAllocator */
struct python_arena_allocator {
    void *context;
    void *(*map)(void *context, size_t size);
    void (*unmap)(void *context, void *start, size_t size);
};

struct python {
    struct python_layout layout;
    uintptr_t runtime, type_type, code_type;
    uintptr_t loop_start, loop_end; /* _PyEval_EvalFrameDefault, as offsets in its module */
    /* None of these needs the GIL. The first five may take a lock of the interpreter's. */
    const char *(*allocator_name)(void); /* NULL unless the allocators are Python's own */
    void (*get_allocator)(int domain, struct python_allocator *allocator);
    void (*set_allocator)(int domain, struct python_allocator *allocator);
    void (*get_arena_allocator)(struct python_arena_allocator *allocator);
    void (*set_arena_allocator)(struct python_arena_allocator *allocator);
    uintptr_t (*running_thread)(void); /* before 3.12, whichever has the GIL */
    uintptr_t (*own_thread)(void);
    int (*is_finalizing)(void);
    int (*line_at)(uintptr_t code, int offset);
};

/* The interpreter of this process. It is whole once python_identify has returned true. */
extern HIDDEN struct python python;

bool python_is_in(const struct link_map *object);

/* False if its release or its layout is not known. */
bool python_identify(const struct link_map *object);

/* The address of one of its variables, or 0. */
uintptr_t python_variable(const struct link_map *object, const char *name);

static inline uintptr_t python_word(uintptr_t address)
{
    return *(const volatile uintptr_t *)address;
}
