/*
 * A perf map, in which a runtime lists the code that it has generated. Each line is an address and
 * a size in hexadecimal, and a name. Of lines that overlap, the last holds. None is trusted.
 */
#pragma once

#include "profile/profile.h"

/* All zero is empty. */
struct perf_map {
    ARRAY(struct perf_entry) entries;
    uint64_t bytes_read;    /* up to the end of a line */
    enum language language; /* Java, whose names have no mark of their own; or else native */
};

/* Takes in the whole lines that the file has gained, up to 64 KiB. False if more remain. */
bool perf_map_read(struct perf_map *map, int file);
void perf_map_release(struct perf_map *map);

/* Some code, in the terms of a frame. Its texts are the profile's. */
struct perf_code {
    struct symbol symbol;
    uint8_t language;
    uint16_t roles;
};

/* Describes the code at each of the addresses, which are sorted. Where it finds none, all is zero.
 */
void perf_map_find(const struct perf_map *map, int file, struct profile *profile,
                   const uint64_t *addresses, struct perf_code *codes, size_t count);
