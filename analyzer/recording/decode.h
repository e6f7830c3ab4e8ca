/* From a recording's unpacked records to a profile. */
#pragma once

#include "profile/limits.h"

/* Far above what the supervisor writes, and low enough to refuse a compression bomb at once. */
#define RECORDING_MAX_UNPACKED_BYTES ((size_t)1 << 30)
#define RECORDING_TOO_MANY_BYTES "the limit is 1 GiB when it is unpacked"
#define RECORDING_MAX_FRAME_BYTES ((size_t)256 << 20)

/*
 * Adds up what the records hold, without building any of it, and takes the whole ones off `*size`.
 * Returns NULL, or the limit that the sums exceed. Readers and writers both go by this.
 */
const char *recording_count(struct amounts *amounts, const uint8_t *records, size_t *size);

struct record_fault {
    const char *cause;
    size_t offset; /* within the record that has it */
};

/* NULL, with the fault, if a record is invalid. The records must be within the limits. */
struct profile *recording_decode(const uint8_t *records, size_t size, struct record_fault *fault);
