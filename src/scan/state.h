/*
 * What all stages of one scan share: its allowance of memory, its cache of the target's memory, and
 * the first reason for giving up. Nothing that is read can be trusted, so every loop over it has a
 * bound of its own or draws on the allowance, and ends once the scan has failed.
 */
#pragma once

#include "scan/scanned.h"

/* An array in a mapping of its own: growing copies nothing, and releasing leaves nothing behind. */
struct store {
    void *items;
    size_t used, charged, room; /* bytes */
};

#define STORED(store, type) ((store).used / sizeof(type))

struct scan_state {
    const struct scanned_process *scanned; /* NULL once the reading is over */
    uint64_t bytes, peak_bytes, most_bytes;
    const char *failure; /* static; the first one stays */
    struct store cache;
};

/* Keeps the reason if it is the first. Always returns false. */
bool scan_fail(struct scan_state *scan, const char *reason);

/* Counts memory from malloc against the allowance. False if that is used up. */
MUST_CHECK bool scan_charge(struct scan_state *scan, uint64_t bytes);

/* Makes room for `bytes` in all, and counts it against the allowance. */
bool store_charge(struct scan_state *scan, struct store *store, size_t bytes);

/* Room at the end, or NULL. It is zeroed unless `used` was lowered. The items may move. */
static inline void *store_add(struct scan_state *scan, struct store *store, size_t bytes)
{
    if (store->used + bytes > store->charged && !store_charge(scan, store, store->used + bytes))
        return NULL;
    store->used += bytes;
    return (char *)store->items + store->used - bytes;
}

#define STORE_PUSH(scan, store, type, ...)                                                         \
    do {                                                                                           \
        type *added = store_add(scan, &(store), sizeof(type));                                     \
        if (added)                                                                                 \
            *added = (__VA_ARGS__);                                                                \
    } while (0)

#define STORE_POP(store, type) (*(type *)((char *)(store).items + ((store).used -= sizeof(type))))

#define FOR_EACH_STORED(type, item, store)                                                         \
    for (type *item = (store).items; item && item < (type *)(store).items + STORED(store, type);   \
         item++)

void store_release(struct scan_state *scan, struct store *store);

/* For a store of stretches. To be searched they must be in order, and not overlap. */
void stretch_sort(struct store *stretches);
const struct stretch *stretch_find(const struct store *stretches, uint64_t address);

/* An aligned word of private memory, through a cache. 0 if there is none. */
uint64_t scan_word(struct scan_state *scan, uint64_t address);

/* Part of such a word. `bytes` is 1, 2 or 4, and divides the address. */
uint32_t scan_field(struct scan_state *scan, uint64_t address, unsigned bytes);

/* For a running process, whose memory may have changed since it was read. */
void scan_empty_cache(struct scan_state *scan);

typedef void words_visitor(void *context, uint64_t address, const uint64_t *words, size_t count);

/*
 * Shows the visitor all the words of a stretch that the process may have written, in order. It
 * fails the scan if a frozen page cannot be read, since any pointer could be on it.
 */
void scan_sweep(struct scan_state *scan, struct stretch stretch, words_visitor *visit,
                void *context);
