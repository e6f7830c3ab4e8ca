/* What to do next about a finding. */
#pragma once

#include "findings/analysis.h"

/* Writes indented lines. `kept` is the finding's. */
void advice_write(FILE *out, const struct analysis *analysis, const struct site *site,
                  const struct kept *kept);
