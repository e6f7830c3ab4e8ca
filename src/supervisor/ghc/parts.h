/* The part that each type of closure plays in the path to a retainer. */
#pragma once

#include "base/base.h"

enum link_kind {
    LINK_NONE,
    /* Roots. */
    LINK_CAF, /* a top-level value that is computed once */
    LINK_MAIN,
    LINK_STABLE,
    LINK_WEAK,
    LINK_THREAD, /* a root only if it waits for nothing in the heap */

    LINK_FUNCTION, /* a closure of the program's own code */
    LINK_RECORD,   /* a constructor that is not a well-known library's */
    LINK_VARIABLE,
    LINK_CONTAINER,
    LINK_VALUE, /* a library's string or the like, which no path leads through */
};

struct part {
    enum link_kind kind;
    const char *name;   /* the same pointer for the same name; NULL if its code names it */
    const char *prefix; /* of the constructors that it is made of */
    bool has_length;    /* its last word is that of a string in pinned memory */
};

/* `constructor` is "package:Module.Name", or NULL for any other closure. */
const struct part *part_of(uint32_t type, const char *constructor) __attribute__((returns_nonnull));

/*
 * Whether the values of this name lie in a list that a library prunes by a timer. warp keeps the
 * timeout of each connection that has ended until then, which by default is for up to 30 seconds.
 */
bool part_is_swept(const char *name);

/* Whether the container of this name is strung together with variables. */
bool part_has_variables(const char *name);
