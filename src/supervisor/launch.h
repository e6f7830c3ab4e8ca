/* Starts the program with everything that heaptrend itself was given, plus the tracker. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/base.h"

struct launch {
    char *const *argv;
    const char *library, *variable; /* NULL to start it untracked */
    bool detach; /* the program keeps this pid, and the caller goes on in a new process */
    struct implant *implant; /* for a static program, or NULL */
};

/* The tracker that belongs to this executable, or NULL. The caller frees it. */
char *launch_find_library(struct error *error);

/*
 * Returns the program's pid, with all signals blocked in the caller. If it cannot start, returns -1
 * and the exit status that a shell would give.
 */
pid_t launch_program(const struct launch *launch, int *status, struct error *error);

/* Lets go of what the program has inherited, so that its pipes close when it closes them, and
 * raises the caller's limits. */
void launch_release_descriptors(void);

/* Ends this process as wait's status says that the program ended. */
_Noreturn void launch_exit_like(int wait_status);
