/* What the tracker exports for a scan, which reads it from outside. */
#pragma once

#include <stdint.h>

#define SCAN_SYMBOL "heaptrend_scan_v1"

/* The name under which the copy shows in a list of processes. */
#define SCAN_COPY_NAME "scan-copy"

/* A sample's address with any of these bits is on its way out, or is a pool's. */
#define SCAN_ADDRESS_MARKS (UINT64_C(7) << 61)

/* With this one it is that of a runtime's object, which may or may not be a block from malloc. */
#define SCAN_ADDRESS_OF_RUNTIME (UINT64_C(1) << 60)

struct scan_exports {
    /* A record for each of the segment's slots. Its first word is the block's address. */
    const void *records;
    uint64_t record_bytes;
    /*
     * For a borrowed thread, at any instruction. It forks by way of a second process, so the copy
     * is an orphan, and has no descriptors. All that the copy can do is exit, so it lasts only
     * while a tracer keeps it stopped. It makes none in a process that adopts orphans.
     */
    void (*make_copy)(void);
};
