/* The sentences of the terminal report, around its tables. */
#pragma once

#include "findings/analysis.h"

/* "1 leak and 2 growing sites", with no end of line. */
void remarks_verdict(FILE *out, const struct analysis *analysis);

/* One line: the verdict, in which process, over what time, and the heap's size. */
void remarks_headline(FILE *out, const struct analysis *analysis);

/* The same with no end of line. The caller frees it. */
char *remarks_headline_text(const struct analysis *analysis);

/* The one that the headline names, or NULL. */
const struct process *remarks_main_process(const struct analysis *analysis);

/* Through which other lines its blocks come, and from which other callers. */
void remarks_on_callers(FILE *out, const struct analysis *analysis, const struct site *site,
                        bool full_names);

/* When it began, whether it goes on, and what the table's row does not show. */
void remarks_on_finding(FILE *out, const struct analysis *analysis, const struct site *site);

/* What is large, what has stopped, what could not be seen or cleared, and where RSS went. */
void remarks_on_run(FILE *out, const struct analysis *analysis, bool full_names);

/* For a fleet: on how many hosts a finding is, as part of a sentence, and how each host fared. */
void remarks_on_spread(FILE *out, const struct analysis *analysis, const struct site *site);
void remarks_on_hosts(FILE *out, const struct analysis *analysis);
