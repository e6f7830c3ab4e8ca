/* How the lost blocks hang together. */
#pragma once

#include "scan/graph.h"

/* Bitmaps by place. */
struct losses {
    struct store lost;
    struct store heads; /* in the end, of a head: whether it lies on a cycle */
    struct store stack;
};

/* After held_mark: gives each lost watch its head, and leaves every block marked. */
void lost_group(struct graph *graph, struct losses *losses);

/* Fills in the fate of a watch that has a head. `hops` has room for MARKING_MOST_HOPS. */
void lost_trace(const struct graph *graph, const struct losses *losses, const struct watch *watch,
                struct fate *fate);

void lost_release(struct graph *graph, struct losses *losses);
