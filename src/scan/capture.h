/* From a live process to the subject of a scan: a frozen copy if that is safe, or else itself. */
#pragma once

#include "scan/subject.h"
#include "supervisor/collect.h"

struct capture_order {
    pid_t pid;
    pid_t thread;               /* through which its memory shows */
    struct subject_files files; /* which only an ancestor may be allowed to open */
    const struct segment *segment;
    live_sample_list samples;
    const char *no_pause; /* a clause that says why it must not be paused, or NULL */
    bool at_any_size;     /* however long the pause */
};

struct capture {
    struct subject subject;
    ARRAY(uint32_t) origins; /* of each of the subject's samples, in the order's list */
    int copy;                /* a pidfd, or -1 */
    uint64_t pause_ns;       /* the longest */
    struct error trouble;    /* why it is not frozen, or why there is no subject */
};

/* For a process that exists for this one scan: nothing is released. It has SIGCHLD blocked. */
bool capture_take(struct capture *capture, const struct capture_order *order) MUST_CHECK;

/* Returns once the copy's memory is free. Any thread may call it, at any time after the above. */
void capture_drop_copy(const struct capture *capture);

/* The bytes that may still be used before the process, or the caller, comes near its limit. */
uint64_t capture_room(pid_t pid);
