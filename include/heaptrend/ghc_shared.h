/* The part of the segment that is about GHC's runtime. segment.h's rules hold for it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { SEGMENT_GHC_SPANS = 512, SEGMENT_GHC_BANDS = 4096 };

enum segment_ghc_state {
    SEGMENT_GHC_ABSENT, /* or of a release or a build whose layout is not known */
    SEGMENT_GHC_COUNTED,
    SEGMENT_GHC_COLLECTOR, /* its collector leaves a heap that cannot be counted */
};

/* Where a module is mapped. */
struct segment_span {
    uint64_t start, end, bias;
    uint32_t module;
};

/* The live closures of one sort and code. Bytes and closures are estimates. */
struct segment_band {
    uint64_t code, function; /* addresses, or 0; `function` is the one that they apply */
    float bytes, closures;
    uint32_t sort;    /* an enum ghc_sort */
    uint32_t samples; /* the blocks that were sampled and had some; 0 if every block was read */
};

/* What the tracker knows of GHC's runtime. */
struct segment_ghc {
    _Atomic uint32_t state; /* release; the fields down to `spans` are set before it */
    uint32_t release;       /* a row of ghc_releases */
    uint32_t threaded;
    uint64_t data_start, data_end; /* of the zero-filled variables of its module */
    _Atomic uint32_t span_count;   /* release */
    struct segment_span spans[SEGMENT_GHC_SPANS];

    /* As of the last collection. Garbage in the generations that it left alone is occupied too. */
    _Atomic uint64_t occupied_bytes, nursery_bytes;
    _Atomic uint64_t census_ns; /* the serial of the count below, made after a major collection */
    uint32_t band_count;
    struct segment_band bands[SEGMENT_GHC_BANDS];

    _Atomic uint64_t force_ms; /* written by the supervisor: how often to collect in full, or 0 */
};
