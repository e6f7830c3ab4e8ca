/*
 * The call with which heaptrend attach starts the tracker in a running process. The caller is one
 * of the process's own threads. It holds the loader's lock, and has its signals blocked.
 */
#pragma once

#include "channel.h"

#define ATTACH_FUNCTION "heaptrend_attach_v1"

/* It lies on the stack of the thread that is borrowed, so it is kept small. */
struct attach_request {
    uint64_t segment_bytes; /* a tracker from an earlier attach may be of another release */
    char channel[CHANNEL_NAME_CHARS];
    char token[CHANNEL_TOKEN_CHARS];
    char library[256]; /* the tracker's path outside the process's root, or empty */
};

enum attach_result {
    ATTACH_NOT_CALLED,
    ATTACH_DONE,
    ATTACH_TRY_AGAIN,
    ATTACH_OTHER_RELEASE,
    ATTACH_TRACKED_ALREADY,
    ATTACH_UNWRITABLE,  /* the references to malloc could not be changed */
    ATTACH_NO_CHECK_IN, /* for want of a descriptor, of memory, or of a way to the socket */
    /* Its allocator is in the executable. See linked.h. */
    ATTACH_NEEDS_PLAN,
    ATTACH_NEEDS_PATCHES,
};
