/*
 * Items in the order of a small key. A loop over them can fetch the next few ahead, which one
 * over many short lists cannot.
 */
#pragma once

#include "base/base.h"

struct buckets {
    uint32_t *order;  /* the items' numbers; those of one key stay in order */
    uint32_t *starts; /* in `order`, for each key and one more */
    uint32_t count;   /* of `order` */
};

/* Leaves out the items whose key is not below `key_count`. */
struct buckets buckets_of(const uint32_t *keys, uint32_t count, uint32_t key_count);
void buckets_release(struct buckets *buckets);
#define AUTO_BUCKETS __attribute__((cleanup(buckets_release)))

/* The item that is some steps beyond a position in the order, or the last one. */
static inline uint32_t buckets_ahead(const struct buckets *buckets, uint32_t at, uint32_t steps)
{
    return buckets->order[buckets->count - at > steps ? at + steps : buckets->count - 1];
}
