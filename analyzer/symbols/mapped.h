/*
 * libdw maps the files that it reads, since copies of a large program's would take gigabytes. But
 * such a file may be written or cut short at any time, as by `cp` over a plug-in.
 */
#pragma once

#include <signal.h>
#include <sys/stat.h>

#include "base/base.h"

struct mapped_guard {
    sig_atomic_t faults;
};

/*
 * Until the guard ends, a page that its file no longer has reads as zeros instead of raising
 * SIGBUS. Only one thread at a time may have guards.
 */
struct mapped_guard mapped_guard_begin(void);
void mapped_guard_end(const struct mapped_guard *guard);
#define AUTO_MAPPED_GUARD __attribute__((cleanup(mapped_guard_end), unused))

/* Whether that has happened under this guard. */
bool mapped_guard_has_tripped(const struct mapped_guard *guard);

/* Like fstat, but any write that follows will show as a change. */
bool mapped_take_status(int file, struct stat *status);

/* Whether these are of one file, with no sign that it was written in between. */
bool mapped_is_unwritten(const struct stat *before, const struct stat *after);
