/* How the lost blocks hang together. */
#pragma once

#include "scan/web.h"

/* Bitmaps by place. */
struct losses {
    struct store lost;
    struct store heads; /* in the end, of a head: whether it lies on a cycle */
    struct store stack;
};

/* After held_mark: gives each lost watch its head, and leaves every block marked. */
void lost_group(struct web *web, struct losses *losses);

/* Fills in the fate of a watch that has a head. `hops` has room for GRAPH_MOST_HOPS. */
void lost_trace(const struct web *web, const struct losses *losses, const struct watch *watch,
                struct fate *fate);

void lost_release(struct web *web, struct losses *losses);
