/* The ways to write an analysis out. A new one is a file and a row of `views`. */
#pragma once

#include "findings/compare.h"

enum ranking { RANK_GROWTH, RANK_LIVE, RANK_PEAK, RANK_ALLOCATED, RANK_COUNT };

struct view_options {
    enum ranking ranking;
    bool has_ranking; /* the user chose it */
    bool lists_sites; /* a table of all sites, by `ranking` */
    bool inclusive;   /* the sites are functions with all that they call */
    bool full_names;
    bool all_stacks;
    bool explains;                   /* each site's evidence and reason */
    bool is_difference;              /* the window is what two snapshots differ by */
    unsigned limit;                  /* of rows; 0 for all */
    unsigned context;                /* source lines on each side of a finding's; 0 for none */
    const struct analysis *baseline; /* another run to compare with, or NULL */
};

typedef void view_writer(FILE *out, const struct analysis *analysis,
                         const struct view_options *options);

enum view_trait {
    VIEW_REPEATS = 1 << 0, /* several reports may follow one another in one file */
    VIEW_BINARY = 1 << 1,  /* not for a terminal */
    VIEW_ONE_RUN = 1 << 2, /* it has no way to show a baseline */
};

struct view {
    const char *name;
    const char *patterns[5]; /* of the files' names that choose it; ends with NULL */
    unsigned rows;           /* the default for view_options.limit */
    view_writer *write;
    unsigned traits;
};

/* Ends with a row whose name is NULL. The first is the default. */
extern const struct view views[];
extern const char *const ranking_names[RANK_COUNT];

view_writer table_write, json_write;

/* The first view with a pattern that fits the path, in any letter case; or NULL. */
const struct view *view_for_path(const char *path);

/* For a picture: the user's choice, or growth if there is any. Else, and for snapshots, live. */
enum ranking view_weight(const struct analysis *analysis, const struct view_options *options);

/* Whether a report for people has the table of all sites. */
bool view_lists_sites(const struct analysis *analysis, const struct view_options *options);

/* How many of `count` rows the limit allows. */
static inline uint32_t view_rows(const struct view_options *options, uint32_t count)
{
    return options->limit && options->limit < count ? options->limit : count;
}

/* Bytes a minute: a finding's rate, or how any other site's floor moved. */
static inline double view_growth(const struct site *site)
{
    return verdict_is_finding(site->trend.verdict) ? site->trend.growth.rate : site->drift;
}

/* Whether it passes the headline's function, and not just as the first user of a reused block. */
bool view_passes_site(const struct analysis *analysis, const struct site *site,
                      const struct path *path);

/* The path of its largest stack that does, or else of its largest. It must have a stack. */
void view_main_path(const struct analysis *analysis, const struct site *site, struct path *path);

/* Whether it is no finding, but has the place of one: the blocks from there that do not pile up. */
bool view_is_rest_of_finding(const struct analysis *analysis, const struct site *site);

typedef ARRAY(const struct site *) site_ranking;

/* The sites that are no findings, and if asked the findings too. The caller frees the list. */
site_ranking view_rank(const struct analysis *analysis, enum ranking ranking, bool with_findings);
