/* Whether a thread's seccomp filters let the tracker be loaded, found out by running them here. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/base.h"

/* The thread is in a ptrace stop. `copying` is for a tracker that has to go in through a memfd. */
bool filters_allow(pid_t pid, pid_t tid, bool copying, struct error *error) MUST_CHECK;

/* A container gives all its processes one filter, under which heaptrend makes the same calls. */
bool filters_are_ours(pid_t tid, unsigned filters);

/* The filter's action for a call. One that cannot be followed kills. */
uint32_t filters_run(const struct sock_filter *program, size_t length,
                     const struct seccomp_data *call);
