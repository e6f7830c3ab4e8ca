/* The sentences of the terminal report, around its tables. */
#pragma once

#include "views/view.h"

/* "1 leak and 2 growing sites", with no end of line. */
void remarks_verdict(FILE *out, const struct analysis *analysis);

/* One line: the verdict, in which process, over what time, and the heap's size. */
void remarks_headline(FILE *out, const struct analysis *analysis);

/* The same with no end of line. The caller frees it. */
char *remarks_headline_text(const struct analysis *analysis);

/* The one that the headline names, or NULL. */
const struct process *remarks_main_process(const struct analysis *analysis);

/* What the verdict is about: "daemon (pid 7)", or "daemon and 2 other programs". Or NULL. */
char *remarks_subject(const struct analysis *analysis);

/* Whether some process's heap is not tracked; and whether that, or anything else, went unseen. */
bool remarks_any_blind(const struct analysis *analysis);
bool remarks_any_unseen(const struct analysis *analysis);

/* Of a finding's callers, the report shows so many in a chain. */
enum { CALLERS_SHOWN = 4 };

/* Where beneath its site the blocks are allocated, and from which callers that the chain lacks. */
void remarks_on_callers(FILE *out, const struct analysis *analysis, const struct site *site,
                        bool full_names);

/*
 * The function of a system library that the site calls in its heaviest stack, if the blocks are
 * allocated beneath it. Otherwise NULL.
 */
const struct place *remarks_library_call(const struct analysis *analysis, const struct site *site);

/* What keeps its blocks alive, when it began, whether it goes on, and what to do next. */
void remarks_on_finding(FILE *out, const struct analysis *analysis, const struct site *site);

/* What is large, what has stopped, what could not be seen or cleared, and where RSS went. */
void remarks_on_run(FILE *out, const struct analysis *analysis, const struct view_options *options);

/* For a fleet: on how many hosts a finding is, as part of a sentence, and how each host fared. */
void remarks_on_spread(FILE *out, const struct analysis *analysis, const struct site *site);
void remarks_on_hosts(FILE *out, const struct analysis *analysis);
