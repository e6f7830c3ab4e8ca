/* One-line messages on stderr. */
#pragma once

#include "findings/analysis.h"

/* Prints "heaptrend: " and the message as safe text, in one write. It never waits: while stderr is
 * full, as under a stalled logger, up to 256 lines are kept back. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These two print the lines that were kept back: those that fit now, and all. */
void notices_try(void);
void notices_flush(void);

/* Why a program is not tracked, and the cure, as safe text. The caller frees it. */
char *describe_blind(const char *program, enum blind blind);
void notice_blind(const char *program, enum blind blind);

/* For struct alarms. */
void notice_confirmed(void *context, const struct analysis *analysis, const struct site *site);
void notice_withdrawn(void *context, const char *label);
