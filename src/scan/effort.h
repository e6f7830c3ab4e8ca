/*
 * What every stage of a scan draws on: its allowance of memory, its reads of the target, and the
 * first reason for giving up. Nothing that is read can be trusted, so every loop over it either has
 * a bound of its own or uses something up, and ends at a failure.
 */
#pragma once

#include "scan/subject.h"

/* An array in a mapping of its own: growing copies nothing, and releasing leaves nothing behind. */
struct store {
    void *items;
    size_t used, charged, room; /* bytes */
};

#define STORED(store, type) ((store).used / sizeof(type))

struct effort {
    const struct subject *subject; /* NULL once the reading is over */
    uint64_t bytes, peak_bytes, most_bytes;
    const char *failure; /* static; the first one stays */
    struct store cache;
};

/* Is false. */
bool effort_fail(struct effort *effort, const char *reason);

/* Counts memory that comes from malloc. */
MUST_CHECK bool effort_charge(struct effort *effort, uint64_t bytes);

bool store_charge(struct effort *effort, struct store *store, size_t bytes);

/* Room at the end, or NULL. It is zeroed unless `used` was lowered. The items may move. */
static inline void *store_add(struct effort *effort, struct store *store, size_t bytes)
{
    if (store->used + bytes > store->charged && !store_charge(effort, store, store->used + bytes))
        return NULL;
    store->used += bytes;
    return (char *)store->items + store->used - bytes;
}

#define STORE_PUSH(effort, store, type, ...)                                                       \
    do {                                                                                           \
        type *added = store_add(effort, &(store), sizeof(type));                                   \
        if (added)                                                                                 \
            *added = (__VA_ARGS__);                                                                \
    } while (0)

#define STORE_POP(store, type) (*(type *)((char *)(store).items + ((store).used -= sizeof(type))))

#define FOR_EACH_STORED(type, item, store)                                                         \
    for (type *item = (store).items; item && item < (type *)(store).items + STORED(store, type);   \
         item++)

void store_release(struct effort *effort, struct store *store);

/* For a store of stretches. To be searched they must be in order, and not overlap. */
void stretch_sort(struct store *stretches);
const struct stretch *stretch_find(const struct store *stretches, uint64_t address);

/* An aligned word of private memory, through a cache. 0 if there is none. */
uint64_t effort_word(struct effort *effort, uint64_t address);

/* `bytes` is 1, 2 or 4, and divides the address. */
uint32_t effort_field(struct effort *effort, uint64_t address, unsigned bytes);

/* Empties the cache. */
void effort_forget(struct effort *effort);

typedef void words_visitor(void *context, uint64_t address, const uint64_t *words, size_t count);

/*
 * Shows the visitor all the words of a stretch that the process may have written, in order. It
 * fails the scan if a frozen page cannot be read, since any pointer could be on it.
 */
void effort_sweep(struct effort *effort, struct stretch stretch, words_visitor *visit,
                  void *context);
