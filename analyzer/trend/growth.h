/* A measured rate of growth, and the least that matters. */
#pragma once

#include "trend/timeline.h"

/* The rule that established some growth. */
enum rule {
    RULE_NONE,
    RULE_AGES,   /* old blocks pile up */
    RULE_LOST,   /* scans find that blocks go on being lost */
    RULE_FLOOR,  /* the least that is held rises steadily */
    RULE_COUNTS, /* a collected heap's counts lie on a rising line */
};

/* Growth over a span of a timeline. Rates are per minute. All zero is none. */
struct growth {
    enum rule rule;
    double rate, low, high; /* bytes; the last two bound a 95% interval for the span's mean */
    double end_rate;        /* bytes, at the window's end */
    double blocks;
    double from_ms, until_ms; /* the span measured */
    double began_ms;
    double changed_ms; /* since when it has gone at `end_rate`; 0 if that is no change */
    double stopped_ms; /* 0 if it goes on */
};

/* Growth that goes on evenly, with the half-width of its interval. */
struct growth growth_of(enum rule rule, double rate, double margin, double from_ms,
                        double until_ms);

/* Adds the rates. The rule and the times are those of the faster. */
void growth_add(struct growth *sum, const struct growth *part);

struct growth growth_scaled(struct growth growth, double factor);

/* The bytes that the growth adds up to within the window. */
double growth_bytes(const struct growth *growth, const struct timeline *timeline);

/* Growth below this many bytes in a window is not worth a finding, however certain. */
double growth_least_bytes(double window_ms);
