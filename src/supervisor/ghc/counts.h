/* Enters the counts of a Haskell heap into the profile: a track for each sort and retainer. */
#pragma once

#include "supervisor/ghc/links.h"
#include "supervisor/ghc/names.h"

typedef ARRAY(struct segment_band) band_list;

struct counts;

/* The names must outlive it. */
struct counts *counts_new(const struct names *names);
void counts_free(struct counts *counts);

/* Either is for the latest tick. `spare_bytes` is what the runtime holds free. */
void counts_enter_trace(struct counts *counts, const struct links *links, double spare_bytes);

/*
 * The tracker's counts know no retainers. Each keeps what the last trace gave it, as far as there
 * is that much of each sort, and what has come since is no retainer's.
 */
void counts_enter_bands(struct counts *counts, const band_list *bands, double spare_bytes);
