/* Keeps a recording on disk. At every moment the file at its path is a readable recording. */
#pragma once

#include "profile/profile.h"

/* How many earlier recordings of one name are kept, as NAME.1 (the newest) and so on.
 * One that a run is still writing is always kept. */
enum { RECORDING_ROTATIONS = 9 };

struct recorder;

/* Creates the file, private to its owner. What was at the path is moved aside first. */
struct recorder *recorder_open(const char *path, struct error *error);

/*
 * Adds the profile's latest tick. Pass `renumbered` after coarsening. Then, and after a failure,
 * the file is written anew beside the old one and renamed over it.
 */
bool recorder_save(struct recorder *recorder, struct profile *profile, bool renumbered,
                   struct error *error) MUST_CHECK;

/* After the last save: writes the file anew, at about half the size. If that fails, it stays. */
void recorder_compact(struct recorder *recorder, struct profile *profile);

/* Where the file is now: `given`, unless it has been moved since. The caller frees it. */
char *recorder_name(const struct recorder *recorder, const char *given);

/* A new descriptor that reads the file from its start, or -1. */
int recorder_reopen(const struct recorder *recorder);

void recorder_close(struct recorder *recorder);

/* Writes a whole recording in one go, unless a run is recording to that path. */
bool recording_write(struct profile *profile, const char *path, struct error *error) MUST_CHECK;

/* A whole recording in a file that has no name, ready to be read; or -1. */
int recording_in_memory(struct profile *profile);
