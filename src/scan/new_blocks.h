/* Follows the blocks that a running process has allocated while it was being read. */
#pragma once

#include "scan/graph.h"

/* `later` lists the blocks as they are after graph_read_edges. Its marks are overwritten. */
void new_blocks_follow(struct graph *graph, struct block_map *later);
