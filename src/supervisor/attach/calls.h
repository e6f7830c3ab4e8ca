/*
 * Keeps a ptrace stop from changing a thread's system call. The kernel restarts most calls by
 * itself. But some start their timeout over, and a transfer that has moved part of its bytes
 * returns short. Such a call is made to go on for just what is left, and needs no tracer for that.
 */
#pragma once

#include "supervisor/attach/machine.h"

/* A thread's call, as it is seen before the thread is stopped. All zero if it is in none. */
struct seen_call {
    enum call_sort sort;
    bool would_suffer; /* a stop would change it in a way that cannot be mended */
    /* Of a wait whose timeout is an argument. */
    uint64_t began_ns; /* by CLOCK_MONOTONIC, and never too early */
    uint64_t sleeps;   /* how often the thread had gone to sleep by then */
};

/* `state` is the text of /proc/TID/syscall. */
struct seen_call calls_look(pid_t pid, pid_t tid, const char *state);

/* PTRACE_INTERRUPT, for a thread that has been seized. */
void calls_interrupt(pid_t tid, struct seen_call *seen);

/*
 * Call once for each stop, as soon as it has been read. `runner` is the place for machine_runner.
 * The stop still describes the thread as it was found.
 */
void calls_mend(const struct target *target, uint64_t runner, const struct seen_call *seen,
                const struct stop *stop);
