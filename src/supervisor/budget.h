/* What watching a run may cost. A longer run needs less density for the same power. */
#pragma once

#include <stdint.h>

/*
 * The millionths of a core that a process may spend on sampling. `cpu_share` is its own use of a
 * core, and `sharers` the processes among which the floor for an idle run is divided.
 */
uint32_t budget_sampling_ppm(uint64_t age_ms, double cpu_share, unsigned sharers);

/* The share of a core that a whole run may spend on asking the kernel about its pages. */
double budget_spare_share(uint64_t age_ms);

/* How long to wait after a count of one process's pages that took `cost_ms`. */
double budget_rest_ms(uint64_t age_ms, double cost_ms, double cpu_share, double spare_share);
