/* Marks what the roots reach, and remembers by which way. */
#pragma once

#include "scan/graph.h"

/*
 * It overwrites the first edge of each block that it marks. Those of lost blocks stay as they are.
 */
void held_mark(struct graph *graph);

/* Fills in the fate of a marked block. `hops` has room for MARKING_MOST_HOPS. */
void held_trace(const struct graph *graph, const struct watch *watch, struct fate *fate);
