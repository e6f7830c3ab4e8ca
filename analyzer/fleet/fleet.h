/*
 * Sums the analyses of many hosts into one, which every view can show. Each host is judged on its
 * own and then let go, so memory grows with the distinct stacks and not with the hosts.
 */
#pragma once

#include "findings/analysis.h"

struct fleet;

struct fleet *fleet_new(void);
void fleet_free(struct fleet *fleet);
void fleet_free_at(struct fleet **fleet);
#define AUTO_FLEET __attribute__((cleanup(fleet_free_at)))

/* Refuses a run that it has already, and one whose rates are not per minute. */
bool fleet_add(struct fleet *fleet, const char *name, const struct analysis *analysis,
               struct error *error) MUST_CHECK;

/* Call once, after at least one host. The sum belongs to the fleet; its profile has one epoch. */
const struct analysis *fleet_finish(struct fleet *fleet);
