/*
 * Reads a segment's regions into a profile, in resident bytes. Pages are born when they are first
 * found resident, and those that go are taken to be the youngest.
 */
#pragma once

#include <sys/types.h>

#include "supervisor/collect.h"

struct residency;

struct residency *residency_new(struct profile *profile, struct collector *collector,
                                struct segment *segment, pid_t pid);
void residency_free(struct residency *residency);

/*
 * Sees which regions have gone, and fills in the gauge's meters for mappings and arenas. With
 * `measure` it also asks the kernel what is resident, which takes a few milliseconds a gigabyte.
 */
void residency_tick(struct residency *residency, struct gauge *gauge, bool measure);

/* What is resident of GHC's reservation, as last measured. */
double residency_haskell_bytes(const struct residency *residency);
