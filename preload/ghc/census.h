/* Counts the Haskell heap just after a major collection, when all that it holds is live. */
#pragma once

#include "../base.h"
#include "heaptrend/ghc.h"
#include "heaptrend/segment.h"

/* The start of GCDetails, from RtsAPI.h. */
struct ghc_collection {
    uint32_t generation, threads;
    uint64_t allocated_bytes, live_bytes;
};

/* The oldest generation, once a collection has been seen. */
const struct ghc_generation *census_oldest(void);

/* For every collection, major or not. False if this heap will never be countable. */
bool census_after_collection(struct segment *segment, const struct ghc_collection *collection);
