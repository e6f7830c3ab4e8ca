/* Names what a scan has found to hold each block. */
#pragma once

#include "profile/holder_path.h"
#include "symbols/symbols.h"

struct subject;
struct graph;

/* All that naming needs of the target's memory: its modules, its frames, and pointers to vtables.
 */
struct clues;

/* On any thread, while the subject can still be read. It opens no module's file. */
struct clues *clues_gather(const struct subject *subject, const struct graph *graph);
void clues_free(struct clues *clues);

struct namer {
    struct profile *profile; /* gains modules and texts */
    struct symbols *symbols; /* keeps each module's index of variables from scan to scan */
    /* The stack that allocated a sample, with its frames named; or NULL. */
    const struct track *(*site_of)(void *context, uint32_t sample);
    void *context;
};

/*
 * One path for each of the graph's samples, on the thread that owns the profile and the symbols.
 * They are named together, since one chain may show what another's container is. The caller frees
 * the array.
 */
struct holder_path *names_of_samples(const struct namer *namer, const struct clues *clues,
                                     const struct graph *graph);
