/*
 * Finds the items of somebody's array by their hashes. Tables with an item for each stack use this
 * and not uthash, which adds 56 bytes to each item and visits them all whenever it grows.
 */
#pragma once

#include "base/base.h"

/* All zero is empty. Items are numbered from 0 as they are entered. */
struct index {
    struct index_slot {
        uint32_t hash;
        uint32_t item; /* one more than its number; 0 if the slot is vacant */
    } * slots;
    uint32_t count, room; /* `room` is a power of two */
};

uint32_t index_hash(const void *key, size_t size, uint64_t seed);

void index_grow(struct index *index);
void index_free(struct index *index);

PREFETCHER index_prefetch(const struct index *index, uint32_t hash)
{
    if (index->room)
        __builtin_prefetch(&index->slots[hash & (index->room - 1)]);
}

/*
 * The number of the item that matches the key. If none does, that is the count before the call,
 * and the caller must add the item. A NULL `matches` is for an item that is known to be new.
 */
static inline uint32_t index_enter(struct index *index, uint32_t hash,
                                   bool (*matches)(const void *key, uint32_t number),
                                   const void *key)
{
    if (index->count >= index->room / 2)
        index_grow(index);
    for (uint32_t at = hash;; at++) {
        struct index_slot *slot = &index->slots[at & (index->room - 1)];
        if (!slot->item)
            *slot = (struct index_slot){hash, ++index->count};
        else if (slot->hash != hash || !matches || !matches(key, slot->item - 1))
            continue;
        return slot->item - 1;
    }
}
