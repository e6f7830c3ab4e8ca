/*
 * Lets a program tell heaptrend what it cannot see for itself. For C and C++, with GCC or Clang.
 *
 * There is nothing to link. Without heaptrend, a call costs a load and a branch.
 */
#ifndef HEAPTREND_H
#define HEAPTREND_H

#include <dlfcn.h>
#include <stddef.h>

/* What the tracker exports as heaptrend_api_v1. */
struct heaptrend_api {
    void (*pool_alloc)(const void *block, size_t size);
    void (*pool_free)(const void *block);
    void (*set_paused)(int paused);
    void (*mark)(const char *text);
};

static __inline__ const struct heaptrend_api *heaptrend_find(void)
{
    static const struct heaptrend_api absent = {0, 0, 0, 0}, *known;
    const struct heaptrend_api *api = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!api) {
        /* A null handle is RTLD_DEFAULT. A weak symbol would not work in a non-PIE program. */
        api = (const struct heaptrend_api *)dlsym(NULL, "heaptrend_api_v1");
        if (!api) {
            (void)dlerror();
            api = &absent;
        }
        __atomic_store_n(&known, api, __ATOMIC_RELAXED);
    }
    return api;
}

/* Call when a pool hands out a block. */
static __inline__ void heaptrend_pool_alloc(const void *block, size_t size)
{
    const struct heaptrend_api *api = heaptrend_find();
    if (api->pool_alloc)
        api->pool_alloc(block, size);
}

/* Call for each block that goes back to its pool, before it can be handed out again. */
static __inline__ void heaptrend_pool_free(const void *block)
{
    const struct heaptrend_api *api = heaptrend_find();
    if (api->pool_free)
        api->pool_free(block);
}

/* Until heaptrend_resume, this process's new blocks belong to no site. Frees are still seen. */
static __inline__ void heaptrend_pause(void)
{
    const struct heaptrend_api *api = heaptrend_find();
    if (api->set_paused)
        api->set_paused(1);
}

static __inline__ void heaptrend_resume(void)
{
    const struct heaptrend_api *api = heaptrend_find();
    if (api->set_paused)
        api->set_paused(0);
}

/* Names this moment, for use as a time in reports. The first 55 bytes of the text are kept. */
static __inline__ void heaptrend_mark(const char *text)
{
    const struct heaptrend_api *api = heaptrend_find();
    if (api->mark)
        api->mark(text);
}

#endif
