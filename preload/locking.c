/*
 * mlockall measures the whole address space against RLIMIT_MEMLOCK, and the segment alone is over
 * the usual 8 MiB. When that is why it fails, the program's own mappings are locked one by one.
 */
#include <string.h>

#include "next.h"
#include "session.h"

static bool lock_mapping(const char *line, int flags)
{
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
    /* What cannot be read cannot be populated, which mlockall overlooks and mlock does not. */
    if (session_owns(start) || rest[1] != 'r' || strstr(rest, "[v"))
        return true;
    return mlock2((void *)start, end - start, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0) == 0;
}

EXPORT int mlockall(int flags)
{
    int saved_errno = errno, result = NEXT(mlockall)(flags);
    if (result == 0 || errno != ENOMEM || !session_unforked || session_is_sandboxed())
        return result;
    FILE *maps = fopen("/proc/self/maps", "re");
    bool locked = maps;
    char *line = NULL;
    for (size_t room = 0; locked && getline(&line, &room, maps) > 0;)
        locked = lock_mapping(line, flags);
    free(line);
    if (maps)
        fclose(maps);
    if (!locked)
        munlockall();
    errno = locked ? saved_errno : ENOMEM;
    return !locked ? -1 : flags & MCL_FUTURE ? NEXT(mlockall)(flags & ~MCL_CURRENT) : 0;
}
