/* How places, figures and verdicts are written, in every view. */
#pragma once

#include "base/units.h"
#include "findings/compare.h"
#include "views/text.h"

/* Safe text. Unless `full`, template arguments are cut down to <...>. The caller frees it. */
char *name_function(const struct place *place, bool full);

/* The same with "file:line", as far as those are known. NULL stands for NO_PLACE. */
char *name_place(const struct place *place, bool full);

/* By the profile's timebase: "250 kB/min" and "20 min", or "3 kB/dump" and "12 dumps". */
struct phrase name_rate(const struct profile *profile, double bytes_per_minute);
struct phrase name_range(const struct profile *profile, const struct growth *growth);
struct phrase name_time(const struct profile *profile, double ms);

/* The plural of the timebase's unit, which must not be the wall clock. */
struct phrase name_units(const struct profile *profile);

/* What turns bytes a minute into the number that name_rate shows. */
double name_rate_factor(const struct profile *profile);

/* The site's series, as SERIES_POINTS bars. */
struct phrase name_sparkline(const struct site *site);

/* "Mark at 5 min: deploy", as safe text. The caller frees it. */
char *name_mark(const struct profile *profile, const struct mark *mark);

/* "SIGKILL". */
struct phrase name_signal(int number);

const char *name_kind(enum kind kind);
const char *name_verdict(enum verdict verdict);
const char *name_outcome(enum outcome outcome);
const char *name_change(enum change change);

/* Its change, but "unknown" for a finding that has gone from a run without a verdict. */
const char *name_pairing(const struct pairing *pairing, const struct analysis *after);

struct blindness {
    const char *key, *cause, *cure;
    const char *effect; /* NULL if the whole heap is out of sight */
};

const struct blindness *name_blindness(enum blind blind);
