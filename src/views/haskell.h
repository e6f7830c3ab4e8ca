/* What the report says of a Haskell program alone. */
#pragma once

#include "findings/analysis.h"

/* Where the growth is, or why the counts cannot tell. Nothing if no process is Haskell's. */
void haskell_write_opening(FILE *out, const struct analysis *analysis);

/* A process whose Haskell heap grew and was counted too seldom for a verdict, or NULL. */
const struct balance *haskell_uncounted(const struct analysis *analysis);

/* The closures that a finding is made of. False, with nothing written, if it is of another kind. */
bool haskell_write_parts(FILE *out, const struct analysis *analysis, const struct site *site,
                         bool full_names);

/* Whether what grows beside the process's heap is mostly memory that GHC's runtime holds free. */
bool haskell_holds_free(const struct analysis *analysis, const struct site *site);

/* For C memory that waits for finalizers. Nothing for any other finding. */
void haskell_write_cure(FILE *out, const struct site *site);
