/*
 * Obeys the lines on stdin, and prints each when it is done: "load PATH", "call FUNCTION" and
 * "unload". With PLUGIN defined, this is a plug-in for it.
 */
#include <dlfcn.h>

#include "pace.h"

/* Large enough to be sampled for certain. */
#define ALLOCATES(name)                                                                            \
    void name(void);                                                                               \
    NOINLINE void name(void)                                                                       \
    {                                                                                              \
        for (int i = 0; i < 8; i++)                                                                \
            KEEP(malloc(4 << 20));                                                                 \
    }

ALLOCATES(early)
ALLOCATES(late)

#ifndef PLUGIN
int main(void)
{
    void *plugin = NULL;
    for (char line[4096]; fgets(line, sizeof line, stdin); puts(line), fflush(stdout)) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "load ", 5) == 0)
            require((plugin = dlopen(line + 5, RTLD_NOW)), "dlopen");
        else if (strcmp(line, "unload") == 0)
            require(plugin && dlclose(plugin) == 0, "dlclose");
        else if (plugin)
            ((void (*)(void))dlsym(plugin, line + 5))();
        else
            (strcmp(line, "call early") == 0 ? early : late)();
    }
    return 0;
}
#endif
