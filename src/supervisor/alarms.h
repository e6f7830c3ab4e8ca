/*
 * Decides what to say of findings while the run goes on. Looking again and again would raise false
 * alarms, so a finding is provisional, and unspoken, until it has held for half as long again.
 * It speaks again if the finding becomes a leak.
 */
#pragma once

#include "findings/analysis.h"

struct alarm {
    char *key, *label;
    uint64_t stack; /* a hash of its heaviest stack, which stays when the grouping changes */
    double confirm_ms, seen_ms, patience_ms;
    bool confirmed, proven; /* it has been spoken of; as a leak */
    /* When it was last known to grow, what that stack then held, and its bytes a minute. */
    double grew_ms, held, rate;
};

struct alarms {
    ARRAY(struct alarm) all;
    void (*confirmed)(void *context, const struct analysis *analysis, const struct site *site);
    void (*withdrawn)(void *context, const char *label);
    void *context;
};

void alarms_update(struct alarms *alarms, const struct analysis *analysis);
void alarms_release(struct alarms *alarms);

/* The confirmed alarm that is about one of the findings, or NULL. */
const struct alarm *alarms_confirmed(const struct alarms *alarms, const struct analysis *analysis,
                                     const struct site *site);

/* The time between analyses, for a run of this age. */
uint64_t alarms_period_ms(uint64_t age_ms);
