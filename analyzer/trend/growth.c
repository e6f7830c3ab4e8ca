#include "trend/growth.h"

#include <math.h>

struct growth growth_of(enum rule rule, double rate, double margin, double from_ms, double until_ms)
{
    return (struct growth){rule,
                           rate,
                           fmax(rate - margin, 0),
                           rate + margin,
                           rate,
                           .from_ms = from_ms,
                           .until_ms = until_ms};
}

void growth_add(struct growth *sum, const struct growth *part)
{
    struct growth total = part->rate > sum->rate ? *part : *sum;
    total.rate = sum->rate + part->rate;
    total.low = sum->low + part->low;
    total.high = sum->high + part->high;
    total.end_rate = sum->end_rate + part->end_rate;
    total.blocks = sum->blocks + part->blocks;
    *sum = total;
}

struct growth growth_scaled(struct growth growth, double factor)
{
    growth.rate *= factor;
    growth.low *= factor;
    growth.high *= factor;
    growth.end_rate *= factor;
    growth.blocks *= factor;
    return growth;
}

double growth_bytes(const struct growth *growth, const struct timeline *timeline)
{
    return growth->rate *
           (timeline_end(timeline) - fmax(growth->began_ms, timeline_start(timeline))) / MINUTE_MS;
}

/* 8 kB in 20 seconds, 45 kB in an hour, 400 kB in a month. */
double growth_least_bytes(double window_ms)
{
    return LEAST_BYTES_IN_20_S * cbrt(window_ms / 20e3);
}
