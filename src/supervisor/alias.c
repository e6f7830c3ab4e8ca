#include "supervisor/alias.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/*
 * Whoever could replace the link could put code into the run. So it lies in a folder that only this
 * user can write to, and it is never removed: a daemon may still exec long after heaptrend has
 * gone.
 */
static bool claim_folder(const char *folder)
{
    bool is_new = mkdir(folder, 0755) == 0;
    AUTO_CLOSE int opened = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (opened < 0 || fstat(opened, &status) != 0)
        return false;
    errno = EEXIST;
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return false;
    /* Children may run as other users, whatever the umask. */
    if (is_new && fchmod(opened, 0755) != 0)
        return false;
    /* systemd-tmpfiles spares a folder that is locked. This descriptor stays open for that. */
    flock(fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), LOCK_SH | LOCK_NB);
    return true;
}

static char *link_in(const char *folder, const char *library)
{
    /* The link is to the library's folder, so that the file keeps its name. */
    AUTO_FREE char *target = xstrndup(library, (size_t)(base_name(library) - library));
    unsigned long sum = crc32(0, (const Bytef *)target, (uInt)strlen(target));
    AUTO_FREE char *link = xasprintf("%s/%08lx", folder, sum);
    if (!claim_folder(folder) || (symlink(target, link) != 0 && errno != EEXIST))
        return NULL;
    AUTO_FREE char *alias = xasprintf("%s/%s", link, base_name(library));
    AUTO_FREE char *real = realpath(alias, NULL);
    return real && equals(real, library) ? xstrdup(alias) : NULL;
}

char *alias_for_preload(const char *library, struct error *error)
{
    if (!strpbrk(library, ": $"))
        return xstrdup(library);
    AUTO_FREE char *own = xasprintf("/tmp/heaptrend-%u", geteuid());
    char *alias =
        (geteuid() ? NULL : link_in("/run/heaptrend-links", library)) ?: link_in(own, library);
    if (!alias)
        error_set(error, "LD_PRELOAD cannot name %s, and no link to it can be made in %s: %s",
                  library, own, strerror(errno));
    return alias;
}
