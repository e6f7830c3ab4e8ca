/* Redirects the allocator that is linked into a running program. See heaptrend/linked.h. */
#pragma once

#include "supervisor/attach/borrow.h"

/* Gives the target's plan to its tracker, which checks it and makes room for its code. */
bool rewrite_hand_over(const struct target *target, pid_t pid, struct error *error) MUST_CHECK;

/* Then writes the code and the patches, while all of the process's threads are stopped. */
enum borrowing rewrite_code(const struct borrower *borrower, struct error *error);
