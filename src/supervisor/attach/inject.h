/* Starts the tracker in a process that is running. */
#pragma once

#include "supervisor/listener.h"

/*
 * Returns once the process has sent its check-in to the listener. SIGCHLD must be blocked. After a
 * failure the caller should exit, which lets go of a thread that would not stop.
 */
bool inject_tracker(pid_t pid, const char *library, struct listener *listener, struct error *error)
    MUST_CHECK;
