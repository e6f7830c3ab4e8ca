/*
 * Ages are a survival curve: the blocks that were freed give the lives, and those still alive are
 * censored. Beyond the longest life the curve is flat, and a leak is the share that lies there.
 * Peaks do not matter, since younger blocks are not counted.
 */
#pragma once

#include "trend/floors.h"

/* Running totals of the kept blocks by time of birth. */
struct survivors {
    struct mass *before; /* by tick; the caller frees it, as AUTO_FREE does */
    const struct history *history;
    double trimmed_bytes; /* taken off samples so heavy that they would drown the rest */
};

struct survivors survivors_of(const struct history *history);
struct mass survivors_between(const struct survivors *survivors, double from_ms, double until_ms);

struct growth age_rule(const struct survivors *survivors, struct window window);

/* A steady leak that has come to an end. */
struct growth age_rule_past(const struct survivors *survivors);
