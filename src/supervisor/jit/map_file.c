#include "supervisor/jit/map_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "supervisor/procfs.h"

/* The line has a pid for each namespace, and the innermost comes last. */
static pid_t own_pid(const char *status, pid_t pid)
{
    const char *line = strstr(status, "\nNSpid:");
    const char *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : pid;
}

/* On the wall clock, and up to two seconds early. */
static time_t start_of(pid_t pid)
{
    enum { FIELDS_AFTER_NAME = 20 };
    AUTO_FREE char *text = procfs_read(pid, "stat");
    const char *at = strrchr(text ?: "", ')');
    for (int i = 0; at && i < FIELDS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    time_t boot = (time_t)((clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / 1000000000);
    return boot + (at ? strtol(at, NULL, 10) / sysconf(_SC_CLK_TCK) : 0);
}

void map_file_init(struct map_file *file, pid_t pid)
{
    AUTO_FREE char *status = procfs_read(pid, "status");
    AUTO_FREE char *folder = xasprintf("/proc/%d/root/tmp", pid);
    *file =
        (struct map_file){.folder = status ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1,
                          .owner = (uid_t)procfs_field(status, "Uid:"),
                          .since = start_of(pid),
                          .descriptor = -1};
    snprintf(file->name, sizeof file->name, "perf-%d.map", own_pid(status ?: "", pid));
}

void map_file_release(struct map_file *file)
{
    close_at(&file->folder);
    close_at(&file->descriptor);
}

/* Anybody may put a file in /tmp, or a link to one that is not theirs to read. */
static bool is_own(const struct map_file *file, const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == file->owner && status->st_nlink == 1 &&
           status->st_mtime >= file->since;
}

enum map_news map_file_look(struct map_file *file)
{
    struct stat now, *before = &file->status;
    if (fstatat(file->folder, file->name, &now, AT_SYMLINK_NOFOLLOW) != 0 || !is_own(file, &now))
        return MAP_UNCHANGED;
    if (file->descriptor >= 0 && now.st_ino == before->st_ino && now.st_size >= before->st_size) {
        bool is_same = now.st_size == before->st_size &&
                       !memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim);
        *before = now;
        return is_same ? MAP_UNCHANGED : MAP_GROWN;
    }
    AUTO_CLOSE int opened =
        openat(file->folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (opened < 0 || fstat(opened, &now) != 0 || !is_own(file, &now))
        return MAP_UNCHANGED;
    close_at(&file->descriptor);
    file->descriptor = take_descriptor(&opened);
    *before = now;
    return MAP_REPLACED;
}
