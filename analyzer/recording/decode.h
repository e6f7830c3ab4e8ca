/* From a recording's unpacked records to a profile. */
#pragma once

#include "profile/profile.h"

/* Far above what the supervisor writes, and low enough to refuse a compression bomb at once. */
#define RECORDING_MAX_UNPACKED_BYTES ((size_t)1 << 30)

struct record_fault {
    const char *cause;
    size_t offset; /* within the record that has it */
};

/* NULL, with the fault, if a record is invalid. `size` is within the limit above. */
struct profile *recording_decode(const uint8_t *records, size_t size, struct record_fault *fault);
