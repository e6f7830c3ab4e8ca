/* The rule for a collected heap, which is counted seldom, unevenly, and perhaps by sample. */
#pragma once

#include "trend/history.h"

/* A straight line that makes a finding, or a part of one; or any rise that has not ended. */
enum demand { COUNTS_SURE, COUNTS_PART, COUNTS_UNEVEN };

struct growth count_rule(const struct history *counts, enum demand demand);
