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

#include "supervisor/procfs.h"

struct relay {
    int signals; /* a signalfd */
    int line;    /* to the witness */
    pid_t witness, program;
    pid_list
        strangers; /* children that are no part of the run: the witness, and a shell's leftovers */
    bool detached, stops_at_hangup;
    bool program_ended, childless, told_to_stop;
    int wait_status; /* the program's */
};

/* All signals must be blocked. A detached supervisor has no children and passes nothing on. */
void relay_open(struct relay *relay, pid_t program, bool detached, const pid_list *inherited);
void relay_close(struct relay *relay);

/* The supervisor's children that belong to the run. */
void relay_children(const struct relay *relay, pid_list *children);

/* The whole of the witness, which talks to the supervisor on its standard input. */
_Noreturn void relay_bear_witness(void);
#define RELAY_WITNESS_OPTION "--signal-witness"

/* Deals with the pending signals, and reaps the children that have ended. */
void relay_serve(struct relay *relay);
