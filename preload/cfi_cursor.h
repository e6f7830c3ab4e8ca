/* Reads bytes and DWARF's numbers from unwind tables, which may be damaged. */
#pragma once

#include "base.h"

/* Once it has failed, every read gives 0. */
struct cursor {
    uintptr_t at, end;
    uintptr_t page; /* the last that was found readable */
    bool failed;
};

static inline void seek(struct cursor *cursor, uintptr_t at)
{
    cursor->at = at;
    cursor->end = UINTPTR_MAX;
}

static inline uint8_t byte(struct cursor *cursor)
{
    uintptr_t page = cursor->at & -PAGE_BYTES;
    if (cursor->failed || cursor->at >= cursor->end || !page ||
        (page != cursor->page && !is_readable(page))) {
        cursor->failed = true;
        return 0;
    }
    cursor->page = page;
    return *(const uint8_t *)cursor->at++;
}

static inline uint64_t extend_sign(uint64_t value, unsigned bits)
{
    return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

static inline uint64_t fixed(struct cursor *cursor, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)byte(cursor) << 8 * i;
    return value;
}

static inline uint64_t leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned bits = 0; bits < 64; bits += 7) {
        uint8_t part = byte(cursor);
        value |= (uint64_t)(part & 0x7f) << bits;
        if (!(part & 0x80))
            return is_signed ? extend_sign(value, bits + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

/* Returns the end of a block that starts with its length. */
static inline uintptr_t block_end(struct cursor *cursor)
{
    uint64_t length = leb(cursor, false);
    cursor->failed |= length > cursor->end - cursor->at;
    return cursor->at + length;
}
