/* Finds a thread that is at a safe point, and has it run a call plan. */
#pragma once

#include "base/intern.h"
#include "supervisor/attach/safety.h"

struct borrower {
    pid_t pid;
    const struct target *target;
    struct safety *safety;
    uint64_t loader_lock; /* the address of the first of its three */
    struct padding runner, outcome;
    struct origin origin; /* of the thread that was borrowed last */
    bool copying;         /* the process cannot open the tracker, which goes in by a memfd */
    unsigned filters;     /* of seccomp, in the threads that have the most */
    uint64_t began_ns;
    struct intern states;  /* threads, each with a call in which it was blocked */
    ARRAY(bool) is_unsafe; /* by number in `states` */
};

bool borrower_init(struct borrower *borrower, pid_t pid, const struct target *target,
                   struct error *error) MUST_CHECK;
void borrower_release(struct borrower *borrower);

enum borrowing { BORROWING_DONE, BORROWING_NOT_YET, BORROWING_FAILED };

/* Tries the threads once each. If one was borrowed, the plan's outcome has been filled in. */
enum borrowing borrower_try(struct borrower *borrower, struct call_plan *plan, struct error *error);
