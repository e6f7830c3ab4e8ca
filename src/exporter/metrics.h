/* A run's state in Prometheus's text format. docs/fleets.md lists the metrics. */
#pragma once

#include "supervisor/alarms.h"

/* What the latest analysis found. All zero is before the first. */
struct metrics {
    ARRAY(struct confirmed_site) sites;
    ARRAY(struct outlook) outlooks; /* of the living processes, by pid */
    uint32_t unconfirmed;
    bool conclusive;
};

/* Call it after alarms_update. */
void metrics_update(struct metrics *metrics, const struct analysis *analysis,
                    const struct alarms *alarms);

/* `textfile` is a label for every series, or NULL. */
void metrics_write(FILE *out, const struct metrics *metrics, const struct profile *profile,
                   const char *textfile);
void metrics_release(struct metrics *metrics);

/* How the text begins. */
#define METRICS_START "# HELP heaptrend_"
