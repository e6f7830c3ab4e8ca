/* Has a paused process fork a copy of itself, which never runs and which it cannot see. */
#pragma once

#include "scan/pause.h"
#include "supervisor/procfs.h"

struct copier {
    const struct target *target;
    uint64_t make_copy; /* the tracker's */
    struct padding runner, outcome;
};

/* Puts attach's runner in the process's spare bytes, which needs no pause. The error is a clause.
 */
bool copier_init(struct copier *copier, const struct target *target, uint64_t make_copy,
                 struct error *error) MUST_CHECK;

/* The copy is traced by the caller, and is killed when that ends. `mappings` are as of the pause.
 */
enum pausing copier_copy(const struct copier *copier, struct pause *pause,
                         const struct mappings *mappings, pid_t *copy, struct error *error);
