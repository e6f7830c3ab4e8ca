/* A process's part of what the kernel charges its run, as METER_CHARGED defines it. */
#pragma once

#include "profile/profile.h"
#include "supervisor/procfs.h"

/* A file that lies in memory: a memfd, a shared segment, huge pages, or a file on tmpfs. */
struct memory_file {
    uint64_t device, inode;
    double bytes; /* that this process has mapped in */
};

/* As of the last count of its pages. All zero is valid. */
struct charge {
    bool is_forked; /* from a process of the run that lives on, without an exec */
    bool counted;
    double lazy_share; /* of its anonymous memory; what comes before the next count is taken to be
                          alike */
    double anonymous, inherited, copied; /* bytes; inherited ones are still shared */
    ARRAY(struct memory_file) files;
    /* The process's shared memory in all, at the count and now; and the part of that in `files`. */
    double shared_then, shared_now, file_bytes;
};

void charge_count(struct charge *charge, const struct mappings *mappings,
                  const struct status *status);

/* Fills in the meters from the gauge's own METER_RESIDENT, but for the files. */
void charge_fill(struct charge *charge, const struct status *status, struct gauge *gauge);

struct file_charge {
    struct gauge *payer;
    double bytes;
};

/* The files of one tick. All zero is empty. */
struct file_charges {
    struct intern keys;
    ARRAY(struct file_charge) all;
};

/* Call for the oldest process first. A file costs its first process the most that any has of it. */
void file_charges_add(struct file_charges *files, const struct charge *charge, struct gauge *gauge);
void file_charges_release(struct file_charges *files);
