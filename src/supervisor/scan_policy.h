/* Which process is worth a scan, and how often. It makes no system call, so it can be simulated. */
#pragma once

#include "profile/profile.h"

/* The bytes that it has lately gained and kept. Above 0, it is worth a scan. */
double scan_policy_doubt(const struct profile *profile, const struct process *process);

/* The wait after a scan. `affordable_ms` is the time in which the CPU budget pays for one. */
uint64_t scan_policy_rest_ms(double age_ms, double affordable_ms);
