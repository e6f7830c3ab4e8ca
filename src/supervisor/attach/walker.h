/* Walks the stack of a stopped thread, by the unwind tables in its process's memory. */
#pragma once

#include "supervisor/attach/machine.h"

struct walked {
    uint64_t pc;                 /* within the instruction that it is at */
    bool is_exact;               /* it was stopped or interrupted there, and has made no call */
    bool has_tables;             /* if not, it is the last */
    const struct object *object; /* may be NULL */
    /* Unless it is exact, only those that a call preserves are the frame's own. */
    uint64_t registers[MACHINE_DWARF_REGISTERS];
};

struct walker;

/* Copies every object's tables now, so that no thread has to wait for that. */
struct walker *walker_new(const struct target *target);
void walker_free(struct walker *walker);

/* Returns whether to go on. */
typedef bool walker_visit(const struct walked *frame, void *context);

/* Innermost first. `memory` is /proc/PID/mem, of the target or of a copy of it. */
void walker_walk(struct walker *walker, int memory, const uint64_t *registers, walker_visit *visit,
                 void *context);
