/*
 * A small process beside the supervisor, in its process group.
 *
 * A signal to the group (Ctrl-C, killpg) has reached the program already, and one to the
 * supervisor's pid has not. Nothing in a signal tells which it was. So the witness keeps all
 * signals blocked, and is asked whether it has this one pending too. It also outlives a supervisor
 * that is killed, and removes its socket.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/un.h>

struct witness {
    pid_t pid; /* 0 if there is none */
    int line;
};

/* All signals must be blocked. */
struct witness witness_start(const struct sockaddr_un *socket_file);

/* Leaves the socket to the caller. */
void witness_end(struct witness *witness);

/* Whether a signal that the supervisor has taken was sent to its whole group. */
bool witness_saw(const struct witness *witness, const siginfo_t *info);

/* The whole of the process, which talks to the supervisor on its standard input. */
_Noreturn void witness_main(void);
#define WITNESS_OPTION "--signal-witness"
