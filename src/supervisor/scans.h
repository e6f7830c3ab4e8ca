/* When a run's processes are scanned, one at a time, and how the results get into its profile. */
#pragma once

#include "findings/analysis.h"
#include "supervisor/family.h"

struct scans;

struct scans *scans_new(struct family *family, bool are_off);

/* Ends a scan that is under way, and does not wait for it. */
void scans_free(struct scans *scans);

/* While one is under way, the profile must not be coarsened. */
bool scans_are_busy(const struct scans *scans);

/* Takes the connection of somebody who wants a process scanned now. */
void scans_ask(struct scans *scans, pid_t pid, int connection);

/* A process with a finding is worth a scan, however few its samples. */
void scans_heed(struct scans *scans, const struct analysis *analysis);

/* -1, or a descriptor that is readable when somebody is waiting for the next tick. */
int scans_awaited(const struct scans *scans);

/*
 * Call at each tick, after the family's. If that adds a scan to the profile, it returns the
 * connection of whoever asked for it. Otherwise -1.
 */
int scans_collect(struct scans *scans);

/* Call at the end of each tick. */
void scans_start_when_due(struct scans *scans);
