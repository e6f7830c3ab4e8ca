/*
 * mlockall measures the whole address space against RLIMIT_MEMLOCK, and the segment alone is over
 * the usual 8 MiB. When that is why it fails, the program's own mappings are locked one by one.
 */
#include <fcntl.h>
#include <string.h>

#include "next.h"
#include "session.h"
#include "signals.h"

/* `line` may be cut short. */
static bool lock_mapping(const char *line, int flags)
{
    uintptr_t start = read_number(&line, 16);
    const char *rest = line + 1;
    uintptr_t end = read_number(&rest, 16);
    /* What cannot be read cannot be populated, which mlockall overlooks and mlock does not. */
    if (session_owns(start) || rest[1] != 'r' || strstr(rest, " [v"))
        return true;
    return mlock2((void *)start, end - start, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0) == 0;
}

static bool lock_listed(int maps, int flags)
{
    char chunk[512], line[128] = "";
    size_t length = 0;
    ssize_t size;
    for (off_t at = 0; (size = pread(maps, chunk, sizeof chunk, at)) > 0; at += size) {
        for (const char *letter = chunk; letter < chunk + size; letter++) {
            line[length] = '\0';
            if (*letter == '\n' && !lock_mapping(line, flags))
                return false;
            line[length] = *letter;
            length = *letter == '\n' ? 0 : length + (length < sizeof line - 1);
        }
    }
    return size == 0;
}

static bool lock_each(int flags)
{
    UNNOTICED;
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0)
        return false;
    bool locked = lock_listed(maps, flags);
    close(maps);
    if (!locked)
        munlockall();
    return locked;
}

EXPORT int mlockall(int flags)
{
    int saved_errno = errno, result = NEXT(mlockall)(flags);
    /* A static program's errno is out of reach, so the kernel is asked again for the cause. */
    if (result == 0 || !forks_none || session_is_sandboxed() ||
        raw_syscall(SYS_mlockall, flags, 0, 0, 0, 0, 0) != -ENOMEM || !lock_each(flags))
        return result;
    errno = saved_errno;
    return flags & MCL_FUTURE ? NEXT(mlockall)(flags & ~MCL_CURRENT) : 0;
}
