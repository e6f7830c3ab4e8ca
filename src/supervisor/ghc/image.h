/* What does not change in a Haskell process: its modules, info tables, and where its roots are. */
#pragma once

#include "heaptrend/segment.h"
#include "supervisor/ghc/mirror.h"
#include "supervisor/ghc/parts.h"

/* What an info table says. */
struct shape {
    uint64_t code; /* the key */
    struct ghc_info info;
    uint8_t sort;
    bool shared_when_small; /* a Char or an Int: the collector swaps a small one for a static one */
    int8_t own;             /* 1 or -1, once image_is_own has been asked */
    const struct part *part;
};

struct image {
    pid_t pid;
    const struct segment_ghc *shared;
    const struct ghc_release *release;
    bool threaded;
    ARRAY(struct segment_span) spans;
    uint32_t last_span; /* the one that was found last */
    uint64_t generations[GHC_MAX_GENERATIONS];
    uint32_t generation_count;
    uint64_t stable_table; /* the address of the variable that points to it */
    struct shape *shapes;  /* an open hash table */
    uint32_t shape_count, shape_mask;
    /* Whether code is the program's own, and not a well-known library's. */
    bool (*is_own)(void *context, uint64_t code);
    void *context;
};

/* False if the segment names no known release. */
bool image_init(struct image *image, pid_t pid, const struct segment_ghc *shared) MUST_CHECK;
void image_release(struct image *image);

/* The module that holds an address, or NULL. */
const struct segment_span *image_span(struct image *image, uint64_t address);

const struct shape *image_learn_shape(struct image *image, uint64_t code);

static inline uint32_t image_shape_slot(const struct image *image, uint64_t code)
{
    return (uint32_t)(code * UINT64_C(0x9e3779b97f4a7c15) >> 40) & image->shape_mask;
}

/* NULL if that is no address of code. It lasts until the next call. */
static inline const struct shape *image_shape(struct image *image, uint64_t code)
{
    const struct shape *shape = &image->shapes[image_shape_slot(image, code)];
    return shape->code == code && code ? shape : image_learn_shape(image, code);
}

/* Asks `is_own` only once for each shape, which must be known. */
bool image_is_own(struct image *image, uint64_t code);

/* As much of a text as can be read, up to a few hundred bytes. The caller frees it. */
char *image_text(struct image *image, uint64_t address);

/* As GHC stores it: "package:Module.Name". NULL if it cannot be read. The caller frees it. */
char *image_constructor_name(struct image *image, uint64_t code);

/* Finds the generations and the table of stable pointers, unless they are known already. */
bool image_find_roots(struct image *image) MUST_CHECK;

typedef ARRAY(uint64_t) address_list;

/* The words of the zero-filled variables of the runtime's module. The caller frees them. */
address_list image_variables(struct image *image);

/* Appends what the stable pointers point to. */
bool image_stable_pointers(struct image *image, address_list *targets) MUST_CHECK;
