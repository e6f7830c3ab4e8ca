/* Node, the JVM, and whatever else generates code: names that code from the process's perf map. */
#pragma once

#include "supervisor/runtimes.h"

extern const struct runtime jit_runtime;
