#include "recording/write.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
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
    bool started, intact;
    int rotated; /* how many earlier files were moved aside for it */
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

/* The lock only marks the file as in use, so a file system without locks is no error. */
static void claim(int file)
{
    flock(file, LOCK_EX | LOCK_NB);
}

static bool is_claimed(const char *path)
{
    AUTO_CLOSE int file = open_regular(path);
    return file >= 0 && flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* Unlike realpath, it works while another run has moved the file that a link names. */
static char *folder_of_target(const char *path)
{
    enum { MAX_LINKS = 40 };
    char *folder = NULL, name[PATH_MAX];
    AUTO_FREE char *step = xstrdup(path);
    for (int links = 0;; links++) {
        ssize_t length = links < MAX_LINKS ? readlink(step, name, sizeof name - 1) : -1;
        folder = xstrdup(dirname(step));
        if (length <= 0)
            return folder;
        name[length] = '\0';
        free(step);
        step = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", folder, name);
        free(folder);
    }
}

/*
 * Until the descriptor is closed, no other run creates or renames a recording in the file's folder.
 * A run that is stopped, or a script, may hold that lock for ever, so the wait has an end.
 */
static int take_turn(const char *path)
{
    enum { PATIENCE_MS = 2000 };
    AUTO_FREE char *name = folder_of_target(path);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int waited_ms = 0;
         waited_ms < PATIENCE_MS && flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         waited_ms++)
        poll(NULL, 0, 1);
    return folder;
}

#define AUTO_TURN AUTO_CLOSE __attribute__((unused))

static char *numbered(const char *path, int number)
{
    return number ? xasprintf("%s.%d", path, number) : xstrdup(path);
}

static int move(const char *path, int from, int to)
{
    AUTO_FREE char *source = numbered(path, from), *target = numbered(path, to);
    return rename(source, target);
}

/* -1 if the number is free. A file that a run is writing is larger than any, since it must stay. */
#define SIZE_IN_USE (INT64_MAX / 2)

static off_t size_of(const char *path, int number)
{
    AUTO_FREE char *name = numbered(path, number);
    struct stat status;
    return lstat(name, &status) != 0 ? -1 : is_claimed(name) ? SIZE_IN_USE : status.st_size;
}

/*
 * With every number taken, the smallest of the older half makes way. A service that crashes at
 * start-up again and again thus cannot push out the long run that came before. If runs are writing
 * all of those, the numbers go higher. Returns how many files it moved, or -1.
 */
static int rotate(const char *path)
{
    int victim = 1;
    while (victim < RECORDING_ROTATIONS && size_of(path, victim) >= 0)
        victim++;
    for (int number = victim - 1; size_of(path, victim) >= 0 && number > RECORDING_ROTATIONS / 2;
         number--)
        if (size_of(path, number) * 2 < size_of(path, victim))
            victim = number;
    while (size_of(path, victim) == SIZE_IN_USE)
        victim++;
    for (int number = victim; number; number--)
        if (move(path, number - 1, number) != 0)
            return -1;
    return victim;
}

struct recorder *recorder_open(const char *path, struct error *error)
{
    AUTO_TURN int turn = take_turn(path);
    /* Renames must act on the file that a link names, and not on the link. */
    AUTO_FREE char *real = realpath(path, NULL);
    const char *target = real ?: path;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool discards = equals(path, "/dev/null");
    /* These name somebody's stream, and the file behind one is not the recorder's to move. */
    bool is_stream =
        matches_any(starts_with, path, (const char *[]){"/dev/std", "/dev/fd/", "/proc/", NULL});
    if (exists && !discards && (is_stream || !S_ISREG(status.st_mode))) {
        error_set(error, "cannot write %s: it is not a regular file", path);
        return NULL;
    }
    /* An empty file, as from mktemp, holds nothing to keep, unless a run has just created it. */
    int rotated = 0;
    if (exists && !discards && (status.st_size > 0 || is_claimed(target)))
        rotated = rotate(target);
    else if (exists && !discards)
        unlink(target);
    int flags = O_RDWR | O_CLOEXEC | O_APPEND | (discards ? 0 : O_CREAT | O_EXCL);
    int file = rotated < 0 ? -1 : open(target, flags, 0600);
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

static bool is_at(const struct recorder *recorder, const char *path)
{
    struct stat own, named;
    return fstat(recorder->file, &own) == 0 && stat(path, &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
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

/* A run that has been moved aside may still be writing the draft that it began under this name. */
static int open_draft(const struct recorder *recorder, char **draft)
{
    AUTO_TURN int turn = take_turn(recorder->path);
    *draft = present_path(recorder);
    do {
        AUTO_FREE char *shorter = *draft;
        *draft = xasprintf("%s.new", shorter);
    } while (is_claimed(*draft));
    unlink(*draft);
    int file = open(*draft, O_RDWR | O_CLOEXEC | O_APPEND | O_CREAT | O_EXCL, 0600);
    if (file >= 0)
        claim(file);
    return file;
}

static bool put_in_place(const struct recorder *recorder, const char *draft)
{
    AUTO_TURN int turn = take_turn(recorder->path);
    AUTO_FREE char *path = present_path(recorder);
    /* Its own file was deleted, and the name has passed to another run. */
    if (!is_at(recorder, path) && is_claimed(path) && rotate(path) < 0)
        return false;
    return rename(draft, path) == 0;
}

static bool replace(struct recorder *recorder, struct profile *profile)
{
    AUTO_FREE char *draft = NULL;
    AUTO_CLOSE int file = open_draft(recorder, &draft);
    if (file < 0)
        return false;
    if (!encoder_begin(recorder->encoder, profile, write_all, &file) || fdatasync(file) != 0 ||
        !put_in_place(recorder, draft)) {
        int cause = errno;
        unlink(draft);
        errno = cause;
        return false;
    }
    close(recorder->file);
    recorder->file = take_descriptor(&file);
    return true;
}

char *recorder_name(const struct recorder *recorder, const char *given)
{
    return is_at(recorder, given) ? xstrdup(given) : present_path(recorder);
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
    return recorder->intact || fail(error, "cannot write %s: %s", recorder->path,
                                    encoder_excess(recorder->encoder) ?: strerror(errno));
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
        AUTO_TURN int turn = take_turn(recorder->path);
        AUTO_FREE char *path = present_path(recorder);
        int rotated = is_at(recorder, recorder->path) ? recorder->rotated : 0;
        if (is_at(recorder, path))
            unlink(path);
        for (int number = 1; number <= rotated; number++)
            if (move(recorder->path, number, number - 1) != 0)
                break;
    }
    recorder_close(recorder);
}

bool recording_write(struct profile *profile, const char *path, struct error *error)
{
    if (recording_is_at(path) && is_claimed(path))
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
