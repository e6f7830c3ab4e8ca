#include "supervisor/archive.h"

#include <ctype.h>
#include <dirent.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/read.h"

enum { KEPT_NEWEST = 10, KEPT_LARGEST = 10 };

static char *prefix_for(const char *program)
{
    char *prefix = xasprintf("heaptrend.%.64s.", base_name(program));
    for (char *at = prefix; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".+-", *at))
            *at = '_';
    return prefix;
}

char *archive_name(const char *program, pid_t pid)
{
    AUTO_FREE char *prefix = prefix_for(program);
    return xasprintf("%s%d.ht", prefix, pid);
}

struct old {
    char name[sizeof((struct dirent *)0)->d_name];
    struct stat status;
};

static int newest_first(const void *one, const void *other)
{
    const struct timespec *a = &((const struct old *)one)->status.st_mtim;
    const struct timespec *b = &((const struct old *)other)->status.st_mtim;
    return ORDER(b->tv_sec, a->tv_sec) ?: ORDER(b->tv_nsec, a->tv_nsec);
}

static int largest_first(const void *one, const void *other)
{
    return ORDER(((const struct old *)other)->status.st_size,
                 ((const struct old *)one)->status.st_size);
}

/* Only this user's recordings, under the name that a run gave them, of processes that have gone. */
static bool is_ours(const char *name, const char *prefix, struct stat *status)
{
    if (!starts_with(name, prefix) || !isdigit((unsigned char)name[strlen(prefix)]))
        return false;
    char *end;
    long pid = strtol(name + strlen(prefix), &end, 10);
    if (!equals(end, ".ht") || pid <= 0 || pid > INT32_MAX || kill((pid_t)pid, 0) == 0 ||
        lstat(name, status) != 0 || !S_ISREG(status->st_mode) || status->st_uid != geteuid())
        return false;
    return status->st_size == 0 || recording_is_at(name);
}

unsigned archive_prune(const char *program)
{
    AUTO_FREE char *prefix = prefix_for(program);
    AUTO_FREE ARRAY(struct old) found = {0};
    DIR *folder = opendir(".");
    if (!folder)
        return 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct old old;
        snprintf(old.name, sizeof old.name, "%s", entry->d_name);
        if (is_ours(old.name, prefix, &old.status))
            PUSH(found, old);
    }
    closedir(folder);
    if (found.count <= KEPT_NEWEST + KEPT_LARGEST)
        return 0;
    SORT(found, newest_first);
    qsort(found.items + KEPT_NEWEST, found.count - KEPT_NEWEST, sizeof *found.items, largest_first);
    unsigned removed = 0;
    for (uint32_t i = KEPT_NEWEST + KEPT_LARGEST; i < found.count; i++)
        removed += unlink(found.items[i].name) == 0;
    return removed;
}
