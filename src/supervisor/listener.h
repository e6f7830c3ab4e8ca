/* The supervisor's end of heaptrend/channel.h. */
#pragma once

#include "base/base.h"
#include "heaptrend/channel.h"

/* One for each way, and one in the network namespace of a process that is attached to. */
enum { LISTENER_ABROAD = CHANNEL_WAYS, LISTENER_SOCKETS };

struct listener {
    int sockets[LISTENER_SOCKETS]; /* -1 until it is open */
    char name[CHANNEL_NAME_CHARS + 1];
    char token[CHANNEL_TOKEN_CHARS + 1];
    ARRAY(int) waiting; /* connections that have not spoken yet, oldest first */
};

struct visit {
    enum channel_request request;
    pid_t pid;
    int descriptor; /* the segment of a check-in, or the connection that awaits a reply */
    char text[CHANNEL_TEXT_CHARS + 1];
};

bool listener_open(struct listener *listener, struct error *error) MUST_CHECK;
void listener_close(struct listener *listener);

/* Listens in the process's network namespace too, if that is another and can be entered. */
void listener_reach(struct listener *listener, pid_t pid);

/* The value of CHANNEL_VARIABLE. The caller frees it. */
char *listener_variable(const struct listener *listener, bool paused);

/*
 * Returns the next request from someone entitled to make it, without blocking. Connections that are
 * yet to speak are added to `epoll`, with the listener as their data.
 */
bool listener_next(struct listener *listener, int epoll, struct visit *visit);
