/*
 * Stands in the program's place towards whoever started heaptrend: passes signals on, once each,
 * and collects the exit status. It has a thread of its own, so nothing that holds up the recording
 * holds up the program.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "supervisor/procfs.h"
#include "supervisor/witness.h"

enum { RELAY_MAX_STRANGERS = 256 };

/* When the run is over. */
enum relay_mode {
    RELAY_DESCENDANTS, /* once the program and all that it started have ended */
    RELAY_PROGRAM,     /* once the program has */
    /* In these two the program is no child, and nothing is passed on. */
    RELAY_DETACHED, /* at SIGTERM or SIGINT */
    RELAY_ATTACHED, /* at those, SIGHUP or SIGQUIT */
};

/* It holds no pointer, so that it can be handed over an exec. */
struct relay {
    enum relay_mode mode;
    pid_t program;
    struct witness witness;
    struct sockaddr_un socket_file;
    /* Children that are no part of the run: a shell's leftovers, and the witness. 0 is vacant. */
    _Atomic pid_t strangers[RELAY_MAX_STRANGERS];
    int wait_status; /* the program's, once it has ended */
    _Atomic bool program_ended, is_over;
    _Atomic bool held; /* it is being handed over, so no more children may be reaped */
    /* The supervisor reads a relay_news at [0] for each child, and the end of file when all is
     * over. */
    int news[2];
    bool has_thread;
    pthread_t thread;
};

struct relay_news {
    pid_t pid;
    int wait_status;
};

static inline bool relay_is_parent(const struct relay *relay)
{
    return relay->mode == RELAY_DESCENDANTS || relay->mode == RELAY_PROGRAM;
}

/* Call before the program is started, so that it is told from the children that are there already.
 */
void relay_init(struct relay *relay, enum relay_mode mode);

/* All signals must be blocked. False, with errno set, if the thread cannot start. */
bool relay_start(struct relay *relay, pid_t program, const struct sockaddr_un *socket_file)
    MUST_CHECK;

/* Waits until a run of children is over, in the thread or in its place, and returns the wait
 * status. */
int relay_finish(struct relay *relay);

/* The supervisor's children that belong to the run. */
void relay_children(const struct relay *relay, pid_list *children);

/* The signals that mean a fault of the supervisor's own. They are not blocked, nor passed on. */
#define RELAY_FAULTS SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP
