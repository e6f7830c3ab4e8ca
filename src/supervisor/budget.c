#include "supervisor/budget.h"

#include <math.h>

/* Of a process's own CPU time. It falls in step with the age, from YOUNG_MS on. */
#define YOUNG_CPU_SHARE 0.003
#define OLD_CPU_SHARE 0.001
#define YOUNG_MS 40e3

/* Of a core. A floor that fell faster would miss leaks under bursts in a run of five minutes. */
#define YOUNG_FLOOR 0.0025
#define OLD_FLOOR 0.0002

/* Enough counts for four in each window of the floor rule. */
#define COUNTS_PER_AGE 64

static double floor_at(uint64_t age_ms)
{
    return fmax(YOUNG_FLOOR / (1 + (double)age_ms / 120e3), OLD_FLOOR);
}

uint32_t budget_sampling_ppm(uint64_t age_ms, double cpu_share, unsigned sharers)
{
    double share = fmax(YOUNG_CPU_SHARE * fmin(YOUNG_MS / ((double)age_ms + 1), 1), OLD_CPU_SHARE);
    return (uint32_t)ceil(1e6 * fmax(share * fmin(cpu_share, 4096), floor_at(age_ms) / sharers));
}

double budget_spare_share(uint64_t age_ms)
{
    return 2 * floor_at(age_ms);
}

double budget_rest_ms(uint64_t age_ms, double cost_ms, double cpu_share, double spare_share)
{
    double affordable = cost_ms / fmax(spare_share, OLD_CPU_SHARE * cpu_share);
    /* Counts beyond those that the rules need are made only if they cost next to nothing. */
    return fmax(affordable, fmin((double)age_ms / COUNTS_PER_AGE, cost_ms / OLD_FLOOR));
}
