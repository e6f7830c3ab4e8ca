/* The modules that one process uses, whose files stay open for as long as it does. */
#pragma once

#include <sys/types.h>

#include "symbols/symbols.h"

struct used_module {
    uint32_t module;
    uint64_t start; /* of its first mapping */
};

/* All zero is empty. */
struct modules {
    ARRAY(struct used_module) used;
    uint64_t review_after_ms;
};

void modules_hold(struct modules *modules, struct symbols *symbols, struct used_module module);

/* Now and then, lets go of the plug-ins that the process has unloaded and somebody has deleted. */
void modules_review(struct modules *modules, struct symbols *symbols, pid_t pid, uint64_t now_ms);

void modules_release(struct modules *modules, struct symbols *symbols);
