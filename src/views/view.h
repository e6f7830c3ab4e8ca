/* The ways to write an analysis out. A new one is a file and a row of `views`. */
#pragma once

#include "findings/compare.h"

enum ranking { RANK_GROWTH, RANK_LIVE, RANK_PEAK, RANK_ALLOCATED, RANK_COUNT };

struct view_options {
    enum ranking ranking;
    bool lists_sites; /* a table of all sites, by `ranking` */
    bool inclusive;   /* the sites are functions with all that they call */
    bool full_names;
    bool all_stacks;
    bool is_difference;              /* the window is what two snapshots differ by */
    unsigned limit;                  /* of rows; 0 for all */
    unsigned context;                /* source lines on each side of a finding's; 0 for none */
    const struct analysis *baseline; /* another run to compare with, or NULL */
};

struct view {
    const char *name, *extension;
    unsigned rows; /* the default for view_options.limit */
    void (*write)(FILE *out, const struct analysis *analysis, const struct view_options *options);
};

/* Ends with a row whose name is NULL. The first is the default. */
extern const struct view views[];
extern const char *const ranking_names[RANK_COUNT];

void table_write(FILE *out, const struct analysis *analysis, const struct view_options *options);
void json_write(FILE *out, const struct analysis *analysis, const struct view_options *options);

typedef ARRAY(const struct site *) site_ranking;

/* The sites that are no findings, and if asked the findings too. The caller frees the list. */
site_ranking view_rank(const struct analysis *analysis, enum ranking ranking, bool with_findings);
