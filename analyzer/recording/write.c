#include "recording/write.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/encode.h"
#include "recording/read.h"

/* In the run's own time. A crash of the machine loses at most this much. */
enum { SYNC_PERIOD_MS = 30000 };

struct recorder {
    char *path;
    int file;
    bool discards; /* the path is /dev/null, or the like */
    bool started, intact, rotated;
    uint64_t synced_ms;
    struct encoder *encoder;
};

static bool write_all(void *context, const void *data, size_t size)
{
    while (size) {
        ssize_t written = write(*(int *)context, data, size);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            data = (const char *)data + written;
            size -= (size_t)written;
        }
    }
    return true;
}

static int move(const char *path, int from, int to)
{
    AUTO_FREE char *source = from ? xasprintf("%s.%d", path, from) : xstrdup(path);
    AUTO_FREE char *target = to ? xasprintf("%s.%d", path, to) : xstrdup(path);
    return rename(source, target);
}

static off_t size_of(const char *path, int number)
{
    AUTO_FREE char *name = xasprintf("%s.%d", path, number);
    struct stat status;
    return lstat(name, &status) == 0 ? status.st_size : -1;
}

/*
 * With every number taken, the smallest of the older half makes way. A service that crashes at
 * start-up again and again thus cannot push out the long run that came before.
 */
static bool rotate(const char *path)
{
    int victim = 1;
    while (victim < RECORDING_ROTATIONS && size_of(path, victim) >= 0)
        victim++;
    for (int number = victim - 1; size_of(path, victim) >= 0 && number > RECORDING_ROTATIONS / 2;
         number--)
        if (size_of(path, number) * 2 < size_of(path, victim))
            victim = number;
    for (; victim; victim--)
        if (move(path, victim - 1, victim) != 0)
            return false;
    return true;
}

/* The lock only marks the file as in use, so a file system without locks is no error. */
static void claim(int file)
{
    flock(file, LOCK_EX | LOCK_NB);
}

static bool is_claimed(const char *path)
{
    AUTO_CLOSE int file = recording_is_at(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return file >= 0 && flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

struct recorder *recorder_open(const char *path, struct error *error)
{
    /* Renames must act on the file that a link names, and not on the link. */
    AUTO_FREE char *real = realpath(path, NULL);
    const char *target = real ?: path;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool discards = equals(path, "/dev/null"), rotated = exists && !discards && status.st_size > 0;
    /* These name somebody's stream, and the file behind one is not the recorder's to move. */
    bool is_stream =
        matches_any(starts_with, path, (const char *[]){"/dev/std", "/dev/fd/", "/proc/", NULL});
    if (exists && !discards && (is_stream || !S_ISREG(status.st_mode))) {
        error_set(error, "cannot write %s: it is not a regular file", path);
        return NULL;
    }
    /* An empty file, as from mktemp, holds nothing to keep. */
    if (exists && !discards && !rotated)
        unlink(target);
    int flags = O_RDWR | O_CLOEXEC | O_APPEND | (discards ? 0 : O_CREAT | O_EXCL);
    int file = rotated && !rotate(target) ? -1 : open(target, flags, 0600);
    if (file < 0) {
        error_set(error, "cannot write %s: %s", path, strerror(errno));
        return NULL;
    }
    if (!discards)
        claim(file);
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    *recorder = (struct recorder){.path = xstrdup(target),
                                  .file = file,
                                  .discards = discards,
                                  .rotated = rotated,
                                  .encoder = encoder_new()};
    return recorder;
}

/* The file may have been moved aside since, by a later run of the same name or by its owner. */
static char *present_path(const struct recorder *recorder)
{
    char link[32], path[PATH_MAX];
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", recorder->file);
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length > 0 && fstat(recorder->file, &status) == 0 && status.st_nlink > 0)
        return xstrndup(path, (size_t)length);
    return xstrdup(recorder->path);
}

static bool replace(struct recorder *recorder, struct profile *profile)
{
    AUTO_FREE char *path = present_path(recorder);
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    unlink(draft);
    AUTO_CLOSE int file = open(draft, O_RDWR | O_CLOEXEC | O_APPEND | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return false;
    if (!encoder_begin(recorder->encoder, profile, write_all, &file) || fdatasync(file) != 0 ||
        rename(draft, path) != 0) {
        int cause = errno;
        unlink(draft);
        errno = cause;
        return false;
    }
    claim(file);
    close(recorder->file);
    recorder->file = take_descriptor(&file);
    return true;
}

bool recorder_save(struct recorder *recorder, struct profile *profile, bool renumbered,
                   struct error *error)
{
    if (recorder->discards)
        return true;
    if (!recorder->started)
        recorder->intact = encoder_begin(recorder->encoder, profile, write_all, &recorder->file);
    else if (renumbered || !recorder->intact)
        recorder->intact = replace(recorder, profile);
    else
        recorder->intact = encoder_continue(recorder->encoder, profile, write_all, &recorder->file);
    recorder->started = true;
    if (recorder->intact && LAST(profile->ticks) >= recorder->synced_ms + SYNC_PERIOD_MS) {
        recorder->synced_ms = LAST(profile->ticks);
        recorder->intact = fdatasync(recorder->file) == 0;
    }
    return recorder->intact || fail(error, "cannot write %s: %s", recorder->path, strerror(errno));
}

void recorder_compact(struct recorder *recorder, struct profile *profile)
{
    encoder_tighten(recorder->encoder);
    if (recorder->intact)
        replace(recorder, profile);
}

int recorder_reopen(const struct recorder *recorder)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", recorder->file);
    return recorder->intact ? open(link, O_RDONLY | O_CLOEXEC) : -1;
}

void recorder_close(struct recorder *recorder)
{
    if (!recorder)
        return;
    close(recorder->file);
    encoder_free(recorder->encoder);
    free(recorder->path);
    free(recorder);
}

/* Takes back a file that could not be written, and puts what was moved aside back in its place. */
static void recorder_cancel(struct recorder *recorder)
{
    if (recorder && !recorder->discards) {
        unlink(recorder->path);
        for (int number = 1; recorder->rotated && number <= RECORDING_ROTATIONS; number++)
            if (move(recorder->path, number, number - 1) != 0)
                break;
    }
    recorder_close(recorder);
}

bool recording_write(struct profile *profile, const char *path, struct error *error)
{
    if (is_claimed(path))
        return fail(error, "%s is a run's own file, and is being written; choose another name",
                    path);
    struct recorder *recorder = recorder_open(path, error);
    bool saved = recorder && recorder_save(recorder, profile, false, error);
    if (saved)
        recorder_close(recorder);
    else
        recorder_cancel(recorder);
    return saved;
}

int recording_in_memory(struct profile *profile)
{
    AUTO_CLOSE int file = memfd_create("snapshot", MFD_CLOEXEC);
    struct encoder *encoder = encoder_new();
    bool written = file >= 0 && encoder_begin(encoder, profile, write_all, &file);
    encoder_free(encoder);
    return written && lseek(file, 0, SEEK_SET) == 0 ? take_descriptor(&file) : -1;
}
