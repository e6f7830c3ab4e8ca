#include "bound.h"

#include "../next.h"
#include "../symbols.h"
#include "objects.h"
#include "standalone.h"

/* None is a cancellation point. A test fails for a call that is missing here. */
#define BOUND_FUNCTIONS(X)                                                                         \
    X(__errno_location)                                                                            \
    X(__register_atfork)                                                                           \
    X(_dl_find_object)                                                                             \
    X(bcmp)                                                                                        \
    X(clock_gettime)                                                                               \
    X(dl_iterate_phdr)                                                                             \
    X(getauxval)                                                                                   \
    X(getenv)                                                                                      \
    X(getpagesize)                                                                                 \
    X(memchr)                                                                                      \
    X(memcmp)                                                                                      \
    X(memcpy)                                                                                      \
    X(memmem)                                                                                      \
    X(memmove)                                                                                     \
    X(mempcpy)                                                                                     \
    X(memset)                                                                                      \
    X(pthread_attr_destroy)                                                                        \
    X(pthread_attr_getstack)                                                                       \
    X(pthread_attr_getstacksize)                                                                   \
    X(pthread_attr_init)                                                                           \
    X(pthread_getcpuclockid)                                                                       \
    X(pthread_self)                                                                                \
    X(realpath)                                                                                    \
    X(stpcpy)                                                                                      \
    X(strchr)                                                                                      \
    X(strcmp)                                                                                      \
    X(strcpy)                                                                                      \
    X(strcspn)                                                                                     \
    X(strlen)                                                                                      \
    X(strncmp)                                                                                     \
    X(strncpy)                                                                                     \
    X(strnlen)                                                                                     \
    X(strrchr)                                                                                     \
    X(strspn)                                                                                      \
    X(strstr)

enum bound {
#define X(name) BOUND_##name,
    BOUND_FUNCTIONS(X)
#undef X
        BOUND_COUNT
};

#define ARGUMENTS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e
typedef uintptr_t any_function(ARGUMENTS);

static any_function *functions[BOUND_COUNT];

static void *look_up(enum bound function, const char *name)
{
    const struct link_map *libc = symbols_libc();
    void *found = libc ? symbols_function(libc, name) : standalone_function(name);
    if (found)
        return found;
    if (function == BOUND__dl_find_object)
        return (void *)objects_find;
    /* Before glibc 2.34 some are in libpthread, which may be loaded later or never. */
    return symbols_next(function == BOUND___register_atfork ? "pthread_atfork" : name);
}

static any_function *find(enum bound function)
{
    /* As an array of pointers, it would cost every start a relocation for each. */
    static const char names[][sizeof "pthread_attr_getstacksize"] = {
#define X(name) #name,
        BOUND_FUNCTIONS(X)
#undef X
    };
    if (!functions[function])
        functions[function] = (any_function *)look_up(function, names[function]);
    return functions[function] ?: (any_function *)(void *)next_lacking;
}

static COLD uintptr_t find_and_call(ARGUMENTS, enum bound function)
{
    return find(function)(a, b, c, d, e);
}

#define DEFINE_BOUND(name)                                                                         \
    HIDDEN any_function own_##name __asm__(#name);                                                 \
    uintptr_t own_##name(ARGUMENTS)                                                                \
    {                                                                                              \
        any_function *function = functions[BOUND_##name];                                          \
        return function ? function(a, b, c, d, e) : find_and_call(a, b, c, d, e, BOUND_##name);    \
    }
BOUND_FUNCTIONS(DEFINE_BOUND)

void bound_find_all(void)
{
    for (enum bound function = 0; function < BOUND_COUNT; function++)
        find(function);
}
