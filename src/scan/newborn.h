/* Follows the blocks that a running process has allocated while it was being read. */
#pragma once

#include "scan/web.h"

/* `later` was listed after web_weave. Its marks are used up. */
void newborn_follow(struct web *web, struct atlas *later);
