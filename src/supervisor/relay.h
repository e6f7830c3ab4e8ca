/*
 * Passes the supervisor's signals on to the program, once each.
 *
 * The two share a process group, so a signal to the group (Ctrl-C, killpg) has reached the program
 * already, and one to the supervisor's pid has not. Nothing in a signal tells which it was. So a
 * third member of the group, the witness, keeps all signals blocked and is asked whether it has
 * this one pending too.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

struct relay {
    int signals; /* a signalfd */
    int line;    /* to the witness */
    pid_t witness, program;
    bool detached;
    bool program_ended, childless, told_to_stop;
    int wait_status; /* the program's */
};

/* All signals must be blocked. A detached supervisor has no children and passes nothing on. */
void relay_open(struct relay *relay, pid_t program, bool detached);
void relay_close(struct relay *relay);

/* Deals with the pending signals, and reaps the children that have ended. */
void relay_serve(struct relay *relay);
