/* The constants of the recording format. docs/format.md is its description. */
#pragma once

#include <stdint.h>

#define FORMAT_MAGIC "\x57\x2a\x4d\x18\x10\0\0\0heaptrend\0\0\0"

enum {
    FORMAT_VERSION = 1,
    FORMAT_MAGIC_BYTES = sizeof FORMAT_MAGIC - 1,
    FORMAT_HEADER_BYTES = FORMAT_MAGIC_BYTES + 4,
    /* Fractions are stored in these parts of one. */
    FORMAT_FRACTION = 16,
    FORMAT_UNIT_FRACTION = 1 << 16,
    FORMAT_MAX_TEXT_BYTES = 1 << 16,
};

enum record_type {
    RECORD_RUN = 1,
    RECORD_TICK,
    RECORD_MODULE,
    RECORD_FRAME,
    RECORD_NAMES,
    RECORD_PROCESS,
    RECORD_STATUS,
    RECORD_THREAD,
    RECORD_TRACK,
    RECORD_HISTORY,
    RECORD_MARK,
    RECORD_END,
    RECORD_LAPSE,
    RECORD_PATH,
    RECORD_SCAN,
    RECORD_PORTIONS,
    RECORD_COUNT,
};
