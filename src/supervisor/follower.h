/* One process of the run, from its check-in or discovery until its last tick. */
#pragma once

#include <sys/types.h>

#include "supervisor/collect.h"
#include "supervisor/modules.h"

/* What the followers of one run share. */
struct run_context {
    struct profile *profile;
    struct symbols *symbols;
    uint64_t origin_ns;
    const char *channel_name;
    uint64_t force_gc_ms; /* 0 unless Haskell programs are made to collect */
    struct intern programs;
    ARRAY(enum blind) program_blindness; /* by number in `programs` */
};

struct follower {
    struct run_context *run;
    pid_t pid;
    int pidfd;               /* readable once the process has ended; may be -1 */
    struct segment *segment; /* NULL if it has not checked in */
    uint64_t start_ms, end_ms;
    struct process *process; /* NULL until its first tick */
    struct collector *collector;
    struct residency *residency;
    struct modules modules;
    struct ghc_heap *haskell;
    bool is_haskell;          /* by the look of its executable */
    char *image;              /* the executable in which the segment was last seen to be mapped */
    unsigned seccomp_filters; /* at its check-in */
    uint64_t cpu_ns, samples; /* at the last tick */
    double cpu_share;         /* of one core, in the last epoch */
    bool damaged;             /* its segment was overwritten */
    bool allocating;          /* in the last epoch */
    uint64_t measure_after_ms, measured_bytes, limit_after_ms;
};

/* Takes the segment's descriptor, which may be -1. NULL if the process is gone, or lies. */
struct follower *follower_new(struct run_context *run, pid_t pid, int segment_file,
                              uint64_t now_ms);
void follower_free(struct follower *follower);

/* Adds the process to the profile. `program` stands in if its own cannot be read. */
void follower_enrol(struct follower *follower, const char *program);

/* Accounts for the profile's latest epoch. `spare_share` of a core may go on asking the kernel. */
void follower_tick(struct follower *follower, double spare_share);

/* Whether it has replaced itself with a program that has not checked in. */
bool follower_has_left(struct follower *follower);
