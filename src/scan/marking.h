/* Finds which blocks are lost, and by which chain of pointers each of the others is held. */
#pragma once

#include "scan/scanned.h"

enum { MARKING_NO_SAMPLE = UINT32_MAX, MARKING_MOST_HOPS = 16 };

enum root_kind {
    ROOT_GLOBAL, /* a module's data, or the zero-filled mapping that follows it */
    ROOT_STACK,
    ROOT_TLS, /* static TLS, or the thread's descriptor above it */
    ROOT_REGISTER,
    ROOT_KERNEL,
    ROOT_MAPPING, /* any other memory that is not the allocator's */
    /* A runtime's variables. They have no address, and their `thread` is the runtime's number. */
    ROOT_SCRIPT_GLOBAL,
    ROOT_SCRIPT_LOCAL,
};

struct root {
    enum root_kind kind;
    uint32_t thread;  /* for a stack, TLS or a register: an index into the process's threads */
    uint64_t address; /* of the word that holds the pointer; 0 for a register or the kernel */
};

/* A block on a path. */
struct hop {
    uint64_t address, size; /* size is usable; 0 if there is no block */
    uint64_t offset;        /* of the pointer in it that leads on; 0 at the end of a chain */
    uint32_t sample;        /* an index into the process's samples, or MARKING_NO_SAMPLE */
    /*
     * Blocks were left out just before this one. Nearly always they have its size, as the hop
     * before has: the nodes of a list or a tree. Otherwise the chain had reached MARKING_MOST_HOPS.
     */
    bool after_gap;
};

enum fate_kind { FATE_NOT_EXAMINED, FATE_HELD, FATE_LOST };

struct fate {
    enum fate_kind kind;
    /*
     * Held: the chain, from the block that the root points to, down to and including this block.
     * Lost: the cycle that it lies on or hangs from, or none. The last hop points to the first.
     */
    struct hop *hops;
    uint32_t hop_count;

    struct root root; /* if held */
    bool doubtful;    /* if held: only through what looks like a stale or past-the-end pointer */
    bool is_pool;     /* if held: many addresses inside it are pointed to */

    bool on_cycle; /* if lost: it is itself hops[0] */
    struct hop
        head; /* if lost: what it hangs from, to which only its own cycle points; or itself */
};

/* A block that was picked from the whole heap, with a chance in proportion to its size. */
struct probe {
    uint64_t bytes; /* that it stands for; those of all probes add up to about `heap_bytes` */
    struct fate fate;
};

struct marking {
    const char *allocator; /* static */
    uint64_t heap_blocks, heap_bytes, lost_blocks, lost_bytes;
    uint64_t peak_bytes;        /* that the scan had allocated */
    ARRAY(struct fate) fates;   /* one for each of the process's samples, in their order */
    ARRAY(struct probe) probes; /* summed by their paths' names, they say what keeps the heap */
    struct graph *graph;        /* private: from marking_read to marking_finish */
};

/* The samples' fates, and then the probes'. */
static inline struct fate *marking_fate(const struct marking *marking, size_t number)
{
    return number < marking->fates.count
               ? &marking->fates.items[number]
               : &marking->probes.items[number - marking->fates.count].fate;
}

/*
 * Lists the blocks and reads their pointers. `probes` is about how many to pick, or 0. On failure
 * nothing was examined, and the error is a clause that says why, with no address in it.
 * Call marking_release in either case.
 */
MUST_CHECK bool marking_read(struct marking *marking, const struct scanned_process *scanned,
                             uint32_t probes, struct error *error);

/* Fills in the fates. It reads no memory of the target, so the copy may be gone. Fails likewise. */
MUST_CHECK bool marking_finish(struct marking *marking, struct error *error);

void marking_release(struct marking *marking);
