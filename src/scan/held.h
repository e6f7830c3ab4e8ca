/* Marks what the roots reach, and remembers by which way. */
#pragma once

#include "scan/web.h"

/* It spoils the edges of the blocks that it marks, and leaves those of the lost ones. */
void held_mark(struct web *web);

/* Fills in the fate of a marked block. `hops` has room for GRAPH_MOST_HOPS. */
void held_trace(const struct web *web, const struct watch *watch, struct fate *fate);
