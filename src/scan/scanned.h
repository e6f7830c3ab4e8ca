/* The process that is scanned, and how its memory is read. The caller owns all of it. */
#pragma once

#include "supervisor/procfs.h"

enum { SCANNED_PAGE = 4096, SCANNED_REGISTERS = 33, SCANNED_VECTOR_WORDS = 256 };

/* Addresses from `start` up to, but not including, `end`. */
struct stretch {
    uint64_t start, end;
};

typedef ARRAY(struct stretch) stretch_list;

/* /proc/PID/mem and /proc/PID/pagemap. process_vm_readv would unshare a copy's pages. */
struct scanned_files {
    int memory, pagemap;
};

struct scanned_thread {
    pid_t tid;
    uint64_t stack_pointer; /* 0 if unknown; its whole stack is then a mapping like any other */
    uint64_t thread_pointer;
    uint64_t registers[SCANNED_REGISTERS];  /* by DWARF's numbers; on x86-64, 16 is the pc */
    uint64_t vectors[SCANNED_VECTOR_WORDS]; /* in any order; a copy may be passing through them */
};

/* A block from malloc or its like: neither a mapping nor a piece of a pool. */
struct scanned_sample {
    uint64_t address;
    uint64_t size;  /* usable, exactly */
    bool is_object; /* of a runtime's. Its size is then only a guide, and it may be in no block. */
};

struct scanned_process {
    struct scanned_files files; /* of the copy if it is frozen, or else the same as `live` */
    struct scanned_files live;  /* serves shared mappings and `unforked` */
    bool frozen;                /* there is a copy, so nothing changes during the scan */
    struct mappings mappings;   /* of the live process, as of the copy; "maps" is enough */
    ARRAY(struct scanned_thread) threads;
    ARRAY(struct scanned_sample) samples; /* in any order */
    ARRAY(uint64_t) kernel_words;         /* what the kernel keeps for it, such as epoll's data */
    stretch_list left_out;                /* the tracker's own memory; in any order */
    stretch_list unforked;                /* MADV_DONTFORK and MADV_WIPEONFORK; whole mappings */
    struct scan_runtime *runtime;         /* or NULL */
    uint64_t most_bytes;                  /* that the scan may allocate */
};

/* The mapping that has this address, or NULL. */
const struct mapping *scanned_mapping(const struct scanned_process *scanned, uint64_t address);

/*
 * Reads all of it or fails. It must not run from a mapping that the copy has into one that it
 * lacks.
 */
MUST_CHECK bool scanned_read(const struct scanned_process *scanned, uint64_t address, void *into,
                             size_t size);

/* 0 if it cannot be read. */
uint64_t scanned_word(const struct scanned_process *scanned, uint64_t address);

/*
 * The first page between `start` and `end`, within one mapping, that may be present. Kernels before
 * 6.7 cannot tell, and then it is `start`.
 */
uint64_t scanned_skip_absent(const struct scanned_process *scanned, uint64_t start, uint64_t end);

/*
 * Sets one flag for each of `count` pages of one mapping: whether the process may have written to
 * it. The others hold zeros or a file's bytes, and reading them could cost memory or wait for a
 * disk.
 */
MUST_CHECK bool scanned_written(const struct scanned_process *scanned, uint64_t address,
                                size_t count, bool *written);
