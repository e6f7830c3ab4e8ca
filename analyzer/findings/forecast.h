/* The sum of the processes' ledgers, and when its growth reaches the memory limit. */
#pragma once

#include "findings/analysis.h"

/* What the kernel charges the whole run, at each of the profile's ticks. */
struct run_total {
    double *bytes;
    double explained; /* bytes a minute of the processes' own rises */
    double peak_room; /* the largest of their ledgers' */
};

void run_total_add(struct run_total *total, const struct profile *profile,
                   const struct balance *balance, const struct memory_ledger *ledger);

/* Needs the findings. Returns whether the total is level, but for the processes' own rises. */
bool run_total_forecast(const struct run_total *total, struct analysis *analysis);
