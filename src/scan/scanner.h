/*
 * One scan, in a process of its own. If that crashes or runs out of memory, the recording goes on.
 * If the supervisor is killed, it lives on for just long enough to end a pause in good order.
 */
#pragma once

#include "scan/capture.h"
#include "symbols/symbols.h"

enum { SCANNER_PROBES = 2048, SCANNER_PATHS = 512 };

/* It lies in memory that both processes share, and so holds no pointer. */
struct scan_results {
    _Atomic enum { STAGE_CAPTURING, STAGE_READING_COPY, STAGE_MARKING, STAGE_DONE } stage;
    _Atomic bool lacked_room;
    bool examined, certain;
    char trouble[256];
    uint64_t pause_ns, cpu_ns, took_ns, peak_bytes;
    uint32_t probe_count, path_count;
    struct scan_answer {
        bool examined, lost, is_pool;
        uint32_t path;  /* 1 + an index into `paths`, or 0 */
        uint64_t bytes; /* that a probe stands for */
    } samples[SEGMENT_SAMPLES], probes[SCANNER_PROBES];
    struct scan_path {
        struct holder_path path; /* with its texts below, and empty where it has none */
        char texts[HOLDER_MAX_STEPS][3][HOLDER_MAX_NAME + 1];
    } paths[SCANNER_PATHS];
};

struct scanner {
    pid_t pid;
    int pidfd;     /* readable once it has ended, and the copy too */
    int stop_pipe; /* closing it ends the scan */
    struct scan_results *results;
};

/*
 * Forks the scanner. With `at_any_size` it also says what holds the whole heap. Here and in all of
 * scan/, an error is a clause that can follow "not examined: ".
 */
bool scanner_start(struct scanner *scanner, struct capture_order *order, struct profile *profile,
                   struct symbols *symbols, struct error *error) MUST_CHECK;

/* One of the results' paths, as a portion of this profile refers to it. */
uint32_t scanner_path(const struct scanner *scanner, uint32_t path, struct profile *profile);

/* Tells the scanner to end, and does not wait for that. */
void scanner_release(struct scanner *scanner);
