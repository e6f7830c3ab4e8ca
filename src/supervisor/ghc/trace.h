/*
 * Counts what is live in a Haskell heap without a collection, by following its pointers from
 * outside. The process is neither stopped nor written to.
 */
#pragma once

#include "supervisor/ghc/image.h"

typedef ARRAY(struct segment_band) band_list;

enum trace_result {
    TRACE_DONE,
    TRACE_UNFINISHED, /* call again */
    TRACE_FAILED,     /* a major collection came between, or the process never came to rest */
    TRACE_NONMOVING,  /* its collector is not one that can be followed */
};

struct trace;

/* The image must have found its roots, and outlive the trace. */
struct trace *trace_new(struct image *image);
void trace_free(struct trace *trace);

/* Goes on for about `budget_ns` of CPU time. When it is done it appends the count to `bands`. */
enum trace_result trace_continue(struct trace *trace, uint64_t budget_ns, band_list *bands);
