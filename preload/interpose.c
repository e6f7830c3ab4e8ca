/*
 * A wrapper's fast path is a test and a jump to the real function. The slow paths hold no lock and
 * no flag while they call it, so an exception or a longjmp may pass through them.
 */
#include "interpose.h"

#include <string.h>

#include "allocator.h"
#include "tracker.h"

enum { GUESSED_TEXT_BYTES = 64 };

/*
 * A slow path must be reached by a jump, to see the program's return address, so its arguments
 * have to fit in six registers. The last holds the countdown, and above that the entry.
 */
#define SLOW_PATH(function)                                                                        \
    static __attribute__((noinline)) uintptr_t function(uintptr_t a, uintptr_t b, uintptr_t c,     \
                                                        uintptr_t d, uint64_t size, uint64_t both)
#define BOTH(entry, countdown) ((uint64_t)(entry) << 16 | (countdown))
#define ENTRY_IN(both) ((enum entry)((both) >> 16))
#define REQUEST_IN(both) REQUEST(size, (uint16_t)(both))

static inline uint64_t array_size(uint64_t count, uint64_t each)
{
    uint64_t size;
    return __builtin_mul_overflow(count, each, &size) ? UINT64_MAX / 4 : size;
}

static inline uint64_t text_size(uintptr_t text, size_t longest)
{
    return text ? (longest == SIZE_MAX ? strlen((const char *)text)
                                       : strnlen((const char *)text, longest)) +
                      1
                : 0;
}

static void record(enum entry entry, const struct request *request, uintptr_t address,
                   double chance, uint32_t replaced)
{
    if (address && chance > 0 && allocator_owns[entry]) {
        struct live_block block = {.address = (void *)address, .chance = chance};
        block.size = allocator_usable_size(entry, (void *)address, request->size);
        tracker_record(request, SEGMENT_MALLOC, block, replaced);
    } else if (replaced) {
        tracker_retire(replaced);
    }
}

SLOW_PATH(slow_allocate)
{
    struct request request = REQUEST_IN(both);
    enum entry entry = ENTRY_IN(both);
    double chance = tracker_decide(&request);
    uintptr_t block = allocator_entry(entry)(a, b, c, d);
    record(entry, &request, block, chance, 0);
    return block;
}

SLOW_PATH(slow_align)
{
    struct request request = REQUEST_IN(both);
    enum entry entry = ENTRY_IN(both);
    double chance = tracker_decide(&request);
    uintptr_t error = allocator_entry(entry)(a, b, c, d);
    record(entry, &request, (int)error ? 0 : *(uintptr_t *)a, chance, 0);
    return error;
}

/* Whether the old block was sampled is known beforehand, so choosing by it biases nothing. */
static inline uintptr_t resize(struct request *request, const uintptr_t arguments[4], uintptr_t old,
                               enum entry entry, bool in_place)
{
    uint32_t ticket = old ? tracker_find((void *)old) : 0;
    bool followed = live_follows(ticket, request->size);
    double chance = followed                                  ? 1
                    : request->countdown == SAMPLER_UNCHARGED ? tracker_sample(request)
                                                              : tracker_decide(request);
    uintptr_t result =
        allocator_entry(entry)(arguments[0], arguments[1], arguments[2], arguments[3]);
    uintptr_t block = in_place ? old : result;

    bool failed = in_place ? result < request->size : !result && request->size;
    bool unchanged = followed && block == old &&
                     live_is_about(&tracker_live, ticket,
                                   allocator_usable_size(entry, (void *)block, request->size));
    if (!failed && !unchanged)
        record(entry, request, block, chance, ticket);
    return result;
}

SLOW_PATH(slow_resize)
{
    return resize(&REQUEST_IN(both), (uintptr_t[]){a, b, c, d}, a, ENTRY_IN(both), false);
}

SLOW_PATH(slow_resize_b)
{
    return resize(&REQUEST_IN(both), (uintptr_t[]){a, b, c, d}, b, ENTRY_IN(both), false);
}

SLOW_PATH(slow_expand)
{
    return resize(&REQUEST_IN(both), (uintptr_t[]){a, b, c, d}, a, ENTRY_IN(both), true);
}

SLOW_PATH(slow_release)
{
    (void)size;
    uint32_t ticket = a ? tracker_find((void *)a) : 0;
    if (ticket)
        tracker_retire(ticket);
    return allocator_entry(ENTRY_IN(both))(a, b, c, d);
}

#define UNSAMPLED(block) (!live_may_hold(&tracker_live, (void *)(block)))

ALWAYS_INLINE bool passes(uint64_t size, size_t *countdown)
{
    void *lane = tracker_thread.lane;
    size_t mix = machine_add_caller(sampler_size_class(size), &lane);
    return sampler_pass(lane, mix, size, countdown);
}

#define PASSES(size) passes(size, &countdown)

#define ALLOCATE_IS_FAST(size) PASSES(size)
#define ALIGN_IS_FAST(size) PASSES(size)
#define RESIZE_IS_FAST(size) ((UNSAMPLED(a) || !a) && PASSES(size))
#define RESIZE_B_IS_FAST(size) ((UNSAMPLED(b) || !b) && PASSES(size))
#define EXPAND_IS_FAST(size) (UNSAMPLED(a) && PASSES(size))
#define RELEASE_IS_FAST(size) UNSAMPLED(a)
#define ALLOCATE_SLOWLY slow_allocate
#define ALIGN_SLOWLY slow_align
#define RESIZE_SLOWLY slow_resize
#define RESIZE_B_SLOWLY slow_resize_b
#define EXPAND_SLOWLY slow_expand
#define RELEASE_SLOWLY slow_release

/*
 * Neither test passes before the real functions are known: a thread's first lane has no bytes
 * left, and the filter starts all zero.
 */
#define DEFINE_WRAPPER(name, shape, size)                                                          \
    static __attribute__((aligned(64)))                                                            \
    uintptr_t wrap_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)                      \
    {                                                                                              \
        size_t countdown = SAMPLER_UNCHARGED;                                                      \
        if (likely(shape##_IS_FAST(size)))                                                         \
            return allocator_entries[ENTRY_##name](a, b, c, d);                                    \
        return shape##_SLOWLY(a, b, c, d, size, BOTH(ENTRY_##name, countdown));                    \
    }
LIBC_ENTRIES(DEFINE_WRAPPER)
DOOR_ENTRIES(DEFINE_WRAPPER)

#define EXPORT_WRAPPER(name, shape, size)                                                          \
    EXPORT entry_function export_##name __asm__(#name) __attribute__((alias("wrap_" #name)));
LIBC_ENTRIES(EXPORT_WRAPPER)

entry_function *const interpose_wrappers[ENTRY_COUNT] = {
#define X(name, shape, size) wrap_##name,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
};
