/* Tells the kinds of the memory outside the heap apart. */
#pragma once

#include "scan/marking.h"
#include "scan/state.h"

/* A thread's static TLS and its descriptor. Empty if they cannot be found. */
struct stretch roots_tls(struct scan_state *scan, const struct scanned_thread *thread);

/* Sweeps the modules' writable data, in which an allocator's own variables are to be found. */
void roots_sweep_globals(struct scan_state *scan, words_visitor *visit, void *context);

struct zone {
    struct stretch stretch;
    enum root_kind kind;
    uint32_t thread;
    bool dead; /* a stack, beyond its pointer: only a block in it holds anything */
};

/* Appends, by address, zones that cover all the memory in which a pointer could be kept. */
void roots_list(struct scan_state *scan, struct store *zones);
