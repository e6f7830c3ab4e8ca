/* The verdict on one history. docs/verdicts.md gives the rules and their reasons. */
#pragma once

#include "trend/growth.h"
#include "trend/history.h"

enum verdict {
    VERDICT_LEAK,    /* old blocks pile up */
    VERDICT_GROWING, /* the floor rises, though the blocks are replaced */
    VERDICT_TOO_EARLY,
    VERDICT_LEVELLING,
    VERDICT_PLATEAU,
    VERDICT_TRANSIENT,
    VERDICT_COUNT,
};

struct trend {
    enum verdict verdict;
    /* For a leak or growth; for the other verdicts, a past leak if its rate is above 0. */
    struct growth growth;
    double ceiling;   /* bytes a minute that a leak throughout the window cannot have exceeded */
    double kept_rate; /* by which every quarter left survivors, unless the floor is capped */
    bool enlarged;    /* as in its trend_big_block */
    bool by_witness;  /* the growth is that of resident memory, which it fits */
};

/* The shortest windows in which a leak is believed, and its absence. */
#define TREND_LEAST_MS 4000.0
#define TREND_LEAST_CLEAN_MS 8000.0

/* The fewest dumps of another profiler that can be judged. */
enum { TREND_LEAST_DUMPS = 8 };

static inline bool verdict_is_finding(enum verdict verdict)
{
    return verdict <= VERDICT_GROWING;
}

/* Whether the window is long and fine enough for any rule. */
bool trend_can_judge(const struct timeline *timeline);

/*
 * Only looks for growth: the verdict is a finding or VERDICT_TOO_EARLY. A sum of stacks that were
 * picked for looking like leaks is `pooled`, and needs more samples.
 */
struct trend trend_find(const struct history *history, bool pooled);

/* One block that is most of what a history holds. Its spare room may be filling unseen. */
struct big_block {
    double bytes;  /* 0 if there is none */
    bool is_new;   /* since the warm-up */
    bool enlarged; /* it is new, and took the place of one about half its size */
};

struct big_block trend_big_block(const struct history *history);

/* Describes a history that is not a finding. */
struct trend trend_describe(const struct history *history);

/* Bytes a minute by which the floor moved, whether or not that is more than noise. */
double trend_drift(const struct history *history);

/* Bytes by which the floor moved from the third quarter to the fourth. */
double trend_late_rise(const struct history *history);
