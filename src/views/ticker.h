/*
 * Shows the progress of work that has taken over a second, on one line of a terminal. If stderr is
 * no terminal, or the ticker has not been started, none of these does anything.
 */
#pragma once

#include "base/base.h"
#include "base/progress.h"

void ticker_start(void);
/* Leaves nothing on the screen. */
void ticker_stop(void);

/* Names what is being worked on, such as a file. */
void ticker_about(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Makes way for a message. The caller holds stderr's lock until that is written. */
void ticker_erase(void);

/*
 * A stream to write to in place of one that may reach the terminal, perhaps through a pipe. The
 * line goes before the first byte does. The caller closes it, unless it is `out` itself.
 */
FILE *ticker_guard(FILE *out);
