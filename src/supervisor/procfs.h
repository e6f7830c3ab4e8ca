/* What the kernel says of a process. A file that cannot be read gives zeros, or nothing. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/base.h"

struct status {
    bool alive; /* neither a zombie nor gone */
    pid_t parent;
    uint64_t anonymous_bytes; /* resident or swapped out; 0 once it is exiting */
    unsigned seccomp_filters;
};

struct status procfs_status(pid_t pid);

/* The text of /proc/PID/NAME, or NULL. The caller frees it. */
char *procfs_read(pid_t pid, const char *name);

/* The target of the link /proc/PID/NAME, without " (deleted)"; or NULL. The caller frees it. */
char *procfs_link(pid_t pid, const char *name);

/* The number after a label that starts a line of such a text, or 0. The text may be NULL. */
uint64_t procfs_field(const char *text, const char *label);

/* Whether it is in the caller's namespace of this kind, such as "net". */
bool procfs_shares_namespace(pid_t pid, const char *kind);

/* `tid` is as the thread itself sees it, or 0 for the process. NULL if it has gone. */
char *procfs_thread_name(pid_t pid, pid_t tid);

typedef ARRAY(pid_t) pid_list;

/* These two append. */
void procfs_threads(pid_t pid, pid_list *threads, uint32_t most);
void procfs_children(pid_t pid, pid_list *children);

struct mapping {
    uint64_t start, end, offset;
    bool accessible, executable;
    const char *path;    /* empty if anonymous */
    uint64_t used_bytes; /* only from smaps: resident or swapped out, and not given up lazily */
};

struct mappings {
    ARRAY(struct mapping) all;
    char *text;
};

/* `name` is "maps" or "smaps". */
struct mappings procfs_mappings(pid_t pid, const char *name);
void mappings_release(struct mappings *mappings);
#define AUTO_MAPPINGS __attribute__((cleanup(mappings_release)))

/* The tightest of its cgroups' limits and the machine's memory, and how much of that is in use. */
void procfs_memory_limit(pid_t pid, uint64_t *limit, uint64_t *used);

uint64_t clock_ns(clockid_t clock);
