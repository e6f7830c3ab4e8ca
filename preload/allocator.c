#include "allocator.h"

#include <string.h>

#include "heaptrend/segment.h"
#include "libc/bound.h"
#include "linked.h"
#include "rebind.h"
#include "symbols.h"
#include "unwrapped.h"

entry_function *allocator_entries[ENTRY_COUNT];
bool allocator_owns[ENTRY_COUNT];

static const char *const names[ENTRY_COUNT] = {
#define X(name, shape, size) #name,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
};

/* Rows with the same text here have the same wrapper, but for the function that it calls. */
static const char *const forms[ENTRY_COUNT] = {
#define X(name, shape, size) #shape #size,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
};

/* The second argument is for the flags of jemalloc's sallocx. */
typedef size_t measure_function(void *block, int flags);

static measure_function *usable_size;

/* Those that lead to an allocator in the executable, which a process may have besides libc's. */
static struct {
    bool is_adopted, is_jemalloc;
    measure_function *usable_size;
} doors[ENTRY_COUNT];

/* One of those is a way to free whose block's size cannot be known. */
static bool frees_unmeasured;

static uintptr_t own_start, own_end;

/* musl has neither pvalloc nor glibc's second names, but a program that probes finds the tracker's.
 */
static const char *plainer(const char *name)
{
    name += strncmp(name, "__libc_", strlen("__libc_")) ? 0 : strlen("__libc_");
    return strcmp(name, "pvalloc") ? name : "valloc";
}

entry_function *allocator_resolve(enum entry entry)
{
    for (enum entry each = 0; each < ENTRY_FIRST_DOOR; each++)
        allocator_entries[each] =
            (entry_function *)(symbols_next(names[each]) ?: symbols_next(plainer(names[each])));
    return allocator_entries[entry];
}

const struct link_map *allocator_survey(void)
{
    struct bound_object found;
    if (bound_object_at((void *)allocator_entry(ENTRY_malloc), &found) != 0)
        return NULL;
    const struct link_map *allocator = found.map;
    bool is_libc = allocator == symbols_libc();
    if (!is_libc) {
        own_start = (uintptr_t)found.start;
        own_end = (uintptr_t)found.end;
    }
    usable_size = (measure_function *)rebind_find(allocator, "malloc_usable_size");
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        /*
         * glibc has no doors. So that a program can replace malloc, all its other forms must call
         * the entries through the PLT, and wrapping one would count its block twice.
         */
        if (entry >= ENTRY_FIRST_DOOR && !is_libc)
            allocator_entries[entry] = (entry_function *)rebind_find(allocator, names[entry]);
        allocator_owns[entry] = allocator_entries[entry] &&
                                rebind_object_at((void *)allocator_entries[entry]) == allocator;
    }
    return allocator;
}

static entry_function *probed;
static bool probe_arrived;

static uintptr_t note_probe(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
    probe_arrived = true;
    return probed(a, b, c, d);
}

/* valgrind runs its own code in place of any function that is exported under an entry's name. */
static bool is_redirected(void)
{
    probed = allocator_entries[ENTRY_free];
    __atomic_store_n(&allocator_entries[ENTRY_free], note_probe, __ATOMIC_RELEASE);
    interpose_wrappers[ENTRY_free](0, 0, 0, 0);
    __atomic_store_n(&allocator_entries[ENTRY_free], probed, __ATOMIC_RELEASE);
    return !probe_arrived;
}

/*
 * A library loaded with RTLD_DEEPBIND, and dlsym on glibc's handle, find glibc's own symbols ahead
 * of the tracker's. So those are pointed at the wrappers, unless another library stands in between:
 * it would ask glibc for the real function, and be led back to itself.
 */
static void claim_libcs_symbols(void)
{
    static struct rebinding changes[ENTRY_FIRST_DOOR];
    size_t count = 0;
    for (enum entry entry = 0; entry < ENTRY_FIRST_DOOR; entry++) {
        if (!allocator_owns[entry])
            return;
        /* Each symbol costs the process a page, and these serve only those who replace malloc. */
        if (names[entry][0] != '_')
            changes[count++] = (struct rebinding){names[entry], (uintptr_t)allocator_entries[entry],
                                                  (uintptr_t)interpose_wrappers[entry]};
    }
    rebind(symbols_libc(), changes, count);
}

uint32_t allocator_take_over(void)
{
    const struct link_map *allocator = allocator_survey();
    if (!allocator)
        return SEGMENT_BLIND_OWN_ALLOCATOR;
    if (allocator == symbols_libc())
        claim_libcs_symbols();
    static struct rebinding changes[ENTRY_COUNT];
    size_t count = 0;
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        bool is_door = entry >= ENTRY_FIRST_DOOR;
        /* With its own calls direct, one allocation passes one wrapper. */
        if (allocator_owns[entry] && (is_door || own_end))
            changes[count++] =
                (struct rebinding){names[entry], (uintptr_t)allocator_entries[entry],
                                   is_door ? (uintptr_t)interpose_wrappers[entry] : 0, true};
    }
    bool reached = !count || (rebind(allocator, changes, count) && unwrapped_watch(allocator));
    uint32_t blind =
        (reached ? 0 : SEGMENT_BLIND_SIDE_DOORS) | (is_redirected() ? SEGMENT_BLIND_REDIRECTED : 0);

    /* The first object is the executable, and any other was preloaded ahead of the tracker. */
    const struct link_map *earlier = symbols_tracker();
    while ((earlier = earlier->l_prev))
        if (earlier->l_prev && rebind_find(earlier, "malloc"))
            blind |= SEGMENT_BLIND_REDIRECTED;
    return blind;
}

static bool is_vacant(enum entry door, enum entry like)
{
    return door >= ENTRY_FIRST_DOOR && !allocator_entries[door] &&
           !strcmp(forms[door], forms[like]);
}

enum entry allocator_adopt(enum entry like, entry_function *real, void *measure, bool is_jemalloc)
{
    enum entry door = like;
    /* The search starts among mimalloc's many, to leave the others to their own names. */
    for (enum entry other = ENTRY_COUNT; !is_vacant(door, like); door = --other)
        if (other == ENTRY_FIRST_DOOR)
            return ENTRY_COUNT;
    allocator_entries[door] = real;
    allocator_owns[door] = doors[door].is_adopted = true;
    doors[door].usable_size = (measure_function *)measure;
    doors[door].is_jemalloc = is_jemalloc;
    frees_unmeasured |=
        !measure && !strcmp(forms[door], forms[ENTRY_free]) && door != ENTRY_sdallocx;
    return door;
}

bool allocator_knows_sizes(void)
{
    return (usable_size || !allocator_owns[ENTRY_free]) && !frees_unmeasured;
}

/* 8, the multiples of 16 up to 128, and then four to each doubling. */
static uint64_t jemalloc_size(uint64_t size)
{
    uint64_t step = size <= 8     ? 8
                    : size <= 128 ? 16
                                  : UINT64_C(1) << (61 - __builtin_clzl(size - 1));
    return size ? (size + step - 1) & -step : 8;
}

uint64_t allocator_usable_size(enum entry entry, void *block, uint64_t requested)
{
    measure_function *measure = doors[entry].is_adopted ? doors[entry].usable_size : usable_size;
    if (measure)
        return measure(block, 0) ?: 1;
    return doors[entry].is_jemalloc ? jemalloc_size(requested) : requested ?: 1;
}

bool allocator_contains(const void *address)
{
    return (uintptr_t)address - own_start < own_end - own_start || linked_contains(address);
}
