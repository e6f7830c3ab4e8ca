/* A command's way to the supervisor of a process. */
#pragma once

#include "base/base.h"
#include "heaptrend/channel.h"

/* Set `pid`, a tracked process or its supervisor, and leave the rest zero. */
struct remote {
    pid_t pid;
    char name[CHANNEL_NAME_CHARS + 1]; /* kept, so that the run can be asked once `pid` has ended */
    bool gone;
};

/* `request` is CHANNEL_SNAPSHOT or CHANNEL_PEEK. Returns a descriptor of the recording, or -1. */
int remote_recording(struct remote *remote, enum channel_request request, struct error *error);

/* The same, once the process has been scanned. */
int remote_scan(struct remote *remote, struct error *error);

/* The pid of the supervisor that tracks a process, or 0. */
pid_t remote_supervisor(pid_t pid);

/* Returns once the supervisor has carried out the message, which its reply replaces. */
bool remote_command(struct remote *remote, struct channel_message *message, struct error *error)
    MUST_CHECK;
