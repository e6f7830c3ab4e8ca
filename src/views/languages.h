/* What a report says about the languages of its frames. */
#pragma once

#include "findings/analysis.h"

/* Its name in JSON; NULL for native code. */
const char *language_key(enum language language);

/* What to do next, if the place is a runtime's own heap. Otherwise NULL. It may be NULL itself. */
const char *languages_heap_advice(const struct place *place);

/* Whether an interpreter's loop stands where the script's line would, in the stack that is shown.
 */
bool languages_hide_script(const struct analysis *analysis, const struct site *site);

/* Under a finding: which names it lacks, and the option that would give them. */
void languages_write_missing(FILE *out, const struct analysis *analysis, const struct site *site);
