/*
 * An allocation passes three tests, each rarer and dearer than the last. While a thread allocates
 * flat out, it skips most small objects by a count. For the others it reads which instruction is
 * running, and charges that one's countdown. One that runs out goes to the sampler.
 */
#include "hooks.h"

#include <string.h>

#include "../outflow.h"
#include "../tracker.h"
#include "reuse.h"
#include "runtime.h"

enum {
    /* PYMEM_DOMAIN_MEM and PYMEM_DOMAIN_OBJ. The raw domain is malloc's. */
    FIRST_DOMAIN = 1,
    DOMAINS = 2,
    /* A thread skips up to this many, less one, between two that it examines. A power of two. */
    MOST_SKIPS = 128,
    /* It skips as many as it takes to examine one in this time. That costs about 1% of it. */
    EXAMINED_EVERY_NS = 5000,
    PACE_NS = 1000000,
};

static struct {
    /* Up to this size the allocator never calls malloc. 0 unless it is plain pymalloc. */
    size_t small_bytes;
    /* The hooks call `next`, which is `real` unless the frees of old blocks are being counted. */
    struct python_allocator next[DOMAINS], real[DOMAINS];
    struct python_arena_allocator real_arenas;
    _Atomic enum frames_check frames;
    _Atomic bool are_used, are_whole;
    bool were_put_in, counts_outflow, is_mimalloc;
} hooks;

static uint64_t usable_size(size_t size)
{
    return ((size ?: 1) + PYTHON_GRAIN - 1) & -(uint64_t)PYTHON_GRAIN;
}

/* 0 for one that is no pool's. malloc's own count has those. */
static uint64_t size_of_old(const void *block)
{
    uint32_t pool_bytes = python_pool_bytes(&python.layout);
    uintptr_t pool = (uintptr_t)block & -(uintptr_t)pool_bytes;
    bool is_there = (uintptr_t)block - pool < PAGE_BYTES || is_readable(pool);
    return is_there ? python_block_bytes((const struct python_pool *)pool, pool_bytes) : 0;
}

static inline void count_death(const void *block)
{
    if (unlikely(outflow_is_old(block)))
        outflow_count(size_of_old(block));
}

static void follow_outflow(const struct segment *segment);

/* Sets how many the thread skips, by how fast it has been examining. */
static void pace(struct skipping *own)
{
    uint32_t now_ns = (uint32_t)clock_now_ns(), elapsed_ns = now_ns - own->paced_ns;
    if (elapsed_ns < PACE_NS)
        return;
    uint64_t allocated = (uint64_t)own->examined * (own->most + 2) / 2;
    own->next_most = 0;
    while (own->next_most < MOST_SKIPS - 1 &&
           2 * allocated * EXAMINED_EVERY_NS > (uint64_t)elapsed_ns * (own->next_most + 2))
        own->next_most = 2 * own->next_most + 1;
    own->paced_ns = now_ns;
    own->examined = 0;
}

ALWAYS_INLINE bool skips(size_t size)
{
    return likely(size - 1 < hooks.small_bytes) && likely(--tracker_thread.skipping.left >= 0);
}

/* The count is drawn evenly, so that no loop of the program's keeps step with it. */
static inline void skip_some(struct skipping *own)
{
    own->examined++;
    own->random = own->random * 1664525 + 1013904223;
    own->most = own->next_most;
    own->left = (int8_t)(own->random >> 24 & own->most);
}

/* Returns whether the request has run out its countdown. */
ALWAYS_INLINE bool examine(struct request *request)
{
    struct skipping *own = &tracker_thread.skipping;
    if (own->left < 0) {
        request->most_skipped = own->most;
        skip_some(own);
    }
    if (likely(load_relaxed(&hooks.frames) == FRAMES_AS_EXPECTED))
        request->place = python_place(python.running_thread());
    return !sampler_pass_request(tracker_thread.lane, request);
}

/* The depth of the C stack says little here, and would only split a line's stratum. */
#define OBJECT_REQUEST(bytes) ((struct request){__builtin_return_address(0), NULL, bytes})

/* Returns the chance with which it is sampled, or 0. */
static double decide(const struct request *request)
{
    double chance = tracker_decide(request);
    const struct segment *segment = tracker_segment();
    follow_outflow(segment);
    if (!segment)
        return 0;
    pace(&tracker_thread.skipping);
    if (unlikely(load_relaxed(&hooks.frames) == FRAMES_NONE_YET)) {
        store_relaxed(&hooks.are_used, true);
        store_relaxed(&hooks.frames, python_check_frames(python.running_thread()));
        if (load_relaxed(&hooks.frames) == FRAMES_UNKNOWN)
            python_give_up();
    }
    return load_relaxed(&hooks.are_whole) ? chance : 0;
}

static void record(const struct request *request, void *block, double chance, uint32_t replaced)
{
    if (!block || chance <= 0) {
        if (replaced)
            tracker_retire(replaced);
        return;
    }
    python_mark_if_reused();
    struct live_block sampled = {python_key(block), usable_size(request->size), chance};
    tracker_record(request, SEGMENT_PYTHON, sampled, replaced);
    python_watch_for_reuse(block, request->size);
}

/* To the end of the scope, the thread's calls to malloc are for an object, and are not sampled. */
#define FOR_AN_OBJECT                                                                              \
    __attribute__((cleanup(tracker_resume_lane), unused)) struct segment_lane *own_lane =          \
        tracker_suspend_lane()

static inline void *call_next(int domain, void *context, size_t count, size_t each, bool zeroed)
{
    FOR_AN_OBJECT;
    return zeroed ? hooks.next[domain].calloc(context, count, each)
                  : hooks.next[domain].malloc(context, each);
}

/* The interpreter has refused any count and size whose product overflows. */
static __attribute__((noinline)) void *allocate(void *context, size_t count, size_t each,
                                                int domain, bool zeroed)
{
    struct request request = OBJECT_REQUEST(count * each);
    if (likely(!examine(&request)))
        return call_next(domain, context, count, each, zeroed);
    /* With a copy here, the common path keeps the request in registers. */
    struct request due = request;
    double chance = decide(&due);
    void *block = call_next(domain, context, count, each, zeroed);
    record(&due, block, chance, 0);
    return block;
}

static __attribute__((noinline)) void *resize(void *context, void *old, size_t size, int domain)
{
    uint32_t ticket =
        old && live_may_hold_object(&tracker_live, old) ? tracker_find(python_key(old)) : 0;
    struct request request = OBJECT_REQUEST(size);
    bool followed = live_follows(ticket, size);
    double chance = !skips(size) && examine(&request) ? decide(&request) : 0;
    void *block;
    {
        FOR_AN_OBJECT;
        block = hooks.next[domain].realloc(context, old, size);
    }
    bool unchanged = followed && block == old && live_is_about(&tracker_live, ticket, size);
    if (block && !unchanged && (ticket || chance > 0))
        record(&request, block, followed ? 1 : chance, ticket);
    return block;
}

static __attribute__((noinline)) void release(void *context, void *block, int domain)
{
    uint32_t ticket = block ? tracker_find(python_key(block)) : 0;
    if (ticket)
        tracker_retire(ticket);
    hooks.next[domain].free(context, block);
}

/* A hook passes on the context of the allocator beneath, so each domain needs its own. */
#define DEFINE_HOOKS(domain)                                                                       \
    static void *hook_malloc_##domain(void *context, size_t size)                                  \
    {                                                                                              \
        return skips(size) ? hooks.next[domain].malloc(context, size)                              \
                           : allocate(context, 1, size, domain, false);                            \
    }                                                                                              \
    static void *hook_calloc_##domain(void *context, size_t count, size_t each)                    \
    {                                                                                              \
        return skips(count * each) ? hooks.next[domain].calloc(context, count, each)               \
                                   : allocate(context, count, each, domain, true);                 \
    }                                                                                              \
    static void *hook_realloc_##domain(void *context, void *old, size_t size)                      \
    {                                                                                              \
        return resize(context, old, size, domain);                                                 \
    }                                                                                              \
    static void hook_free_##domain(void *context, void *block)                                     \
    {                                                                                              \
        if (likely(!live_may_hold_object(&tracker_live, block)))                                   \
            hooks.next[domain].free(context, block);                                               \
        else                                                                                       \
            release(context, block, domain);                                                       \
    }                                                                                              \
    static void *counted_malloc_##domain(void *context, size_t size)                               \
    {                                                                                              \
        return outflow_note_birth(hooks.real[domain].malloc(context, size));                       \
    }                                                                                              \
    static void *counted_calloc_##domain(void *context, size_t count, size_t each)                 \
    {                                                                                              \
        return outflow_note_birth(hooks.real[domain].calloc(context, count, each));                \
    }                                                                                              \
    static void *counted_realloc_##domain(void *context, void *old, size_t size)                   \
    {                                                                                              \
        count_death(old);                                                                          \
        return outflow_note_birth(hooks.real[domain].realloc(context, old, size));                 \
    }                                                                                              \
    static void counted_free_##domain(void *context, void *block)                                  \
    {                                                                                              \
        count_death(block);                                                                        \
        hooks.real[domain].free(context, block);                                                   \
    }
DEFINE_HOOKS(0)
DEFINE_HOOKS(1)

#define FUNCTIONS(prefix, domain)                                                                  \
    {                                                                                              \
        NULL, prefix##_malloc_##domain, prefix##_calloc_##domain, prefix##_realloc_##domain,       \
            prefix##_free_##domain                                                                 \
    }

static void choose_next(bool counts)
{
    static const struct python_allocator counted[DOMAINS] = {FUNCTIONS(counted, 0),
                                                             FUNCTIONS(counted, 1)};
    hooks.counts_outflow = counts;
    for (int domain = 0; domain < DOMAINS; domain++)
        hooks.next[domain] = counts ? counted[domain] : hooks.real[domain];
}

static void follow_outflow(const struct segment *segment)
{
    bool counts = segment && load_relaxed(&segment->counts_outflow);
    if (unlikely(counts != hooks.counts_outflow))
        choose_next(counts);
}

static void unmap_arena(void *context, void *start, size_t size)
{
    python_await_readers();
    hooks.real_arenas.unmap(context, start, size);
}

void python_hooks_reset(void)
{
    hooks.were_put_in = false;
    store_relaxed(&hooks.are_used, false);
    store_relaxed(&hooks.frames, FRAMES_NONE_YET);
}

/*
 * Another thread may be reading the interpreter's table as it is written. The context stays the
 * same, so any mixture of old and new functions works, and nothing is sampled until all are in.
 */
static void put_in(const char *name)
{
    static const struct python_allocator own[DOMAINS] = {FUNCTIONS(hook, 0), FUNCTIONS(hook, 1)};
    store_relaxed(&hooks.are_whole, false);
    hooks.small_bytes = name && !strcmp(name, "pymalloc") ? PYTHON_SMALL_BYTES : 0;
    hooks.is_mimalloc = name && strstr(name, "mimalloc");
    for (int domain = 0; domain < DOMAINS; domain++)
        python.get_allocator(FIRST_DOMAIN + domain, &hooks.real[domain]);
    choose_next(false);
    atomic_thread_fence(memory_order_seq_cst);
    for (int domain = 0; domain < DOMAINS; domain++) {
        struct python_allocator hooked = own[domain];
        hooked.context = hooks.real[domain].context;
        python.set_allocator(FIRST_DOMAIN + domain, &hooked);
    }
    store_release(&hooks.are_whole, true);

    struct python_arena_allocator arenas;
    python.get_arena_allocator(&arenas);
    if (!hooks.were_put_in || arenas.unmap == hooks.real_arenas.unmap) {
        hooks.real_arenas = arenas;
        atomic_thread_fence(memory_order_seq_cst);
        arenas.unmap = unmap_arena;
        python.set_arena_allocator(&arenas);
    }
    hooks.were_put_in = true;
}

void python_hooks_ensure(void)
{
    const char *name = python.allocator_name();
    if (name || !hooks.were_put_in)
        put_in(name);
}

bool python_hooks_are_used(void)
{
    return load_relaxed(&hooks.are_used);
}

bool python_is_arena(size_t size)
{
    /* An arena has 64 pools, or twice that in a build for huge pages. */
    size_t usual = 64 * (size_t)python_pool_bytes(&python.layout);
    return hooks.is_mimalloc ? size >= usual : size == usual || size == 2 * usual;
}

enum frames_check python_frames_checked(void)
{
    return load_relaxed(&hooks.frames);
}
