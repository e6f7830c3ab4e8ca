/*
 * What a language runtime adds to a scan: the blocks of its own allocator, the pointers that do not
 * own, roots that have names in its language, and those names. The marking is the same for all.
 */
#pragma once

#include "scan/graph.h"

struct holder_path;
struct profile;
struct segment;

/* A runtime's own state starts with this. It lasts as long as the scanner's process. */
struct scan_runtime {
    /* As a layout does, once malloc's blocks are in. */
    void (*list)(struct scan_runtime *runtime, struct block_map *map);
    /* May change the kind of the edge at `source` in this block. False if it is to be no edge. */
    bool (*keeps_edge)(struct scan_runtime *runtime, struct scan_state *scan, struct stretch block,
                       uint64_t source, enum edge_kind *kind);
    /* Once the edges have been read. The `thread` of such a root is a number of its own. */
    void (*add_roots)(struct scan_runtime *runtime, struct graph *graph);
    /* Replaces those of names_of_samples' paths that it can name better. */
    void (*name)(struct scan_runtime *runtime, const struct scanned_process *live,
                 const struct marking *marking, struct profile *profile, struct holder_path *paths);
};

/* NULL if the tracker has met none that has a part in scans. */
struct scan_runtime *scan_runtime_of(const struct segment *segment);
