/* CPython's part in a scan: pymalloc's blocks, and the variables from which objects are reached. */
#pragma once

#include "scan/python/objects.h"
#include "scan/runtimes.h"

/* A global of a module, or a local of a function that is running. */
struct python_variable {
    uint64_t scope; /* the module's number in `modules`, or the function's code */
    uint64_t name;  /* a string */
};

struct python_heap {
    struct scan_runtime runtime;
    struct python_reader reader;
    uint64_t runtime_address;
    ARRAY(struct label) modules;             /* their names */
    ARRAY(struct python_variable) variables; /* by the number of their roots */
    /* The block whose edges are being read. */
    uint64_t block;
    struct python_object object;
    uint64_t pointers_end;
    bool is_dead;
};

/* NULL unless the tracker has taken up an interpreter. */
struct scan_runtime *python_heap_open(const struct segment_python *shared);

/* The variable that this word of a frame is; its `name` is 0 if it is none. */
struct python_variable python_local_at(struct python_reader *reader, uint64_t frame, uint64_t slot);
