/*
 * Where the work stands. The code that works only stores it, and whoever shows it reads it from
 * another thread. It is a hint, so the fields need not agree with one another.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

extern struct progress {
    _Atomic(const char *) step; /* a literal, such as "judging stacks" */
    _Atomic uint64_t done, total;
} progress;

static inline void progress_at(uint64_t done)
{
    atomic_store_explicit(&progress.done, done, memory_order_relaxed);
}

/* `total` is in any unit, or 0 if it is not known. */
void progress_step(const char *step, uint64_t total);

/* How often it is shown. */
enum { PROGRESS_PERIOD_MS = 100 };

/* "judging stacks, 42%" */
struct progress_words {
    char text[64];
};

struct progress_words progress_say(void);
