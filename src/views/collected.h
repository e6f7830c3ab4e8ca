/* What the report says of a collected heap, in the words of its runtime. */
#pragma once

#include "findings/analysis.h"

/* Where the growth is, or why the counts cannot tell. Nothing if no process has such a heap. */
void collected_write_opening(FILE *out, const struct analysis *analysis);

/* A process whose collected heap grew and was counted too seldom for a verdict, or NULL. */
const struct balance *collected_uncounted(const struct analysis *analysis);

/* The closures that a finding is made of. False, with nothing written, if it is of another kind. */
bool collected_write_parts(FILE *out, const struct analysis *analysis, const struct site *site,
                           bool full_names);

/* What to do about a finding, if its runtime has something to say; or NULL. */
const char *collected_advice(const struct analysis *analysis, const struct site *site);

/* For C memory that belongs to objects of a collected heap. Nothing for any other finding. */
void collected_write_owners(FILE *out, const struct analysis *analysis, const struct site *site);
