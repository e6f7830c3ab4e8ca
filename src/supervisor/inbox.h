/*
 * The requests that have come to a listener, from those entitled to make them.
 *
 * A tracker never waits, and the kernel's queue is short. So a thread empties that queue, and maps
 * each segment, however long the supervisor's ticks take.
 */
#pragma once

#include "supervisor/listener.h"
#include "supervisor/segments.h"

struct check_in {
    pid_t pid;
    struct segment *segment; /* NULL if it sent none, has gone already, or is blind */
    enum blind blind;        /* why it has no segment */
};

struct visit {
    enum channel_request request;
    struct check_in check_in;
    int connection; /* of any other request; it awaits a reply */
    int file;       /* the executable that a plan is asked for, or -1 */
    char text[CHANNEL_TEXT_CHARS + 1];
};

struct inbox;

/* The root's segment is mapped even if it has ended, since it names the run. */
struct inbox *inbox_open(const struct listener *listener, pid_t root);
void inbox_close(struct inbox *inbox);

/* Readable when there may be visits. */
int inbox_descriptor(const struct inbox *inbox);

/* The next visit, which becomes the caller's. False only if the kernel's queue is empty too. */
bool inbox_next(struct inbox *inbox, struct visit *visit);

/* Whether the kernel's queue has been full since the last call, so that some were turned away. */
bool inbox_overflowed(struct inbox *inbox);
