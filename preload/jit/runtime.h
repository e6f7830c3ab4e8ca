/*
 * Node, the JVM, and whatever else generates code. The walk gets through such code by itself. This
 * tells the supervisor of it, and makes one stack of all that Node or the JVM maps for itself.
 */
#pragma once

#include "../runtimes.h"

extern HIDDEN const struct runtime jit_row;
