/* What one closure points to, as GHC's collector would see it. */
#pragma once

#include "supervisor/ghc/image.h"

struct scan {
    struct image *image;
    struct mirror *mirror;

    /* Of the last closure. */
    address_list targets; /* still tagged; some may be no pointers at all */
    struct shape shape;
    uint64_t bytes;    /* 0 if a collection would do away with it */
    uint64_t function; /* the code of the one that it applies, or 0 */
    uint32_t stamp;    /* copies from then on show all that it points to */
};

/*
 * Reads a closure from copies no older than `stamp`. False if it is malformed, which in a process
 * that runs on means that it is being moved or changed.
 */
bool scan_closure(struct scan *scan, uint64_t address, uint32_t stamp) MUST_CHECK;

enum { SCAN_THREAD_WORDS = 32 }; /* enough in any release */

/* What can be said of a thread without its stack. */
struct thread_state {
    uint64_t next;        /* in its generation's list */
    uint64_t progress[2]; /* its id, and a count that changes whenever it runs */
    bool finished;
    bool running;       /* or ready to, so that its stack is not at rest */
    bool waits_in_heap; /* it lives only as long as what it waits for does */
};

struct thread_state scan_thread_state(const struct image *image, const uint64_t *thread);
