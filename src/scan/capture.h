/* Gets a process ready to be scanned: as a frozen copy if that is safe, or else as it runs. */
#pragma once

#include "scan/scanned.h"
#include "supervisor/collect.h"

struct capture_order {
    pid_t pid;
    pid_t thread;               /* one that lives, through whose /proc entry the memory is read */
    struct scanned_files files; /* which only an ancestor may be allowed to open */
    struct segment *segment;
    live_sample_list samples;
    const char *no_pause; /* a clause that says why it must not be paused, or NULL */
    bool at_any_size;     /* somebody has asked for it, so the pause may be of any length */
};

struct capture {
    struct scanned_process scanned;
    ARRAY(uint32_t) origins; /* for each sample in `scanned`, its index in the order's list */
    int copy;                /* a pidfd, or -1 */
    uint64_t pause_ns;       /* the longest */
    struct error trouble;    /* why there is no copy, or why it cannot be scanned at all */
};

/* For a process that exists for this one scan: nothing is released. It has SIGCHLD blocked. */
bool capture_take(struct capture *capture, const struct capture_order *order) MUST_CHECK;

/* Returns once the copy's memory is free. Any thread may call it, at any time after the above. */
void capture_drop_copy(const struct capture *capture);

/* The bytes that may still be used before the process, or the caller, comes near its limit. */
uint64_t capture_room(pid_t pid);

/* If memory runs out all the same, the kernel is to kill this process and not the program. */
void capture_kill_first(pid_t pid);
