/* Takes over the terminal, and gives it back however the view ends. */
#pragma once

#include <poll.h>

#include "base/base.h"

/*
 * Runs `view` in a child, with curses started, and returns its exit status. This process only
 * waits, so it can restore the terminal even after a crash or the kernel's OOM killer; if it is
 * killed itself, the child does. A signal that ends the child then ends this process too.
 */
int terminal_run(int (*view)(const void *context), const void *context, struct error *error);

/* In the view: poll, which a resize or a signal to end interrupts. */
void terminal_wait(struct pollfd *waits, nfds_t count, int timeout_ms);

/* In the view: how many signals have asked it to end. */
int terminal_end_requests(void);

/*
 * In the view, stderr is held back, and is shown when the terminal has been restored. This takes
 * the last line instead, and discards the rest. NULL if there is none; the caller frees it.
 */
char *terminal_take_notice(void);
