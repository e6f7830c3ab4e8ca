#include "recording/read.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/progress.h"
#include "recording/decode.h"
#include "recording/format.h"

bool recording_has_magic(const void *data, size_t size)
{
    return size &&
           !memcmp(data, FORMAT_MAGIC, size < FORMAT_MAGIC_BYTES ? size : FORMAT_MAGIC_BYTES);
}

bool recording_is_at(const char *path)
{
    char magic[FORMAT_MAGIC_BYTES];
    AUTO_CLOSE int file = open_regular(path);
    return read(file, magic, sizeof magic) == sizeof magic &&
           recording_has_magic(magic, sizeof magic);
}

static bool check_header(const uint8_t *data, size_t size, const char *name, struct error *error)
{
    if (!size)
        return fail(error, "%s is empty", name);
    if (!recording_has_magic(data, size))
        return fail(error, "%s is not a heaptrend recording", name);
    if (size < FORMAT_HEADER_BYTES)
        return fail(error, "%s is cut off at byte %zu, within its header", name, size);
    uint32_t version;
    memcpy(&version, data + FORMAT_MAGIC_BYTES, sizeof version);
    if (le32toh(version) != FORMAT_VERSION)
        return fail(error, "%s has format version %u, and this heaptrend reads up to %d", name,
                    le32toh(version), FORMAT_VERSION);
    return true;
}

static void free_context(ZSTD_DCtx **context)
{
    ZSTD_freeDCtx(*context);
}

/* Where a frame starts. */
struct origin {
    size_t in_records, in_file;
};

struct unpacked {
    ARRAY(uint8_t) records;
    ARRAY(struct origin) frames;
    size_t end;          /* in the file, of the frames that could be read */
    const char *trouble; /* with what follows them, or NULL */
};

static void unpacked_release(struct unpacked *unpacked)
{
    free(unpacked->records.items);
    free(unpacked->frames.items);
}

/* Returns NULL, or the limit that the records exceed. */
static const char *unpack(struct unpacked *unpacked, const uint8_t *data, size_t size)
{
    struct amounts amounts = {0};
    size_t uncounted = 0;
    __attribute__((cleanup(free_context))) ZSTD_DCtx *zstd = ZSTD_createDCtx();
    progress_step("unpacking", size);
    for (size_t packed; unpacked->end < size; unpacked->end += packed) {
        progress_at(unpacked->end);
        const uint8_t *frame = data + unpacked->end;
        packed = ZSTD_findFrameCompressedSize(frame, size - unpacked->end);
        size_t length = ZSTD_getFrameContentSize(frame, size - unpacked->end),
               used = unpacked->records.count;
        if (ZSTD_isError(packed) || length > RECORDING_MAX_FRAME_BYTES) {
            unpacked->trouble =
                ZSTD_getErrorCode(packed) == ZSTD_error_srcSize_wrong ? "cut off" : "damaged";
            break;
        }
        if (used + length > RECORDING_MAX_UNPACKED_BYTES)
            return RECORDING_TOO_MANY_BYTES;
        if (used + length >= unpacked->records.room)
            SET_ROOM(unpacked->records, used + used / 2 + length + 1);
        if (ZSTD_decompressDCtx(zstd, unpacked->records.items + used, length, frame, packed) !=
            length) {
            unpacked->trouble = "damaged";
            break;
        }
        if (!length)
            continue;
        PUSH(unpacked->frames, (struct origin){used, unpacked->end});
        unpacked->records.count += (uint32_t)length;
        const uint8_t *records = unpacked->records.items + used - uncounted;
        uncounted += length;
        const char *excess = recording_count(&amounts, records, &uncounted);
        if (excess)
            return excess;
    }
    return NULL;
}

struct profile *recording_parse(const void *data, size_t size, const char *name, bool *whole,
                                struct error *error)
{
    if (!check_header(data, size, name, error))
        return NULL;
    __attribute__((cleanup(unpacked_release))) struct unpacked unpacked = {.end =
                                                                               FORMAT_HEADER_BYTES};
    const char *excess = unpack(&unpacked, data, size);
    if (excess) {
        error_set(error, "%s holds too much: %s", name, excess);
        return NULL;
    }
    struct record_fault fault;
    struct profile *profile =
        recording_decode(unpacked.records.items ?: data, unpacked.records.count, &fault);
    if (!profile) {
        size_t at = 0;
        FOR_EACH(frame, unpacked.frames)
            at = frame->in_records <= fault.offset ? frame->in_file : at;
        error_set(error, "%s is invalid in the frame at byte %zu: %s", name, at, fault.cause);
        return NULL;
    }
    *whole = !unpacked.trouble;
    if (unpacked.trouble)
        error_set(error, "%s is %s after byte %zu", name, unpacked.trouble, unpacked.end);
    else if (profile->ticks.count < 2)
        error_set(error, "%s is cut off, or has just been started: it holds no data", name);
    if (profile->ticks.count >= 2)
        return profile;
    profile_free(profile);
    return NULL;
}

/* Its writer may also have added to the file, or replaced it, since it was opened. */
static bool has_writer(int descriptor, const struct stat *opened)
{
    struct stat now;
    if (!S_ISREG(opened->st_mode))
        return false;
    if (flock(descriptor, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(descriptor, LOCK_UN);
    return fstat(descriptor, &now) == 0 && (!now.st_nlink || now.st_size != opened->st_size);
}

void recording_check_end(struct profile *profile, int descriptor, const struct stat *opened)
{
    uint64_t last_ms = LAST(profile->ticks);
    if (profile->awaits_end && !has_writer(descriptor, opened))
        profile_add_lapse(
            profile, (struct lapse){last_ms, last_ms,
                                    "the recording's end is missing: its supervisor died "
                                    "or could not write, or it is a copy made during the run"});
    profile->awaits_end = false;
}

struct profile *recording_read(int descriptor, const char *name, bool *whole, struct error *error)
{
    /* Looking first spares reading the whole of a large foreign file. A pipe cannot be peeked. */
    uint8_t header[FORMAT_HEADER_BYTES];
    ssize_t got = pread(descriptor, header, sizeof header, 0);
    if (got >= 0 && !check_header(header, (size_t)got, name, error))
        return NULL;
    size_t size;
    AUTO_FREE char *data = read_descriptor(descriptor, RECORDING_MAX_FILE_BYTES, &size);
    if (!data) {
        error_set(error, "cannot read %s: %s", name, strerror(errno));
        return NULL;
    }
    return recording_parse(data, size, name, whole, error);
}
