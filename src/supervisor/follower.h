/* One process of the run, from its check-in or discovery until its last tick. */
#pragma once

#include <sys/types.h>

#include "supervisor/charge.h"
#include "supervisor/collect.h"
#include "supervisor/inbox.h"
#include "supervisor/memory_limit.h"
#include "supervisor/modules.h"
#include "supervisor/pages.h"
#include "supervisor/runtimes.h"

/* What the followers of one run share. */
struct run_context {
    struct profile *profile;
    struct symbols *symbols;
    uint64_t origin_ns;
    const char *channel_name;
    uint64_t force_gc_ms; /* 0 unless runtimes are made to collect */
    unsigned own_filters; /* of seccomp, which the supervisor runs under too */
    struct memory_limits limits;
    struct intern programs;
    ARRAY(enum blind) program_blindness; /* by number in `programs` */
};

struct follower {
    struct run_context *run;
    pid_t pid;
    pid_t thread;            /* through which its memory shows */
    int pidfd;               /* readable once the process has ended; may be -1 */
    struct segment *segment; /* NULL if it has not checked in */
    uint64_t start_ms, end_ms;
    bool exited; /* and has not just called exec, or been let go */
    struct ending ending;
    /* What is out of sight by its check-in, by its file, and by what has happened since. */
    enum blind said, inspected, met;
    struct process *process; /* NULL until its first tick */
    struct collector *collector;
    struct residency *residency;
    struct modules modules;
    struct page_history pages;
    struct charge charge;
    struct memory_limit limit;
    struct runtimes runtimes;
    char *image;              /* the executable in which the segment was last seen to be mapped */
    unsigned seccomp_filters; /* at its check-in */
    clockid_t cpu_clock;
    struct status status;     /* at the last look */
    bool looked;              /* in this epoch, since it may have changed */
    bool awaits_census;       /* it has been looked at since the last one */
    uint64_t cpu_ns, samples; /* at the last tick */
    uint64_t looked_cpu_ns;
    double cpu_share;    /* of one core, in the last epoch */
    bool allocating;     /* in the last epoch */
    double found_growth; /* the bytes of its largest finding since its last scan */
    bool is_copied;      /* a scan's copy may share its pages, so they are not counted */
    uint64_t look_after_ms, limit_after_ms;
    uint64_t measure_after_ms, measure_by_ms, measured_bytes, measured_cpu_ns;
};

/* Takes the check-in's segment. NULL if the process is gone, unless it is the root. */
struct follower *follower_new(struct run_context *run, struct check_in check_in, bool is_root,
                              uint64_t now_ms);
void follower_free(struct follower *follower);

/* Adds the process to the profile. `program` stands in if its own cannot be read. */
void follower_enrol(struct follower *follower, const char *program);

/* Before each tick. It reads /proc only for a process that has run, or is long overdue. */
void follower_look(struct follower *follower, uint64_t now_ms);

/* Accounts for the profile's latest epoch. `spare_share` of a core may go on asking the kernel. */
void follower_tick(struct follower *follower, double spare_share);

/* Whether it has not yet had the time on a core to check in, as on a busy machine. */
bool follower_is_starting(const struct follower *follower);

/* Stores how it ended, from a status as wait gives it. */
void follower_set_ending(struct follower *follower, int wait_status);

/* Whether it has replaced itself with a program that has not checked in. */
bool follower_has_left(struct follower *follower);
