/*
 * What the kernel says of a process. A file that cannot be read gives zeros, or nothing. If that is
 * heaptrend's own failure, a lapse is noted.
 */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/base.h"

struct status {
    bool alive;      /* neither a zombie nor gone */
    bool is_working; /* running, or waiting for a core or a disk */
    pid_t parent, tracer;
    char name[16];
    bool has_memory;          /* false once it is exiting */
    bool lacks_memory;        /* it lives, and /proc does not say how much it has */
    uint64_t anonymous_bytes; /* resident or swapped out */
    uint64_t file_bytes;      /* resident, shared memory included */
    uint64_t shared_bytes;
    unsigned seccomp_filters;
};

/* Of a process or of a thread. */
struct status procfs_status(pid_t pid);

/*
 * A thread through which the process's memory shows. That is its main one, unless that has called
 * pthread_exit.
 */
pid_t procfs_living_thread(pid_t pid);

/* Whether it has been forked, and has not called exec since. */
bool procfs_is_forked(pid_t pid);

/* Whether this errno is heaptrend's own failure, and not a process that is gone or is guarded. */
bool procfs_is_lapse(int cause);

/* /proc/PID/NAME for reading, or -1. */
int procfs_open(pid_t pid, const char *name);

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
    uint64_t start, end, offset, device, inode;
    bool accessible, writable, executable, shared;
    const char *path; /* empty if anonymous */
    struct smaps {
        uint64_t resident, anonymous, shared_dirty, swap, lazy, huge;
    } smaps; /* bytes; all 0 if it is from maps */
    /* From smaps too: a fork leaves it out or wipes it; mlock; userfaultfd. */
    bool unforked, locked, user_faults;
    /* pages_count fills these in. */
    bool is_memory_file;
    uint64_t used_bytes;   /* what the kernel cannot drop */
    uint64_t lazy_bytes;   /* given back by MADV_FREE, and not among those */
    uint64_t common_bytes; /* anonymous, and shared with another process since a fork */
};

struct mappings {
    ARRAY(struct mapping) all;
    char *text;
};

/* `name` is "maps" or "smaps". */
struct mappings procfs_mappings(pid_t pid, const char *name);
void mappings_release(struct mappings *mappings);
#define AUTO_MAPPINGS __attribute__((cleanup(mappings_release)))

uint64_t clock_ns(clockid_t clock);
