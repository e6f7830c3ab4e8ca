/* How much memory a process may have, by its cgroups and the machine. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

struct memory_limit {
    uint64_t bytes, used_bytes; /* the limit with the least room left; 0 if none is known */
    char *events;               /* the file in which its cgroup counts OOM kills, or NULL */
    uint64_t oom_kills;
};

/* Brings it up to date. All zero is valid at first. */
void memory_limit_read(struct memory_limit *limit, pid_t pid);

/* The processes of a run mostly share their cgroups, so the last reading serves a whole tick. */
struct memory_limits {
    char *groups; /* the text of /proc/PID/cgroup; NULL at first */
    uint64_t tick_ms;
    struct memory_limit limit;
};

/* As memory_limit_read. */
void memory_limits_read(struct memory_limits *last, struct memory_limit *limit, pid_t pid,
                        uint64_t tick_ms);
void memory_limits_release(struct memory_limits *last);

/* Whether its cgroup has recorded an OOM kill since then. The process may be gone. */
bool memory_limit_saw_oom_kill(const struct memory_limit *limit);

void memory_limit_release(struct memory_limit *limit);
