/* Redirects calls to a loaded object's functions without exporting their names. */
#pragma once

#include <link.h>

#include "base.h"

struct rebinding {
    const char *name;
    uintptr_t real;
    uintptr_t wrapper; /* 0 if the other objects reach a wrapper already */
    bool direct;       /* the object's calls to itself are to bypass the wrapper */
};

/* The function that this object defines under the name, or 0. Unlike dlsym it sets no error. */
uintptr_t rebind_find(const struct link_map *object, const char *name);

/* The same in the first object from this one on that defines it. */
uintptr_t rebind_find_from(const struct link_map *object, const char *name);

/* The object that holds an address, or NULL. */
const struct link_map *rebind_object_at(const void *address);

/*
 * Sends calls to the object's functions, present and future, to the wrappers. No other thread may
 * be loading or unloading. Returns false if some page could not be written.
 */
bool rebind(const struct link_map *object, const struct rebinding *changes, size_t count);
