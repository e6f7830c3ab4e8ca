/* A PID|FILE operand: a live run that is asked for its recording, or a file. */
#pragma once

#include <sys/stat.h>

#include "files/study.h"
#include "supervisor/remote.h"

struct origin {
    const char *operand;
    const char *name;     /* for messages */
    struct remote remote; /* its pid is 0 for a file */
    bool ended;           /* the run's supervisor has gone */
    int latest;           /* what origin_follow last opened */
    struct stat seen;
};

/* 0 if the text is not a pid. */
pid_t origin_parse_pid(const char *text);

/* A number is a pid unless a file has that name. */
struct origin origin_of(const char *operand);
void origin_release(struct origin *origin);
#define AUTO_ORIGIN __attribute__((cleanup(origin_release)))

/* Reads the recording as of this instant, for which a live run adds a tick. */
bool origin_study(struct origin *origin, struct study *study, struct error *error) MUST_CHECK;

/*
 * For calling again and again: a live run adds no tick, and only passes a descriptor. Sets
 * *recording to -1 if nothing has changed since the last call, and otherwise to a descriptor at the
 * recording's start, which the origin owns until the next call. Its last frame may be half written.
 */
bool origin_follow(struct origin *origin, int *recording, struct error *error) MUST_CHECK;
