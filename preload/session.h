/* A process's place in a run: its segment, its check-in, and what becomes of both at a fork. */
#pragma once

#include "forks.h"
#include "heaptrend/channel.h"

/* The seccomp filters that are installed, or being installed. */
extern HIDDEN _Atomic int session_filters;

/* Gives a forked child its own segment. */
void session_renew(void);

/*
 * For a process that is not being sampled. Tries its check-in again, if one is owed and due.
 * Returns false if there is no need to call again.
 */
bool session_retry(void);

/* Call before a seccomp filter is installed. It adds one to session_filters. */
void session_expect_filter(void);

/* Sends a request with a descriptor. Returns the connection on which the reply comes, or -1. */
int session_ask(enum channel_request request, int file);

/* Ends an attach if its supervisor has let go, or has died. */
void session_review(void);

/* False before start-up. Afterwards it makes sure that the segment is this process's own. */
static inline bool session_is_current(void)
{
    if (unlikely(!forks_none))
        return false;
    if (unlikely(!*forks_none) && forks_happened())
        session_renew();
    return true;
}

/* Whether the segment starts at this address. */
bool session_owns(uintptr_t address);

/* Whether a seccomp filter may kill the process for a call that sampling does not make. */
bool session_is_sandboxed(void);
