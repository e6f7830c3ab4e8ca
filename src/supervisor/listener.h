/* The supervisor's sockets, as heaptrend/channel.h describes them. */
#pragma once

#include "base/base.h"
#include "heaptrend/channel.h"

/* One for each way, and one in the network namespace of a process that is attached to. */
enum { LISTENER_ABROAD = CHANNEL_WAYS, LISTENER_SOCKETS };

struct listener {
    int sockets[LISTENER_SOCKETS]; /* -1 until it is open */
    char name[CHANNEL_NAME_CHARS + 1];
    char token[CHANNEL_TOKEN_CHARS + 1];
    uint32_t backlog; /* the connections that the kernel queues on each */
};

bool listener_open(struct listener *listener, struct error *error) MUST_CHECK;
void listener_close(struct listener *listener);

/* The one of its names that is a file. */
struct sockaddr_un listener_file(const struct listener *listener);

/* Removes the files of this user's supervisors that were killed together with their witnesses. */
void listener_sweep(void);

/* Listens in the process's network namespace too, if that is another and can be entered. */
void listener_reach(struct listener *listener, pid_t pid);

/* The value of CHANNEL_VARIABLE. The caller frees it. */
char *listener_variable(const struct listener *listener, bool paused);
