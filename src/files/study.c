#include "files/study.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

#include "base/units.h"
#include "formats/import.h"
#include "profile/retime.h"
#include "views/names.h"
#include "views/notices.h"
#include "views/ticker.h"

static struct symbols_search search_of(const struct settings *settings)
{
    return (struct symbols_search){settings->debug_folders.items, settings->debug_folders.count,
                                   settings->debuginfod};
}

static struct studies list_studies(const char *const *paths, struct import_options options)
{
    size_t count = 0;
    while (paths && paths[count])
        count++;
    return (struct studies){paths, count, 0, importer_new(options)};
}

struct studies studies_of(const char *const *paths, const struct settings *settings,
                          bool one_process)
{
    return list_studies(paths, (struct import_options){.search = search_of(settings),
                                                       .one_process = one_process,
                                                       .unsaved = true});
}

void studies_release(struct studies *studies)
{
    importer_free(studies->importer);
}

static bool is_file(const char *path, const struct stat *file)
{
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

bool study_is_input(const struct settings *settings, const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    bool is_input = is_file(settings->baseline, &file);
    for (size_t i = 0; i < settings->operand_count; i++)
        is_input |= is_file(settings->operands[i], &file);
    FOR_EACH(suppressions, settings->suppressions)
        is_input |= is_file(*suppressions, &file);
    return is_input;
}

static bool adopt(struct study *study, struct imported *imported)
{
    FOR_EACH(note, imported->notes)
        notice("%s", *note);
    *study =
        (struct study){imported->name, imported->profile, imported->whole, imported->is_series};
    imported->name = NULL;
    imported->profile = NULL;
    return true;
}

int study_open_file(const char *path, struct error *error)
{
    int file = open(equals(path, "-") ? "/dev/stdin" : path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        error_set(error, "cannot open %s: %s", path, strerror(errno));
    return file;
}

bool studies_next(struct studies *studies, struct study *study, struct error *error)
{
    AUTO_IMPORTED struct imported imported = {0};
    while (studies->opened < studies->count && !imported.profile) {
        const char *path = studies->paths[studies->opened++];
        if (studies->count > 1)
            ticker_about("%s (%zu of %zu)", path, studies->opened, studies->count);
        else
            ticker_about("%s", path);
        progress_step("opening", 0);
        AUTO_CLOSE int file = study_open_file(path, error);
        if (file < 0 || !importer_add(studies->importer, file, path, &imported, error))
            return false;
    }
    return (imported.profile || importer_finish(studies->importer, &imported, error)) &&
           adopt(study, &imported);
}

bool study_read(struct study *study, int descriptor, const char *name, struct error *error)
{
    AUTO_STUDIES struct studies studies = list_studies(NULL, (struct import_options){0});
    AUTO_IMPORTED struct imported imported = {0};
    return importer_add(studies.importer, descriptor, name, &imported, error) &&
           (imported.profile || importer_finish(studies.importer, &imported, error)) &&
           adopt(study, &imported);
}

bool study_open_all(struct study *study, const char *const *paths, const struct settings *settings,
                    struct error *error)
{
    AUTO_STUDIES struct studies studies =
        list_studies(paths, (struct import_options){.search = search_of(settings)});
    AUTO_STUDY struct study other = {0};
    return studies_next(&studies, study, error) && studies_next(&studies, &other, error) &&
           (!other.profile ||
            fail(error, "%s and %s are not of one run; give one of them", study->path, other.path));
}

bool study_open(struct study *study, const char *path, struct error *error)
{
    return study_open_all(study, (const char *[]){path, NULL}, &(struct settings){0}, error);
}

/* In a file without a wall clock, a time is a number of its units. */
static bool parse_time_ms(const struct study *study, const char *text, double *ms,
                          struct error *error)
{
    const struct timebase *timebase = &study->profile->timebase;
    if (!timebase->unit)
        return parse_duration_ms(text, ms, error);
    static const char prefixes[] = "kMGT";
    char *end;
    double units = strtod(text, &end);
    bool has_number = end > text && units >= 0 && isfinite(units);
    end += strspn(end, " ");
    const char *prefix = *end ? strchr(prefixes, *end) : NULL;
    if (prefix)
        units *= pow(1000, (double)(prefix - prefixes + 1));
    end += prefix ? 1 + strspn(end + 1, " ") : 0;
    *ms = units / timebase->units_per_ms;
    struct phrase plural = name_units(study->profile);
    return (has_number && (starts_with(plural.text, end) || equals(timebase->unit, end))) ||
           fail(error, "%s has no wall clock, so give a number of %s and not \"%s\"", study->path,
                plural.text, text);
}

bool study_find_tick(const struct study *study, const char *time, uint32_t *tick,
                     struct error *error)
{
    const struct profile *profile = study->profile;
    const struct mark *named = NULL;
    FOR_EACH(mark, profile->marks)
        named = equals(mark->text, time) ? mark : named;
    double ms = named ? (double)named->time_ms : 0, end = (double)LAST(profile->ticks);
    if (!named && !parse_time_ms(study, time, &ms, error))
        return false;
    /* A time copied from a report has been rounded. */
    if (ms > end * 1.05 + 500)
        return fail(error, "%s is past the end of %s, which lasts %s", time, study->path,
                    name_time(profile, end).text);
    *tick = profile_nearest_tick(profile, (uint64_t)ms);
    return true;
}

bool study_share_clock(const struct study *model, struct study *study, struct error *error)
{
    const struct timebase *wanted = &model->profile->timebase, *own = &study->profile->timebase;
    if (!equals(wanted->unit ?: "", own->unit ?: ""))
        return fail(error, "%s and %s count time in different units, so their rates do not compare",
                    model->path, study->path);
    if (own->unit)
        profile_rescale(study->profile, wanted->units_per_ms);
    return true;
}

static bool apply_window(struct study *study, const struct settings *settings, uint64_t *from_ms,
                         struct error *error)
{
    struct profile *profile = study->profile;
    uint32_t first = profile_nearest_tick(profile, *from_ms), last = profile_last_tick(profile);
    double length_ms;
    if (settings->from && settings->last)
        return fail(error, "--from and --last both set the window's start; give one");
    if ((settings->to && !study_find_tick(study, settings->to, &last, error)) ||
        (settings->from && !study_find_tick(study, settings->from, &first, error)) ||
        (settings->last && !parse_time_ms(study, settings->last, &length_ms, error)))
        return false;
    if (settings->last && length_ms < (double)profile->ticks.items[last])
        first = profile_nearest_tick(profile, profile->ticks.items[last] - (uint64_t)length_ms);
    if (first >= last && (settings->from || settings->to || settings->last))
        return fail(error, "the window from %s to %s is empty",
                    name_time(profile, (double)profile->ticks.items[first]).text,
                    name_time(profile, (double)profile->ticks.items[last]).text);
    *from_ms = profile->ticks.items[first];
    if (last < profile_last_tick(profile))
        profile_cut(profile, last);
    return true;
}

static bool improve_names(struct profile *profile, const struct settings *settings,
                          struct error *error)
{
    struct stat status;
    FOR_EACH(folder, settings->debug_folders)
        if (stat(*folder, &status) != 0)
            return fail(error, "cannot search %s: %s", *folder, strerror(errno));
    if (settings->debuginfod && !*(getenv("DEBUGINFOD_URLS") ?: ""))
        return fail(error, "--debuginfod needs the servers' addresses in DEBUGINFOD_URLS");
    /* A recording that was cut short may have frames that its supervisor had yet to name. */
    if (!settings->debug_folders.count && !settings->debuginfod &&
        profile->named_frames == profile->frames.count)
        return true;
    struct symbols *symbols = symbols_new(search_of(settings));
    symbols_improve(symbols, profile);
    if (settings->debug_folders.count && !symbols_folders_serve(symbols, profile))
        notice("--debug-dir has no unstripped file with the build id of a module that ran");
    symbols_free(symbols);
    return true;
}

static bool read_suppressions(struct suppressions *suppressions, const word_list *paths,
                              struct error *error)
{
    FOR_EACH(path, *paths) {
        size_t size;
        AUTO_FREE char *text = read_file(*path, SUPPRESSIONS_MAX_BYTES, &size);
        if (!text)
            return fail(error, "cannot read %s: %s", *path, strerror(errno));
        if (!suppressions_parse(suppressions, text, size, *path, error))
            return false;
    }
    return true;
}

bool study_analyse(struct study *study, const struct settings *settings, uint64_t from_ms,
                   struct error *error)
{
    __attribute__((cleanup(suppressions_release))) struct suppressions suppressions = {0};
    ticker_about("%s", study->path);
    if (!apply_window(study, settings, &from_ms, error) ||
        !read_suppressions(&suppressions, &settings->suppressions, error) ||
        !improve_names(study->profile, settings, error))
        return false;
    analysis_run(
        &study->analysis, study->profile,
        &(struct selection){.from_ms = from_ms,
                            .process = settings->process,
                            .thread = settings->thread,
                            .module = settings->module,
                            .function = settings->function,
                            .suppressions = suppressions.globs.count ? &suppressions : NULL,
                            .inclusive = settings->total});
    /* A mistyped filter must not read as "no leak". */
    if (settings->process && !study->analysis.balances.count)
        error_set(error, "%s has no process \"%s\"", study->path, settings->process);
    else if ((settings->thread || settings->module || settings->function) &&
             !study->analysis.selected_tracks)
        error_set(error, "no stack in %s matches the filters", study->path);
    else
        return true;
    study->unmatched = true;
    return false;
}

void study_release(struct study *study)
{
    analysis_release(&study->analysis);
    profile_free(study->profile);
    free(study->path);
    *study = (struct study){0};
}
