/*
 * What counts is the call and not the reference, since a library may be loaded later, or use dlsym,
 * or never take the path that has the call.
 */
#include "unwrapped.h"

#include <string.h>

#include "allocator.h"
#include "heaptrend/movers.h"
#include "rebind.h"
#include "symbols.h"
#include "tracker.h"

#define EIGHT(X, high)                                                                             \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
/* Numbered in octal. mimalloc 3.6 needs a third of them. */
#define SENTRIES(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04)

enum { SENTRY_COUNT = 050 };

typedef uintptr_t any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static struct rebinding watched[SENTRY_COUNT];
static size_t watched_count;

/* It ends in a jump, which leaves any further arguments on the stack. */
#define DEFINE_SENTRY(number)                                                                      \
    static uintptr_t sentry_##number(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,           \
                                     uintptr_t e, uintptr_t f)                                     \
    {                                                                                              \
        raise_alarm();                                                                             \
        return ((any_function *)watched[number].real)(a, b, c, d, e, f);                           \
    }

static __attribute__((noinline)) void raise_alarm(void)
{
    struct segment *segment = tracker_segment();
    if (segment && !(load_relaxed(&segment->blind) & SEGMENT_BLIND_UNKNOWN_ENTRY))
        atomic_fetch_or(&segment->blind, SEGMENT_BLIND_UNKNOWN_ENTRY);
}

SENTRIES(DEFINE_SENTRY)

static any_function *const sentries[SENTRY_COUNT] = {
#define X(number) sentry_##number,
    SENTRIES(X)
#undef X
};

/* An object with an allocator in it may export much else, so a name must be of that allocator's. */
static bool is_of_family(const char *name)
{
    return !strncmp(name, "mi_", 3)   ? allocator_owns[ENTRY_mi_malloc]
           : !strncmp(name, "tc_", 3) ? allocator_owns[ENTRY_tc_malloc]
           : strstr(name, "allocx")   ? allocator_owns[ENTRY_mallocx]
                                      : !strcmp(name, "reallocarr");
}

bool unwrapped_watch(const struct link_map *allocator)
{
    const Elf64_Sym *symbols = symbols_dynamic_table(allocator->l_ld, allocator->l_addr, DT_SYMTAB);
    const char *strings = symbols_dynamic_table(allocator->l_ld, allocator->l_addr, DT_STRTAB);
    for (size_t i = 0, count = symbols_count(allocator); i < count; i++) {
        const char *name = strings + symbols[i].st_name;
        uintptr_t real = allocator->l_addr + symbols[i].st_value;
        /* The symbol of one that has been rebound points into the tracker. */
        if (symbols[i].st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC ||
            !allocator_contains((void *)real) || !is_of_family(name) || !movers_include(name))
            continue;
        if (watched_count == SENTRY_COUNT)
            return false;
        watched[watched_count] =
            (struct rebinding){name, real, (uintptr_t)sentries[watched_count], true};
        watched_count++;
    }
    return !watched_count || rebind(allocator, watched, watched_count);
}
