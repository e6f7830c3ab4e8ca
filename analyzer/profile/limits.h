/*
 * How much of each thing a profile that comes from a file may have. Compression lets a few
 * kilobytes stand for gigabytes, so a file's size bounds nothing. docs/format.md states these.
 */
#pragma once

#include "profile/profile.h"

/* The name, the most that there may be, and that in words. */
#define LIMITS(X)                                                                                  \
    X(TICKS, PROFILE_MAX_TICKS - 1, "59,999 ticks")                                                \
    X(MODULES, 250000, "250,000 modules")                                                          \
    X(FRAMES, 4000000, "4 million frames")                                                         \
    X(SYMBOLS, 16000000, "16 million names of frames")                                             \
    X(TEXT_BYTES, 1 << 30, "1 GiB of text")                                                        \
    X(PROCESSES, 250000, "250,000 processes")                                                      \
    X(THREADS, 4000000, "4 million threads")                                                       \
    X(STATUSES, 5000000, "5 million statuses of processes")                                        \
    X(OUTFLOWS, 32000000, "32 million outflows")                                                   \
    X(TRACKS, 4000000, "4 million stacks")                                                         \
    X(TRACK_FRAMES, 160000000, "160 million frames in all stacks")                                 \
    X(HISTORIES, 25000000, "25 million histories")                                                 \
    X(COHORTS, 32000000, "32 million cohorts")                                                     \
    X(MARKS, 1000000, "1 million marks")                                                           \
    X(PATHS, 250000, "250,000 paths of holders")                                                   \
    X(SCANS, 1000000, "1 million scans")                                                           \
    X(PORTIONS, 8000000, "8 million portions")                                                     \
    X(PROCESS_TICKS, 112000000, "112 million for processes times ticks")                           \
    X(TRACK_TICKS, 2000000000, "2 billion for stacks times ticks")

enum limit {
#define X(name, most, words) LIMIT_##name,
    LIMITS(X)
#undef X
        LIMIT_COUNT
};

/* NULL, or "the limit is ..." if the count is beyond it. */
static inline const char *limit_exceeded(enum limit limit, uint64_t count)
{
    static const struct {
        uint64_t most;
        const char *fault;
    } limits[] = {
#define X(name, most, words) {most, "the limit is " words},
        LIMITS(X)
#undef X
    };
    return count > limits[limit].most ? limits[limit].fault : NULL;
}

/* All zero is nothing. */
struct amounts {
    uint64_t of[LIMIT_COUNT];
};

/* The same for the first limit that is exceeded. It works out the products. */
const char *limits_exceeded(struct amounts amounts);

/* The same for a profile that is being built, as far as it can be told without a walk through it.
 */
const char *limits_exceeded_by(const struct profile *profile);
