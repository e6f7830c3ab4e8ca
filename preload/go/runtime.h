/*
 * Go calls C on the thread's own stack, from a function without unwind tables. The callers are on
 * the goroutine's stack, where each keeps a frame pointer.
 */
#pragma once

#include "../runtimes.h"

extern HIDDEN const struct runtime go_row;
