/* Names what a scan has found to hold each block. */
#pragma once

#include "profile/holder_path.h"
#include "scan/graph.h"
#include "symbols/symbols.h"

/* All that naming needs of the target's memory: its modules, its frames, and a few pointers. */
struct clues;

/* On any thread, before the copy is dropped: walks the stacks. `pid` is the live process's. */
struct clues *clues_begin(const struct subject *subject, pid_t pid);

/* On any thread, after graph_mark. It reads only `subject->live`. */
void clues_finish(struct clues *clues, const struct subject *subject, const struct graph *graph);
void clues_free(struct clues *clues);

struct namer {
    struct profile *profile; /* gains modules and texts */
    struct symbols *symbols; /* keeps each module's index of variables from scan to scan */
    /* The stack that allocated a sample, with its frames named; or NULL. */
    const struct track *(*site_of)(void *context, uint32_t sample);
    void *context;
};

/*
 * One path for each of the graph's samples, and then one for each of its probes. Call it on the
 * thread that owns the profile and the symbols. The caller frees the array.
 */
struct holder_path *names_of_samples(const struct namer *namer, const struct clues *clues,
                                     const struct graph *graph);
