/* What keeps some blocks alive, in names from code: never an address, a key or a value. */
#pragma once

#include "base/base.h"

enum { HOLDER_MAX_STEPS = 8, HOLDER_MAX_NAME = 160 };

/* The values are stored in recordings. */
enum step_kind {
    STEP_GLOBAL,       /* a variable and its members, or a module and an offset */
    STEP_THREAD_LOCAL, /* likewise */
    STEP_STACK,        /* a function, and its variable if that is known */
    STEP_MAPPING,      /* memory that is not the allocator's, such as a runtime's own heap */
    STEP_KERNEL,       /* what the kernel keeps for the process */
    STEP_CONTAINER,    /* a library's collection, with all its insides */
    STEP_OBJECT,       /* a type, and the members through which the path goes on */
    STEP_SITE,         /* a block of no known type, by the function that allocated it */
    STEP_KIND_COUNT,
};

/* Texts are the profile's, of at most HOLDER_MAX_NAME bytes. What is not known is NULL or 0. */
struct holder_step {
    enum step_kind kind;
    uint32_t line;
    const char *name, *function, *file;
};

/* From the root; or, for lost blocks, from the one that heads them. Without steps it has no name.
 */
struct holder_path {
    uint32_t count;
    bool is_cycle; /* the last step leads back to the first */
    bool is_vague; /* several holders may have this path, so it is no reason to group findings */
    struct holder_step steps[HOLDER_MAX_STEPS];
};

/* Of paths whose texts are of one profile. */
bool holder_path_equals(const struct holder_path *one, const struct holder_path *other);

/* As in "broker.peers (broker.cpp:21) > std::unordered_map > Peer". The caller frees it. */
char *holder_path_text(const struct holder_path *path);

/* One step of that line. The caller frees it. */
char *holder_step_text(const struct holder_step *step);

/* Its kind as one word, as JSON has it. */
const char *holder_step_kind(const struct holder_step *step);
