#include "allocator.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include "heaptrend/segment.h"
#include "rebind.h"

entry_function *allocator_entries[ENTRY_COUNT];
bool allocator_owns[ENTRY_COUNT];

static const char *const names[ENTRY_COUNT] = {
#define X(name, shape, size) #name,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
};

static size_t (*usable_size)(void *);
static uintptr_t own_start, own_end;

static uintptr_t out_of_memory(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return 0;
}

entry_function *allocator_resolve(enum entry entry)
{
    /* A dlsym that succeeds does not allocate, but it frees the message of one that failed. */
    static __thread bool resolving __attribute__((tls_model("initial-exec")));
    if (resolving)
        return out_of_memory;
    resolving = true;
    for (enum entry each = 0; each < ENTRY_FIRST_DOOR; each++)
        allocator_entries[each] = (entry_function *)dlsym(RTLD_NEXT, names[each]);
    resolving = false;
    return allocator_entries[entry];
}

/* glibc's own forms of the others call malloc and realloc through the PLT. */
static bool is_libc_door(enum entry entry)
{
    return entry == ENTRY_free_sized || entry == ENTRY_free_aligned_sized;
}

const struct link_map *allocator_survey(void)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)allocator_entry(ENTRY_malloc), &found) != 0)
        return NULL;
    const struct link_map *allocator = found.dlfo_link_map;
    bool is_libc = allocator == rebind_object_at(gnu_get_libc_version());
    if (!is_libc) {
        own_start = (uintptr_t)found.dlfo_map_start;
        own_end = (uintptr_t)found.dlfo_map_end;
    }
    usable_size = (size_t(*)(void *))rebind_find(allocator, "malloc_usable_size");
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        if (entry >= ENTRY_FIRST_DOOR && (!is_libc || is_libc_door(entry)))
            allocator_entries[entry] = (entry_function *)rebind_find(allocator, names[entry]);
        allocator_owns[entry] = allocator_entries[entry] &&
                                rebind_object_at((void *)allocator_entries[entry]) == allocator;
    }
    return allocator;
}

uint32_t allocator_take_over(void)
{
    const struct link_map *allocator = allocator_survey();
    if (!allocator)
        return SEGMENT_BLIND_OWN_ALLOCATOR;
    struct rebinding changes[ENTRY_COUNT];
    size_t count = 0;
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        bool is_door = entry >= ENTRY_FIRST_DOOR;
        /* With its own calls direct, one allocation passes one wrapper. */
        if (allocator_owns[entry] && (is_door || own_end))
            changes[count++] =
                (struct rebinding){names[entry], (uintptr_t)allocator_entries[entry],
                                   is_door ? (uintptr_t)interpose_wrappers[entry] : 0, true};
    }
    uint32_t blind = count && !rebind(allocator, changes, count) ? SEGMENT_BLIND_SIDE_DOORS : 0;

    const struct link_map *earlier = rebind_object_at((void *)allocator_take_over);
    while ((earlier = earlier->l_prev))
        if (rebind_find(earlier, "malloc"))
            blind |= SEGMENT_BLIND_OWN_ALLOCATOR;
    return blind;
}

bool allocator_knows_sizes(void)
{
    return usable_size;
}

uint64_t allocator_usable_size(void *block, uint64_t requested)
{
    return (usable_size ? usable_size(block) : requested) ?: 1;
}

bool allocator_contains(const void *address)
{
    return (uintptr_t)address - own_start < own_end - own_start;
}
