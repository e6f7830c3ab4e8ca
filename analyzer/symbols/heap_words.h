/* What a runtime calls the parts of its collected heap, and what its users can do about them. */
#pragma once

#include "profile/sorts.h"

struct heap_words {
    const char *heap;
    const char *sorts[SORT_COUNT];
    const char *list_cells; /* a constructor's name that needs no "the constructor" */
    const char *owners;     /* the objects that own C memory, each through one weak pointer */
    /* Whole lines of the report. */
    const char *untraced, *stripped;
    /* What to do if a sort grows, where there is more to say than of any holder; or NULL. */
    const char *advice[SORT_COUNT];
};

/* Those of the runtime whose labels are SORT_LABELS. */
extern const struct heap_words heap_words;
