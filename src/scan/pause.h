/*
 * Stops all of a process's threads for a moment. The caller has SIGCHLD blocked. Whatever it still
 * traces when it ends goes on by itself.
 */
#pragma once

#include "supervisor/attach/calls.h"

struct paused_thread {
    pid_t tid;
    bool waits; /* in a call that a signal might fail */
    int status; /* as pause_look gives it */
    struct seen_call seen;
    struct stop stop;
};

struct pause {
    pid_t pid;
    const struct target *target;
    uint64_t runner; /* the place for machine_runner */
    ARRAY(struct paused_thread) threads;
    uint64_t began_ns;
};

enum pausing { PAUSING_DONE, PAUSING_NOT_NOW, PAUSING_REFUSED };

/*
 * Gives up if they have not all stopped within `patience_ns`. The error is a clause. Call pause_end
 * whatever the result. The first three members must be set, and the rest zero.
 */
enum pausing pause_begin(struct pause *pause, uint64_t patience_ns, struct error *error);

/* Returns how long the first thread was stopped, or 0 if none was. */
uint64_t pause_end(struct pause *pause);

enum { PAUSE_RUNNING = 0, PAUSE_GONE = -1 };

/* PAUSE_RUNNING, PAUSE_GONE, or the signal of a thread's stop with its ptrace event << 8. */
int pause_look(pid_t tid);

/* Waits until pause_look gives something other than PAUSE_RUNNING. */
int pause_await(pid_t tid);

/* Reads a thread's registers, and keeps its stop from changing the call that it was in. */
void pause_note(const struct pause *pause, struct paused_thread *thread, int status);

/* Whether it has stopped only because it was told to. */
bool pause_is_plain(int status);
