/* One-line messages on stderr. */
#pragma once

#include "findings/analysis.h"

/* Prints "heaptrend: " and the message as safe text, in one write. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Why a program is not tracked, and the cure, as safe text. The caller frees it. */
char *describe_blind(const char *program, enum blind blind);
void notice_blind(const char *program, enum blind blind);

/* For struct alarms. */
void notice_confirmed(void *context, const struct analysis *analysis, const struct site *site);
void notice_withdrawn(void *context, const char *label);
