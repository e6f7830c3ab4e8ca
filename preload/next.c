#include "next.h"

#include <dlfcn.h>

void *next_functions[NEXT_COUNT];

void *next_resolve(enum next_function function)
{
    static const char *const names[] = {
#define X(name) #name,
        NEXT_FUNCTIONS(X)
#undef X
    };
    return next_functions[function] = dlsym(RTLD_NEXT, names[function]);
}

void next_resolve_all(void)
{
    for (enum next_function function = 0; function < NEXT_COUNT; function++)
        next_resolve(function);
}
