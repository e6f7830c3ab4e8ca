/* Names what a scan has found to hold each block. */
#pragma once

#include "profile/holder_path.h"
#include "scan/marking.h"
#include "symbols/symbols.h"

/* All that naming needs of the target's memory: its modules, its frames, and a few pointers. */
struct naming_inputs;

/* On any thread, before the copy is dropped: walks the stacks. `pid` is the live process's. */
struct naming_inputs *inputs_begin(const struct scanned_process *scanned, pid_t pid);

/* On any thread, after marking_finish. It reads only `process->live`. */
void inputs_finish(struct naming_inputs *inputs, const struct scanned_process *scanned,
                   const struct marking *marking);
void inputs_free(struct naming_inputs *inputs);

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
struct holder_path *names_of_samples(const struct namer *namer, const struct naming_inputs *inputs,
                                     const struct marking *marking);
