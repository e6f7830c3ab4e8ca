/* From a profile to the one list of findings that every command and view uses. */
#pragma once

#include "findings/decide.h"
#include "findings/suppressions.h"
#include "profile/kept.h"

/* What to look at. All zero is everything. */
struct selection {
    uint64_t from_ms;
    const char *process;  /* a pid or a name */
    const char *thread;   /* a tid or a name */
    const char *module;   /* part of the path of some frame's module */
    const char *function; /* part of the name of some frame's function */
    const struct suppressions *suppressions;
    bool findings_only; /* skips the small sites, and other work that only a report needs */
    bool inclusive;     /* other sites are functions, each with all that it calls */
};

struct trend {
    enum verdict verdict;
    struct growth growth; /* a finding's; for any other site, a past leak if its rate is above 0 */
    double ceiling; /* bytes a minute that a leak throughout the window cannot have exceeded */
};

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
    uint32_t place; /* NO_PLACE for blocks that were inherited or born in a pause, or for a part */
    enum kind kind;
    struct trend trend;
    const struct process *process; /* the one with the largest part */
    const struct reason *reason;   /* in that process, as is the evidence */
    struct evidence evidence;
    uint32_t process_count;
    double held, peak,
        allocated; /* bytes; for a finding, `peak` includes its stacks' other blocks */
    double drift;  /* bytes a minute by which its floor moved */
    double change; /* in live bytes, from the window's start to its end */
    double series[SERIES_POINTS]; /* its floor, through the window */
    const struct track *pin;      /* of free space: what probably pins it, or NULL */
    uint32_t pin_place;
    ARRAY(struct share) shares;     /* largest first; none for a part of the ledger */
    ARRAY(struct host_share) hosts; /* for a fleet's finding; fastest first */
    portion_list portions;          /* likewise: what the hosts' scans have found */
};

/* One process's memory as a whole. */
struct balance {
    const struct process *process;
    struct timeline timeline;
    bool *threads; /* those selected; NULL for all */
    bool judged;
    bool stayed; /* to the end, give or take the order in which the processes shut down */
    double resident, heap, peak; /* bytes */
    struct split bytes, rates;   /* as in its ledger */
    bool grows_outside;          /* some part of its ledger is a finding */
    bool uncounted;      /* its collected heap has grown, and counts are too few to tell how */
    double minutes_left; /* the run's, if it has a part in a finding; otherwise 0 */
};

/* When the run's growth reaches its memory limit. All zero if it does not, or that is unknown. */
struct forecast {
    double rate;        /* bytes a minute that the kernel charges, at the end */
    double limit, peak; /* bytes; the peak recurs on top of the floor */
    double minutes_left;
    bool is_total; /* or else the rate is only what the findings add to the total */
};

enum outcome { OUTCOME_LEAK, OUTCOME_GROWING, OUTCOME_STEADY, OUTCOME_TOO_EARLY };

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
    struct split bytes, rates; /* the sum of the ledgers of the processes that stayed */
    bool unsettled;            /* the total rises, and the findings do not account for it */
    struct forecast forecast;
    ARRAY(struct host) hosts; /* empty, unless it is a fleet's sum */
    uint32_t suppressed;
    uint32_t selected_tracks;
};

/* The analysis refers to the profile, which must not change meanwhile. */
void analysis_run(struct analysis *analysis, const struct profile *profile,
                  const struct selection *selection);
void analysis_release(struct analysis *analysis);
#define AUTO_ANALYSIS __attribute__((cleanup(analysis_release)))

/* Works out the outcome from the findings, and from whether the analysis is conclusive. */
enum outcome analysis_outcome(const struct analysis *analysis);

/* Why a finding's blocks are alive. Its `bytes` are 0 if no scan has examined any. */
struct kept site_kept(const struct analysis *analysis, const struct site *site);

/* Bytes a minute of a finding that are certainly lost, if all its processes are alike. */
static inline double site_lost_rate(const struct site *site)
{
    const struct evidence *evidence = &site->evidence;
    return evidence->loss.rule && evidence->growth.rule
               ? site->trend.growth.rate * lesser(evidence->loss.rate / evidence->growth.rate, 1)
               : 0;
}

/* It is no finding, but stands in the way of "no leak". */
static inline bool site_in_doubt(const struct site *site)
{
    return site->reason->standing == STANDING_IN_DOUBT;
}

/* It grows only as older blocks elsewhere are freed, or may do. */
static inline bool site_replaces(const struct site *site)
{
    return site->reason->offset == OFFSET_OLDER_BLOCKS || site->reason->offset == OFFSET_FLAT_TOTAL;
}

static inline bool site_is_cleared(const struct analysis *analysis, const struct site *site)
{
    return site->trend.ceiling <= analysis->limit && !site_in_doubt(site);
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

/* A part of the ledger has a place of its own, which is in no path. Otherwise NULL for NO_PLACE. */
const struct place *site_place(const struct analysis *analysis, const struct site *site);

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
