/* A measured rate of growth, and the least that matters. */
#pragma once

#define MINUTE_MS 60e3

/* Growth over a span of a timeline. Rates are per minute. */
struct growth {
    double rate, low, high; /* bytes; the last two bound a 95% interval for the span's mean */
    double blocks;
    double from_ms, until_ms; /* the span measured */
    double began_ms;
    double stopped_ms; /* 0 if it goes on */
};

/* Adds the rates. The times are those of the faster. */
void growth_add(struct growth *sum, const struct growth *part);

/* Growth below this many bytes in a window is not worth a finding, however certain. */
double trend_least_bytes(double window_ms);
