#include "base/buckets.h"

struct buckets buckets_of(const uint32_t *keys, uint32_t count, uint32_t key_count)
{
    uint32_t *starts = xcalloc((size_t)key_count + 1, sizeof *starts);
    for (uint32_t i = 0; i < count; i++)
        if (keys[i] < key_count)
            starts[keys[i]]++;
    for (uint32_t key = 1; key <= key_count; key++)
        starts[key] += starts[key - 1];
    uint32_t *order = xmalloc(starts[key_count] * sizeof *order);
    for (uint32_t i = count; i--;)
        if (keys[i] < key_count)
            order[--starts[keys[i]]] = i;
    return (struct buckets){order, starts, starts[key_count]};
}

void buckets_release(struct buckets *buckets)
{
    free(buckets->order);
    free(buckets->starts);
}
