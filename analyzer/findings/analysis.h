/* From a profile to the one list of findings that every command and view uses. */
#pragma once

#include "findings/places.h"
#include "findings/suppressions.h"
#include "trend/trend.h"

/* What to look at. All zero is everything. */
struct selection {
    uint64_t from_ms;
    const char *process;  /* a pid or a name */
    const char *thread;   /* a tid or a name */
    const char *module;   /* part of the path of some frame's module */
    const char *function; /* part of the name of some frame's function */
    const struct suppressions *suppressions;
    bool findings_only; /* skips the work that only a report needs */
    bool brief;         /* other sites have only their largest share in each process */
    bool inclusive;     /* other sites are functions, each with all that it calls */
};

enum { SERIES_POINTS = 8 };
enum { NO_PLACE = UINT32_MAX };

struct share {
    const struct track *track;
    double rate;                        /* bytes a minute */
    double bytes, blocks;               /* held */
    double allocated, allocated_blocks; /* within the window */
    double change;                      /* in bytes held, from the window's start to its end */
    double at_peak;                     /* its estimated part of the heap's peak */
    uint32_t depth;                     /* the track's, at hand for sorting */
};

struct host_share {
    uint32_t host;
    double rate; /* bytes a minute */
};

/* A finding, or any other place that allocates. Times are the run's. */
struct site {
    uint32_t place; /* NO_PLACE for blocks that were inherited or born in a pause */
    enum kind kind;
    struct trend trend;
    const struct process *process; /* the one with the largest part */
    uint32_t process_count;
    double held, peak,
        allocated; /* bytes; for a finding, `peak` includes its stacks' other blocks */
    double drift;  /* bytes a minute by which its floor moved */
    double change; /* in live bytes, from the window's start to its end */
    double series[SERIES_POINTS];   /* its floor, through the window */
    bool replaces;                  /* it grows only as older blocks elsewhere are freed */
    bool in_doubt;                  /* it is no finding, but stands in the way of "no leak" */
    bool script_hidden;             /* an interpreter's loop stands where the script's line would */
    ARRAY(struct share) shares;     /* largest first */
    ARRAY(struct host_share) hosts; /* for a fleet's finding; fastest first */
};

/* The one block that is large enough to explain a rise in resident memory by being filled. */
struct filling {
    uint32_t place;
    double bytes; /* 0 if there is none */
};

/* How one process's resident memory moved. Rates are bytes a minute. */
struct balance {
    const struct process *process;
    struct timeline timeline;
    bool *threads; /* those selected; NULL for all */
    bool judged;
    bool stayed; /* to the end, give or take the order in which the processes shut down */
    double resident, heap, peak; /* bytes */
    double resident_rate, heap_rate, mapped_rate, held_free_rate, unexplained_rate;
    double late_rise;   /* bytes, of resident memory's floor from the third quarter to the fourth */
    bool grows_outside; /* resident memory grows, and the tracked memory does not account for it */
    double outside_rate;   /* by how much, if so */
    bool mostly_held_free; /* what the allocator holds free is the likelier cause */
    bool unsettled;        /* it rises steadily, and neither that nor a finding says why */
    struct filling filling;
    double lasting_rate; /* the growth that is established, and goes on */
    double minutes_left; /* until the memory limit, at that rate; 0 if unknown */
};

enum outcome { OUTCOME_LEAK, OUTCOME_GROWING, OUTCOME_STEADY, OUTCOME_TOO_EARLY };

/* After an attach: a site that keeps its blocks as a leak does, while resident memory stays flat.
 */
struct suspect {
    uint32_t place;
    double rate;
};

/* One of the runs that a fleet sums. */
struct host {
    const char *name;
    enum outcome outcome;
    uint64_t length_ms;
    double rate, minutes_left; /* of all its findings; as in a balance */
};

typedef ARRAY(struct site) site_list;

struct analysis {
    const struct profile *profile;
    struct places places;
    enum outcome outcome;
    bool conclusive; /* it is long enough, and saw enough, for the lack of a finding to count */
    uint64_t from_ms, until_ms;
    double live_bytes, peak_bytes;
    uint32_t peak_epoch;
    double limit; /* bytes a minute: no site leaked faster, but for those that are not cleared */
    site_list findings; /* fastest first */
    site_list sites;    /* all others, most held first */
    ARRAY(struct balance) balances;
    ARRAY(struct suspect) suspects; /* fastest first within each process */
    ARRAY(struct host) hosts;       /* empty, unless it is a fleet's sum */
    uint32_t suppressed;
    uint32_t selected_tracks;
};

/* The analysis refers to the profile, which must not change meanwhile. */
void analysis_run(struct analysis *analysis, const struct profile *profile,
                  const struct selection *selection);
void analysis_release(struct analysis *analysis);
#define AUTO_ANALYSIS __attribute__((cleanup(analysis_release)))

static inline bool site_is_cleared(const struct analysis *analysis, const struct site *site)
{
    return site->trend.ceiling <= analysis->limit;
}

static inline bool lapse_is_in_window(const struct analysis *analysis, const struct lapse *lapse)
{
    return lapse->last_ms >= analysis->from_ms;
}

/* The first lapse of heaptrend's own within the window, or NULL. With one, nothing is "no leak". */
static inline const struct lapse *analysis_lapse(const struct analysis *analysis)
{
    FOR_EACH(lapse, analysis->profile->lapses)
        if (lapse_is_in_window(analysis, lapse))
            return lapse;
    return NULL;
}

/* NULL for NO_PLACE. */
static inline const struct place *site_place(const struct analysis *analysis,
                                             const struct site *site)
{
    return site->place == NO_PLACE ? NULL : &analysis->places.all.items[site->place];
}

/* Where the site's function lies in one of its paths, or the path's length. */
static inline uint32_t site_position(const struct analysis *analysis, const struct site *site,
                                     const struct path *path)
{
    uint32_t at = 0;
    while (at < path->length && !places_share_function(place_at(&analysis->places, path, at),
                                                       site_place(analysis, site)))
        at++;
    return at;
}
