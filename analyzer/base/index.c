#include "base/index.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t index_hash(const void *key, size_t size, uint64_t seed)
{
    /* XXH3's own seeding is slow for long keys. */
    return (uint32_t)((XXH3_64bits(key, size) + seed) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

void index_grow(struct index *index)
{
    if (index->room > INT32_MAX / 2)
        out_of_memory();
    /* By four while it is small, since moving the slots costs more than spare ones do. */
    uint32_t room = index->room < 1 << 18 ? 4 * index->room ?: 16 : 2 * index->room;
    struct index_slot *slots = xcalloc(room, sizeof *slots);
    for (uint32_t old = 0; old < index->room; old++) {
        if (!index->slots[old].item)
            continue;
        uint32_t at = index->slots[old].hash;
        while (slots[at & (room - 1)].item)
            at++;
        slots[at & (room - 1)] = index->slots[old];
    }
    free(index->slots);
    index->slots = slots;
    index->room = room;
}

void index_free(struct index *index)
{
    free(index->slots);
    *index = (struct index){0};
}
