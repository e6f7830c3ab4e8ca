/* Redirects calls to a loaded object's functions without exporting their names. */
#pragma once

#include <link.h>

#include "base.h"

struct rebinding {
    const char *name;
    uintptr_t real;
    uintptr_t wrapper; /* 0 if the other objects reach a wrapper already */
};

/* The function that this object defines under the name, or 0. Unlike dlsym it sets no error. */
uintptr_t rebind_find(const struct link_map *object, const char *name);

/*
 * Sends every other object's calls, present and future, to the wrappers, and the object's calls to
 * itself straight to the real functions, so that one allocation passes one wrapper. Meant for
 * start-up. Returns false if some page could not be written.
 */
bool rebind(const struct link_map *object, const struct rebinding *changes, size_t count);
