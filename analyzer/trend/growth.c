#include "trend/growth.h"

#include <math.h>

void growth_add(struct growth *sum, const struct growth *part)
{
    struct growth total = part->rate > sum->rate ? *part : *sum;
    total.rate = sum->rate + part->rate;
    total.low = sum->low + part->low;
    total.high = sum->high + part->high;
    total.blocks = sum->blocks + part->blocks;
    *sum = total;
}

/* 8 kB in 20 seconds, 45 kB in an hour, 400 kB in a month. */
double trend_least_bytes(double window_ms)
{
    return 8000 * cbrt(window_ms / 20e3);
}
