/*
 * Counts what is live in a Haskell heap without a collection, by following its pointers from
 * outside. The process is neither stopped nor written to.
 */
#pragma once

#include "supervisor/ghc/links.h"

enum trace_result {
    TRACE_DONE,
    TRACE_UNFINISHED, /* call again */
    TRACE_FAILED,     /* a major collection came between, or the process never came to rest */
};

/* It makes one trace after another, and each spares the next some work. */
struct trace;

/* The image must outlive it. */
struct trace *trace_new(struct image *image);
void trace_free(struct trace *trace);

/* Begins a trace, or goes on with one, for about `budget_ns` of CPU time. */
enum trace_result trace_continue(struct trace *trace, uint64_t budget_ns);

/* What the trace that is done has counted. It lasts until the next begins. */
const struct links *trace_links(const struct trace *trace);

/* The bytes of the heap that the next trace need not read. */
uint64_t trace_settled_bytes(struct trace *trace);
