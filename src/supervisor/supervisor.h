/* The loop that records a run. */
#pragma once

#include "recording/write.h"
#include "supervisor/alarms.h"
#include "supervisor/listener.h"
#include "supervisor/relay.h"

/* Whoever else follows the run. Each is called with `context`. */
struct observer {
    void (*start)(void *context, const struct profile *profile, const char *channel);
    void (*judged)(void *context, const struct analysis *analysis, const struct alarms *alarms);
    void (*tick)(void *context, const struct profile *profile);
    void *context;
};

struct supervision {
    pid_t pid;
    const char *program;
    bool blind; /* the program will not check in, and the user has been told why */
    bool paused;
    bool never_scans;
    uint64_t duration_ms; /* 0 for no limit */
    uint64_t origin_ns;   /* CLOCK_MONOTONIC when it was started */
    uint64_t force_gc_ms;
    const struct relay *relay;
    struct listener *listener;
    struct recorder *recorder; /* may be NULL */
    struct observer observer;
};

/*
 * Returns when the program and all its descendants have ended, with the finished profile. It prints
 * alarms and troubles on stderr as they come, and may leave the ticker running.
 */
struct profile *supervise(const struct supervision *supervision, bool *saved);

/* The time between ticks, for a run of this age. */
uint64_t supervisor_period_ms(uint64_t age_ms);
