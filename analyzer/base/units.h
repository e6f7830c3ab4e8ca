/* Sizes, durations and rates, as people type and read them. Sizes are decimal: 1 kB is 1,000 B. */
#pragma once

#include "base/base.h"

/* 90s, 1h30m, 2.5 min, 1:30:00. A bare number is seconds. */
bool parse_duration_ms(const char *text, double *ms, struct error *error) MUST_CHECK;

/* 5MB/min, 100 KiB/s, 1GB per day, 1MB/10min, 0. The result is bytes a minute. */
bool parse_rate(const char *text, double *rate, struct error *error) MUST_CHECK;

/* Returned by value, so that several can be the arguments of one call. */
struct phrase {
    char text[48];
};

struct phrase say_bytes(double bytes);
struct phrase say_rate(double bytes_per_minute);
/* Both ends in the unit that say_bytes gives `middle`: 238-262. */
struct phrase say_range(double low, double middle, double high);
struct phrase say_count(double count);
struct phrase say_duration(double ms);
