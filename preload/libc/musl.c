/*
 * musl's calloc, memalign and others call its malloc or aligned_alloc by name, and so pass two
 * wrappers. It has no unwind tables, so only the outer one can see the program's stack, and the
 * inner one must take no sample. For the same reason strdup and strndup are wrapped too.
 */
#include "musl.h"

#include "../allocator.h"
#include "../rebind.h"
#include "../symbols.h"
#include "../tracker.h"

#define NESTING_ENTRIES(X) LIBC_ENTRIES(X) X(strdup, , ) X(strndup, , )

static entry_function *reals[ENTRY_COUNT];

#define DEFINE_UNSAMPLED(name, shape, size)                                                        \
    static uintptr_t unsampled_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)          \
    {                                                                                              \
        struct segment_lane *own = tracker_suspend_lane();                                         \
        uintptr_t result = reals[ENTRY_##name](a, b, c, d);                                        \
        tracker_resume_lane(&own);                                                                 \
        return result;                                                                             \
    }
NESTING_ENTRIES(DEFINE_UNSAMPLED)

static void nest(enum entry entry, entry_function *unsampled)
{
    entry_function *real = allocator_entries[entry];
    if (!allocator_owns[entry] || rebind_object_at((void *)real) != symbols_libc() ||
        real == allocator_entries[ENTRY_malloc] || real == allocator_entries[ENTRY_free])
        return;
    reals[entry] = real;
    __atomic_store_n(&allocator_entries[entry], unsampled, __ATOMIC_RELEASE);
}

static void open_door(enum entry door, const char *name)
{
    struct rebinding change = {name, rebind_find(symbols_libc(), name),
                               (uintptr_t)interpose_wrappers[door]};
    if (allocator_entries[door] || !change.real)
        return;
    allocator_entries[door] = (entry_function *)change.real;
    allocator_owns[door] = true;
    /* A reference that cannot be changed still leads to malloc's wrapper. */
    rebind(symbols_libc(), &change, 1);
}

void musl_take_over(void)
{
    if (!symbols_libc_is_musl())
        return;
    /* The blocks of those functions are then another malloc's, which musl must not measure. */
    if (rebind_find_from(symbols_program(), "malloc") !=
        (uintptr_t)interpose_wrappers[ENTRY_malloc]) {
        for (enum entry entry = 0; entry < ENTRY_FIRST_DOOR; entry++)
            allocator_owns[entry] = false;
        return;
    }
    open_door(ENTRY_strdup, "strdup");
    open_door(ENTRY_strndup, "strndup");
#define X(name, shape, size) nest(ENTRY_##name, unsampled_##name);
    NESTING_ENTRIES(X)
#undef X
}
