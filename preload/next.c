#include "next.h"

#include "symbols.h"

void *next_functions[NEXT_COUNT];

const char *next_name(enum next_function function)
{
    static const char *const names[] = {
#define X(name) #name,
        NEXT_FUNCTIONS(X)
#undef X
    };
    return names[function];
}

long next_lacking(void)
{
    errno = ENOSYS;
    return -1;
}

void *next_resolve(enum next_function function)
{
    next_functions[function] = symbols_next(next_name(function));
    return next_functions[function] ?: (void *)next_lacking;
}

void next_resolve_all(void)
{
    for (enum next_function function = 0; function < NEXT_COUNT; function++)
        next_resolve(function);
}
