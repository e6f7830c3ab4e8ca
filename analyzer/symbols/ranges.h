/* A sorted table of address ranges, each with a value of the caller's. */
#pragma once

#include "base/base.h"

struct range {
    uint64_t start, end;
    uint64_t value;
    /* Of ranges that start together, the one with the highest rank is found. */
    uint32_t rank;
};

typedef ARRAY(struct range) ranges;

void ranges_sort(ranges *table);

/* The range that holds the address and starts last, or NULL. */
const struct range *ranges_find(const ranges *table, uint64_t address);

/* The first range that starts above the address, or NULL. */
const struct range *ranges_next(const ranges *table, uint64_t address);
