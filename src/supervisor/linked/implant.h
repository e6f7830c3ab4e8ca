/*
 * Puts the tracker into a static program, which has no loader to do that. The program is traced
 * from its exec until libc has set up its first thread, and is let go before any code of its own.
 */
#pragma once

#include <sys/types.h>

#include "supervisor/linked/plans.h"

struct implant {
    const char *library;
    struct plans plans;
    const struct linked_outcome *planned; /* NULL if the program is not to be traced */
    bool is_done;
};

/* Sets `planned` if this static program can be tracked. Otherwise it may tell the user why not. */
void implant_plan(struct implant *implant, const char *program, const char *library);

/*
 * `pid` is about to exec the program, once `gate` is closed. This closes it, and returns when the
 * program runs untraced, or has ended. If it is this process's child, it is left to be reaped.
 */
void implant_carry_out(struct implant *implant, pid_t pid, int gate, bool is_child);
