/* What one closure points to, as GHC's collector would see it. */
#pragma once

#include "supervisor/ghc/image.h"

struct ghc_scan {
    struct image *image;
    struct mirror *mirror;
    uint64_t main_thread;           /* its address */
    bool reads_main, reads_threads; /* or else it skips that thread, or the others */
    unsigned naps; /* how many more times it may wait for a thread to come to rest */

    /* Of the last closure. */
    uint64_t address;
    bool is_skipped;
    address_list targets; /* still tagged; some may be no pointers at all */
    struct shape shape;
    uint64_t bytes;    /* 0 if a collection would do away with it */
    uint64_t function; /* the code of the one that it applies, or 0 */
    uint64_t owner;    /* the code of a CAF, or a thread's innermost frame of its own code; or 0 */
    const char *wait;  /* of a thread */
    char label[64];    /* likewise, or empty; without any digits at its end */
    uint64_t stack_bytes;  /* of the top of a thread's stack, which is read with it */
    uint64_t string_bytes; /* the length of a ByteString */
    uint32_t stamp;        /* copies from then on show all that it points to */
};

/*
 * Reads a closure from copies no older than `stamp`. False if it is malformed, which in a process
 * that runs on means that it is being moved or changed.
 */
bool scan_closure(struct ghc_scan *scan, uint64_t address, uint32_t stamp) MUST_CHECK;

enum { SCAN_THREAD_WORDS = 32 }; /* enough in any release */

/* What can be said of a thread without its stack. */
struct thread_state {
    uint64_t next;        /* in its generation's list */
    uint64_t progress[2]; /* its id, and a count that changes whenever it runs */
    uint64_t capability;  /* the runtime's record of the core that it runs on */
    const char *wait;     /* "blocked on an MVar"; the same pointer for the same text */
    bool finished;
    bool is_bound;      /* to one native thread */
    bool running;       /* or ready to, so that its stack is not at rest */
    bool waits_in_heap; /* it lives only as long as what it waits for does */
    bool has_run;       /* for the caller to set */
};

struct thread_state scan_thread_state(const struct image *image, const uint64_t *thread);
