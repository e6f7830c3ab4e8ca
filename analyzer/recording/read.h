/* Reads a recording or a snapshot, which is a recording too. */
#pragma once

#include <sys/stat.h>

#include "profile/profile.h"

#define RECORDING_MAX_FILE_BYTES ((size_t)1 << 30)

/*
 * Returns NULL and an error if not even one tick can be read. If only the end is cut off or
 * damaged, returns what comes before it, with *whole false and the cause in `error`. `name` is for
 * messages.
 */
struct profile *recording_parse(const void *data, size_t size, const char *name, bool *whole,
                                struct error *error);
struct profile *recording_read(int descriptor, const char *name, bool *whole, struct error *error);

bool recording_has_magic(const void *data, size_t size);
bool recording_is_at(const char *path);

/*
 * Adds a lapse if the run's end has not been marked and no supervisor is writing the file. `opened`
 * is the file's status from before it was read.
 */
void recording_check_end(struct profile *profile, int descriptor, const struct stat *opened);
