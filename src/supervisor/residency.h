/*
 * Reads a segment's regions into a profile, in resident bytes. Pages are born when they are first
 * found resident, and those that go are taken to be the youngest.
 */
#pragma once

#include <sys/types.h>

#include "supervisor/collect.h"
#include "supervisor/pages.h"

struct residency;

struct residency *residency_new(struct profile *profile, struct collector *collector,
                                struct segment *segment);
void residency_free(struct residency *residency);

/* Sees which regions have come and gone. Call at each tick, before the pages are counted. */
void residency_follow(struct residency *residency);

/* Takes the regions' sizes from a count of the pages. `thread` is one that lives. */
void residency_measure(struct residency *residency, const struct page_count *count, pid_t thread);

/* Ends each tick. It fills in the gauge's meters for mappings and arenas. */
void residency_fill(struct residency *residency, struct gauge *gauge);

/* Whether it has a region whose size only a count of the pages can tell. */
bool residency_has_sites(const struct residency *residency);

/* Whether it has a region whose pages have never been counted. */
bool residency_awaits_count(const struct residency *residency);

/* What is resident of the regions that start in a range, as last measured. */
double residency_within(const struct residency *residency, uint64_t start, uint64_t end);
