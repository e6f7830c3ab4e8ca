/* Has a paused process fork a copy of itself, which never runs and which it cannot see. */
#pragma once

#include "scan/pause.h"
#include "supervisor/procfs.h"

struct copier {
    const struct target *target;
    uint64_t make_copy; /* the tracker's */
    struct padding runner, outcome;
};

/* Writes attach's runner into unused bytes of the process's code, which needs no pause. */
bool copier_init(struct copier *copier, const struct target *target, uint64_t make_copy,
                 struct error *error) MUST_CHECK;

/*
 * The caller traces the copy, which is killed when the caller ends. `mappings` are as of the pause.
 */
enum pausing copier_copy(const struct copier *copier, struct pause *pause,
                         const struct mappings *mappings, pid_t *copy, struct error *error);
