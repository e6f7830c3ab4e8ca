/* Finds GHC's runtime and reads its release. It needs no symbols, and writes nothing. */
#pragma once

#include "census.h"
#include "heaptrend/ghc.h"

typedef void ghc_hook(const struct ghc_collection *collection);

struct ghc_identity {
    uintptr_t data_start, data_end; /* the zero-filled variables of the runtime's module */
    ptrdiff_t tls_offset;           /* of its thread-local ones, from the thread pointer */
    size_t tls_size;
    /* The rest is zero unless the layout is known. */
    uint32_t release; /* a row of ghc_releases */
    bool threaded;
    ghc_hook **hook; /* the runtime's variable for what it calls after each collection */
};

/* The runtime must have read its options, which it does before it reserves its heap. */
struct ghc_identity ghc_identify(void);
