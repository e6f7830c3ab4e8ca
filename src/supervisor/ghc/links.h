/*
 * The ways by which a trace has reached closures, as a tree, and what it has counted at the end of
 * each. A link is a step that a programmer would name. Thunks, boxes, tuples and the insides of a
 * container make none, and recursion leads back to the link at which it began.
 */
#pragma once

#include "base/intern.h"
#include "supervisor/ghc/marks.h"
#include "supervisor/ghc/scan.h"

/* Link 0 stands above the roots. Each link comes after its parent. */
struct link {
    struct link_key {
        uint32_t parent;
        uint16_t kind;  /* an enum link_kind */
        uint16_t field; /* 1 + which pointer of the parent leads here, if that is a record */
        const char *name;
        uint64_t code;
        uint64_t instance; /* an address, where nothing else tells two apart; or 0 */
    } is;
    uint32_t depth;
    const char *label;           /* of threads: the one that all have, or else empty */
    uint32_t instances[2];       /* of variables and of containers, among its children */
    uint64_t entries[AGES];      /* how often a way has come to it from its parent */
    uint64_t string_bytes[AGES]; /* the lengths of its ByteStrings */
};

/* The closures of one sort and code at one link. */
struct tally {
    uint32_t link, sort;
    uint64_t code, function;
    uint64_t bytes[AGES], closures[AGES];
};

/* How a closure was reached. All zero is from above the roots. */
struct way {
    uint32_t link : 23;
    uint32_t field : 8;     /* as in a link's key */
    uint32_t is_record : 1; /* each pointer that leads on from here is a field */
};

struct links {
    ARRAY(struct link) all;
    ARRAY(struct tally) tallies;
    struct intern numbers, tally_numbers, labels;
    /* Most closures are like one that has just been counted. */
    struct passage {
        uint64_t code, function;
        struct way from, to;
        uint32_t tally;
        bool enters;
    } recent[1024];
};

struct links *links_new(void);
void links_free(struct links *links);

struct way links_root(struct links *links, enum link_kind kind);

/* Counts the closure that was scanned last, and returns the way to what it points to. */
struct way links_pass(struct links *links, const struct ghc_scan *scan, struct way from,
                      enum age age);

/* The same for a thread that has been counted already. */
struct way links_to_thread(struct links *links, const struct ghc_scan *scan);

/* For what is not scanned. */
void links_count(struct links *links, struct way way, enum ghc_sort sort, uint64_t bytes,
                 enum age age);

void links_forget(struct links *links, enum age age);

/* Whether there is little room left for more. */
bool links_are_crowded(const struct links *links);

static inline uint64_t sum_of_ages(const uint64_t counts[AGES])
{
    return counts[YOUNG] + counts[OLD] + counts[SETTLED];
}
