/*
 * Divides a trace's links among retainers: the variables, containers and threads that a programmer
 * would change to mend a leak. A retainer keeps its number and its name from one trace to the next.
 */
#pragma once

#include "supervisor/ghc/links.h"
#include "supervisor/ghc/names.h"

struct retainer {
    uint32_t path;      /* as a track's `holder`; 0 while it is too small to have a name */
    uint32_t frames[2]; /* the last of the program's names on that path, if any; and the path */
    uint32_t depth;
    uint64_t bytes; /* in the latest trace */
};

/* All zero is none. */
struct retainers {
    struct intern identities;
    ARRAY(struct retainer) all;
    uint32_t named;
};

/* The retainer of each link, by its number in `all`. The caller frees them. */
uint32_t *retainers_assign(struct retainers *retainers, const struct names *names,
                           const struct links *links);

void retainers_release(struct retainers *retainers);
