/* Makes the plan by which an executable's own allocator is redirected. See heaptrend/linked.h. */
#pragma once

#include <sys/stat.h>

#include "heaptrend/linked.h"
#include "supervisor/linked/code.h"

struct linked_outcome {
    struct linked_plan plan;
    struct error trouble; /* a clause on why it is `blind`; empty if that says it all */
    struct stat file;
    bool is_told;
};

/* `room` is the address for the plan's code. */
void plan_for_code(const struct code *code, uint64_t room, struct linked_plan *plan,
                   struct error *error);

/* Those that were made last, since a script may start one program again and again. */
struct plans {
    struct linked_outcome *kept[8];
    unsigned made;
};

/* From an executable and its separate debug file, if any. It lasts until the next call. */
struct linked_outcome *plans_find(struct plans *plans, int file);

/* Answers a tracker that has sent its executable, and tells the user of any trouble. */
void plans_answer(struct plans *plans, int connection, int file);
void plans_release(struct plans *plans);
