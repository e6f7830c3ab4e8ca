#include "formats/import.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "base/progress.h"
#include "base/units.h"
#include "formats/frames.h"
#include "formats/readers.h"
#include "recording/read.h"

#define GB 1000000000ULL

/* A text format's first line may stand under a title of this many lines. */
enum { MAX_TITLE_LINES = 16 };

static const struct format {
    const char *name;
    bool (*begins)(char *line);
    bool (*sniff)(struct bytes head);
    bool (*read)(struct series *series, struct input *input, struct error *error);
    const char *noun; /* for one count */
    bool is_dump;     /* a file is one count, and several make a series */
    uint64_t limit;   /* of one file's unpacked bytes */
} formats[] = {
    {"jemalloc", jemalloc_begins, NULL, jemalloc_read, "dump", true, 1 * GB},
    {"gperftools", gperftools_begins, NULL, gperftools_read, "dump", true, 1 * GB},
    {"massif", massif_begins, NULL, massif_read, "snapshot", false, 4 * GB},
    {"heaptrack", heaptrack_begins, NULL, heaptrack_read, NULL, false, 100 * GB},
    {"GHC .hp", hp_begins, NULL, hp_read, "sample", false, 4 * GB},
    {"GHC eventlog", NULL, eventlog_sniff, eventlog_read, "sample", false, 100 * GB},
    /* Last, since it has no magic. */
    {"pprof", NULL, pprof_sniff, pprof_read, "dump", true, GB / 4},
};

struct pile {
    struct imported imported;
    struct series series;
};

struct importer {
    struct import_options options;
    struct pile piles[COUNT_OF(formats)]; /* of dumps */
    path_list programs;
    /* Messages about files without a byte. Among dumps they are no error: one may be under way. */
    path_list blanks;
    uint32_t dumps;
    struct intern files; /* the foreign ones that have been read, by device and inode */
};

void imported_release(struct imported *imported)
{
    profile_free(imported->profile);
    free(imported->name);
    FOR_EACH(note, imported->notes)
        free(*note);
    free(imported->notes.items);
    *imported = (struct imported){0};
}

static void pile_release(struct pile *pile)
{
    series_release(&pile->series);
    imported_release(&pile->imported);
    *pile = (struct pile){0};
}

static void paths_release(path_list *paths)
{
    FOR_EACH(path, *paths)
        free(*path);
    free(paths->items);
    *paths = (path_list){0};
}

struct importer *importer_new(struct import_options options)
{
    struct importer *importer = xcalloc(1, sizeof *importer);
    importer->options = options;
    return importer;
}

void importer_free(struct importer *importer)
{
    if (!importer)
        return;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        pile_release(&importer->piles[i]);
    paths_release(&importer->programs);
    paths_release(&importer->blanks);
    intern_free(&importer->files);
    free(importer);
}

/* Leaves the input at the line with which the format begins. */
static const struct format *recognise_text(struct input *input, struct bytes head)
{
    const uint8_t *start = head.at;
    bytes_word(&head, "\xef\xbb\xbf");
    for (unsigned lines = 0, title = 0; head.at < head.end && title <= MAX_TITLE_LINES; lines++) {
        const uint8_t *end = memchr(head.at, '\n', bytes_left(head)) ?: head.end;
        AUTO_FREE char *copy = xstrndup((const char *)head.at, (size_t)(end - head.at));
        char *line = copy;
        line[strcspn(line, "\r")] = '\0';
        title += !scan_end(&line);
        for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
            if (format->begins && format->begins(line)) {
                input_skip(input, (size_t)(head.at - start));
                input->line = lines;
                return format;
            }
        /* No title has a NUL in it, and a binary file's strings may well look like a first line. */
        if (strnlen((const char *)head.at, (size_t)(end - head.at)) < (size_t)(end - head.at))
            break;
        head.at = end + (end < head.end);
    }
    return NULL;
}

static const struct format *recognise(struct input *input, struct bytes head)
{
    const struct format *found = recognise_text(input, head);
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (!found && format->sniff && format->sniff(head))
            found = format;
    input->limit = found ? found->limit : input->limit;
    return found;
}

static bool refuse_unknown(const struct input *input, struct error *error)
{
    char names[256] = "", *end = names;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        end = stpcpy(stpcpy(end, !i                          ? ""
                                 : i + 1 < COUNT_OF(formats) ? ", "
                                                             : " or "),
                     formats[i].name);
    if (input->cut)
        return fail(error, "%s is cut off before its format can be told", input->name);
    return fail(error, "%s is not a heaptrend recording, nor in the format of %s", input->name,
                names);
}

static bool read_recording(struct input *input, int descriptor, const struct stat *opened,
                           struct imported *imported, struct error *error)
{
    struct bytes all = input_peek(input, SIZE_MAX);
    struct error trouble;
    if (!input_check(input, error))
        return false;
    imported->profile =
        recording_parse(all.at, bytes_left(all), input->name, &imported->whole, &trouble);
    if (!imported->profile)
        return fail(error, "%s", trouble.message);
    recording_check_end(imported->profile, descriptor, opened);
    imported->name = xstrdup(input->name);
    if (!imported->whole)
        PUSH(imported->notes, xasprintf("%s; using the %s before that", trouble.message,
                                        say_duration((double)LAST(imported->profile->ticks)).text));
    return true;
}

static void pile_open(struct pile *pile, const struct format *format, const char *name)
{
    pile->imported =
        (struct imported){.profile = profile_new(), .name = xstrdup(name), .whole = true};
    pile->series = (struct series){.profile = pile->imported.profile, .imported = &pile->imported};
    pile->imported.profile->source = format->name;
}

static double date_ms(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return (double)time(NULL) * 1e3;
    return fmax((double)status.st_mtim.tv_sec * 1e3 + (double)status.st_mtim.tv_nsec / 1e6, 0);
}

static void describe(struct series *series, const struct format *format)
{
    uint32_t totals = 0, count = series->counts.count;
    FOR_EACH(each, series->counts)
        totals += each->is_total;
    AUTO_FREE char *detail = totals ? xasprintf(", %u with stacks", count - totals)
                             : LAST(series->counts).process
                                 ? xasprintf(" of %u processes", LAST(series->counts).process + 1)
                             : count == 1 && LAST(series->counts).sampled_bytes > 0
                                 ? xasprintf(", and scaled up its samples from %s bytes",
                                             say_count(LAST(series->counts).sampled_bytes).text)
                                 : NULL;
    series_note(series, "read %u %s %s%s%s%s", count, series->profile->source, format->noun,
                count == 1 ? "" : "s", detail ?: "",
                series->by_dates && count > 1 ? ", timed by the files' dates" : "");
}

static bool pile_deliver(struct pile *pile, const struct format *format, struct imported *imported,
                         struct error *error)
{
    struct series *series = &pile->series;
    struct profile *profile = series->profile;
    if (series->counts.count) {
        describe(series, format);
        progress_step("lining up the counts", 0);
        const char *excess = series_lay_out(series);
        if (excess)
            return fail(error, "%s holds too much: %s", pile->imported.name, excess);
    }
    /* A run whose counts are all zero is still worth a report. */
    if (!profile->tracks.count && (format->is_dump || !series->counts.count))
        return pile->imported.whole
                   ? fail(error, "%s is empty: it is in the format of %s, but has no heap data",
                          pile->imported.name, format->name)
                   : fail(error, "%s is cut off before its first heap data", pile->imported.name);
    profile->named_frames = profile->frames.count;
    profile->finished = true;
    /* No two imports are one run, to diff or to a fleet. */
    if (getrandom(profile->run_id, sizeof profile->run_id, 0) < 0)
        memcpy(profile->run_id, &profile->start_unix_ms, sizeof profile->start_unix_ms);
    *imported = pile->imported;
    pile->imported = (struct imported){0};
    return true;
}

static bool read_run(const struct importer *importer, const struct format *format,
                     struct input *input, double file_ms, struct imported *imported,
                     struct error *error)
{
    __attribute__((cleanup(pile_release))) struct pile pile;
    pile_open(&pile, format, input->name);
    pile.series.unsaved = importer->options.unsaved;
    pile.series.profile->start_unix_ms = (uint64_t)file_ms;
    if (!format->read(&pile.series, input, error))
        return false;
    pile.imported.whole = !input->cut;
    if (input->cut)
        series_note(&pile.series, "%s is cut off %s %" PRIu64 "; using what comes before that",
                    input->name, input->line ? "at line" : "after byte",
                    input->line ?: input_offset(input));
    return pile_deliver(&pile, format, imported, error);
}

static struct bytes head_of(struct input *input)
{
    struct bytes head = input_peek(input, INPUT_HEAD_BYTES);
    if (bytes_left(head) > INPUT_HEAD_BYTES)
        head.end = head.at + INPUT_HEAD_BYTES;
    return head;
}

const char *import_foreign_format(int descriptor)
{
    static const char own_massif[] = "desc: heaptrend: ", own_pprof[] = "heaptrend: ";
    AUTO_INPUT struct input input;
    input_open(&input, descriptor, "", RECORDING_MAX_FILE_BYTES);
    const struct format *format = recognise(&input, head_of(&input));
    if (!format)
        return NULL;
    struct bytes bytes = input_peek(&input, format->read == pprof_read ? SIZE_MAX : 0);
    bool is_own = format->read == pprof_read
                      ? memmem(bytes.at, bytes_left(bytes), own_pprof, strlen(own_pprof)) != NULL
                      : bytes_word(&bytes, own_massif);
    return is_own ? NULL : format->name;
}

/* Globs overlap, and a file that counted twice would pass for another process or host. */
static bool is_repeat(struct importer *importer, int descriptor)
{
    struct stat status;
    uint32_t known = importer->files.count;
    return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
           intern_number(&importer->files, (uint64_t[]){status.st_dev, status.st_ino},
                         2 * sizeof(uint64_t)) < known;
}

static bool add_dump(struct importer *importer, const struct format *format, struct input *input,
                     int descriptor, struct error *error)
{
    struct pile *pile = &importer->piles[format - formats];
    struct series *series = &pile->series;
    importer->dumps++;
    if (is_repeat(importer, descriptor))
        return true;
    if (!series->profile)
        pile_open(pile, format, input->name);
    series->open = (struct count){.first_row = series->rows.count,
                                  .path = profile_text(series->profile, input->name),
                                  .file_ms = date_ms(descriptor)};
    if (!format->read(series, input, error))
        return false;
    pile->imported.whole &= !series->open.cut;
    series_close(series);
    return true;
}

/* Passes over whatever is no dump. */
static bool add_entry(struct importer *importer, int folder, const char *folder_name,
                      const char *entry, struct error *error)
{
    struct stat status;
    if (entry[0] == '.' || fstatat(folder, entry, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return true;
    AUTO_FREE char *path =
        xasprintf("%s%s%s", folder_name, ends_with(folder_name, "/") ? "" : "/", entry);
    AUTO_CLOSE int file = openat(folder, entry, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    AUTO_INPUT struct input input;
    input_open(&input, file, path, RECORDING_MAX_FILE_BYTES);
    const struct format *format = recognise(&input, head_of(&input));
    return !format || !format->is_dump || add_dump(importer, format, &input, file, error);
}

static bool add_folder(struct importer *importer, int folder, const char *name, struct error *error)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, versionsort);
    if (count < 0)
        return fail(error, "cannot read %s: %s", name, strerror(errno));
    uint32_t before = importer->dumps;
    bool read = true;
    progress_step("reading", (uint64_t)count);
    for (int i = 0; i < count; i++) {
        progress_at((uint64_t)i);
        read = read && add_entry(importer, folder, name, entries[i]->d_name, error);
        free(entries[i]);
    }
    return read &&
           (importer->dumps > before ||
            fail(error,
                 "cannot read %s: %s, and has no series of dumps; give any other file by its name",
                 name, strerror(EISDIR)));
}

bool importer_add(struct importer *importer, int descriptor, const char *name,
                  struct imported *imported, struct error *error)
{
    struct stat status = {0};
    if (fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode))
        return add_folder(importer, descriptor, name, error);
    progress_step("reading", (uint64_t)status.st_size);
    AUTO_INPUT struct input input;
    input_open(&input, descriptor, name, RECORDING_MAX_FILE_BYTES);
    input.is_the_step = true;
    struct bytes head = head_of(&input);
    if (!input_check(&input, error))
        return false;
    if (!bytes_left(head)) {
        PUSH(importer->blanks, xasprintf("%s is %s", name, input.cut ? "cut off" : "empty"));
        return true;
    }
    if (bytes_word(&head, "\177ELF")) {
        PUSH(importer->programs, xstrdup(name));
        return true;
    }
    if (recording_has_magic(head.at, bytes_left(head)))
        return read_recording(&input, descriptor, &status, imported, error);
    const struct format *format = recognise(&input, head);
    if (!format)
        return refuse_unknown(&input, error);
    if (format->begins && !memchr(head.at, '\n', bytes_left(head)) &&
        memchr(head.at, '\r', bytes_left(head) - 1))
        return fail(error, "%s:1: lines end in CR alone; make that LF or CRLF", name);
    input_hasten(&input, S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0);
    if (format->is_dump)
        return add_dump(importer, format, &input, descriptor, error);
    return is_repeat(importer, descriptor) ||
           read_run(importer, format, &input, date_ms(descriptor), imported, error);
}

static void name_frames(const struct importer *importer, struct series *series)
{
    struct profile *profile = series->profile;
    AUTO_FREE char *path = xstrdup(series->counts.items[0].path);
    AUTO_FREE binary_list missing = binaries_name(profile, &series->binaries, &importer->programs,
                                                  dirname(path), importer->options.search);
    if (!missing.count)
        return;
    const char *module = profile->modules.items[missing.items[0].module].path;
    AUTO_FREE char *more = missing.count > 1 ? xasprintf(" and %u more", missing.count - 1) : NULL;
    series_note(series,
                "the build of %s%s that made the dumps is not here, so its frames have no "
                "names; give its path along with them",
                equals(module, FRAMES_NO_MODULE) ? "the program" : module, more ?: "");
}

static bool finish_pile(struct importer *importer, size_t format, struct imported *imported,
                        struct error *error)
{
    struct pile *pile = &importer->piles[format];
    struct series *series = &pile->series;
    FOR_EACH(message, importer->blanks) {
        series_note(series, "%s; using the other dumps", *message);
        pile->imported.whole = false;
    }
    paths_release(&importer->blanks);
    series_line_up(series, importer->options.one_process);
    if (series->counts.count > 1) {
        pile->imported.is_series = true;
        free(pile->imported.name);
        pile->imported.name = xasprintf("the series from %s", series->counts.items[0].path);
    }
    if (series->binaries.count && !importer->options.unnamed)
        name_frames(importer, series);
    bool delivered = pile_deliver(pile, &formats[format], imported, error);
    pile_release(pile);
    return delivered;
}

bool importer_finish(struct importer *importer, struct imported *imported, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (importer->piles[i].series.counts.count)
            return finish_pile(importer, i, imported, error);
    if (importer->blanks.count)
        return fail(error, "%s", importer->blanks.items[0]);
    if (importer->programs.count && !importer->dumps)
        return fail(error,
                    "%s is a program and not a heaptrend recording; heaptrend run records it",
                    importer->programs.items[0]);
    return true;
}
