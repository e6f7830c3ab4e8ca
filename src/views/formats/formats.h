/* The writers for other tools. docs/exporting.md says what each file holds. */
#pragma once

#include "views/names.h"
#include "views/view.h"

view_writer csv_write, markdown_write, pprof_write, folded_write, callgrind_write, massif_write,
    dot_write;

/* Safe text, with a name for what is not known. The caller frees it. */
char *format_file_name(const char *path, const char *unknown);

/* A weight as a file's integer. Growth becomes bytes for each of format_period. */
int64_t format_weight(const struct analysis *analysis, enum ranking ranking, double weight);

/* "min", or what rates are given for in a profile without a wall clock: "dump". */
struct phrase format_period(const struct profile *profile);

/* For files that another tool draws: --sort's weight, or live bytes as in any heap profile. */
static inline enum ranking format_ranking(const struct view_options *options)
{
    return options->has_ranking ? options->ranking : RANK_LIVE;
}
