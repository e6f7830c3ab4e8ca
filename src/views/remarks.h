/* The sentences of the terminal report, around its tables. */
#pragma once

#include "findings/analysis.h"

/* When it began, whether it goes on, and what the table's row does not show. */
void remarks_on_finding(FILE *out, const struct analysis *analysis, const struct site *site);

/* What is large, what has stopped, what could not be seen or cleared, and where RSS went. */
void remarks_on_run(FILE *out, const struct analysis *analysis, bool full_names);

bool remarks_any_blind(const struct analysis *analysis);
