/* The one decision on each candidate. Nothing changes it afterwards. */
#pragma once

#include "findings/reconcile.h"

enum verdict {
    VERDICT_LEAK,    /* blocks are lost, or have piled up evenly for long */
    VERDICT_GROWING, /* it is rising, and may yet be a cache that fills */
    VERDICT_TOO_EARLY,
    VERDICT_LEVELLING,
    VERDICT_PLATEAU,
    VERDICT_TRANSIENT,
    VERDICT_COUNT,
};

static inline bool verdict_is_finding(enum verdict verdict)
{
    return verdict <= VERDICT_GROWING;
}

struct reason {
    const char *name; /* in JSON */
    enum verdict verdict;
    enum { STANDING_CLEAR, STANDING_IN_DOUBT, STANDING_FINDING } standing;
    enum offset offset;
    const char *text; /* a clause for the report */
    bool is_loss;
};

/* Positive if the first is the graver. One worker's loss speaks for those that were not scanned. */
static inline int reason_compare(const struct reason *one, const struct reason *other)
{
    return ORDER(one->standing, other->standing)
               ?: ORDER(one->verdict == VERDICT_LEAK, other->verdict == VERDICT_LEAK);
}

/* Bytes: the whole run's heap at its peak and its end, which a rise is large or small beside. */
struct heap_size {
    double peak, live;
};

const struct reason *decide(const struct measured *measured, const struct survey *survey,
                            const struct memory_ledger *ledger, struct heap_size heap);
