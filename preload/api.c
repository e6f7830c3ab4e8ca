/* The tracker's end of heaptrend/heaptrend.h. */
#include <string.h>

#include "heaptrend/heaptrend.h"
#include "outflow.h"
#include "tracker.h"

/* A pool's first block often has the address of the malloc block that holds the pool. */
static const void *pool_key(const void *block)
{
    return (const void *)((uintptr_t)block | UINT64_C(1) << 61);
}

static void pool_alloc(const void *block, size_t size)
{
    if (!block)
        return;
    struct request request = REQUEST(size, SAMPLER_UNCHARGED);
    struct live_block sampled = {pool_key(block), size ?: 1, tracker_sample(&request), 0, 0};
    if (sampled.chance > 0)
        tracker_record(&request, SEGMENT_POOL, sampled, 0);
}

static void pool_free(const void *block)
{
    uint32_t ticket = live_may_hold(&tracker_live, block) ? tracker_find(pool_key(block)) : 0;
    if (ticket)
        tracker_retire(ticket);
}

static void set_paused(int paused)
{
    struct segment *segment = tracker_segment();
    if (!segment)
        return;
    store_relaxed(&segment->paused, paused ? SEGMENT_PAUSED : SEGMENT_COLLECTING);
    outflow_follow_pause(segment);
}

static void mark(const char *text)
{
    struct segment *segment = tracker_segment();
    if (!segment || !text)
        return;
    struct segment_mark *slot =
        &segment->marks[add_relaxed(&segment->marks_made, 1) % SEGMENT_MARKS];
    store_relaxed(&slot->time_ns, 0);
    atomic_thread_fence(memory_order_release);
    strncpy(slot->text, text, sizeof slot->text - 1);
    store_release(&slot->time_ns, clock_now_ns());
}

EXPORT const struct heaptrend_api heaptrend_api_v1 = {pool_alloc, pool_free, set_paused, mark};
