#include "commands/study.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/units.h"
#include "profile/retime.h"
#include "recording/read.h"
#include "symbols/symbols.h"
#include "views/notices.h"

bool study_read(struct study *study, int descriptor, const char *name, struct error *error)
{
    struct error trouble;
    study->path = name;
    study->profile = recording_read(descriptor, name, &study->whole, &trouble);
    if (!study->profile)
        return fail(error, "%s", trouble.message);
    if (!study->whole)
        notice("%s; using the %s before that", trouble.message,
               say_duration((double)LAST(study->profile->ticks)).text);
    return true;
}

bool study_open(struct study *study, const char *path, struct error *error)
{
    AUTO_CLOSE int file = open(equals(path, "-") ? "/dev/stdin" : path, O_RDONLY | O_CLOEXEC);
    return file < 0 ? fail(error, "cannot open %s: %s", path, strerror(errno))
                    : study_read(study, file, path, error);
}

bool study_find_tick(const struct study *study, const char *time, uint32_t *tick,
                     struct error *error)
{
    const struct profile *profile = study->profile;
    const struct mark *named = NULL;
    FOR_EACH(mark, profile->marks)
        named = equals(mark->text, time) ? mark : named;
    double ms = named ? (double)named->time_ms : 0, end = (double)LAST(profile->ticks);
    if (!named && !parse_duration_ms(time, &ms, error))
        return false;
    /* A time copied from a report has been rounded. */
    if (ms > end * 1.05 + 500)
        return fail(error, "%s is past the end of %s, which lasts %s", time, study->path,
                    say_duration(end).text);
    *tick = profile_nearest_tick(profile, (uint64_t)ms);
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
        (settings->last && !parse_duration_ms(settings->last, &length_ms, error)))
        return false;
    if (settings->last && length_ms < (double)profile->ticks.items[last])
        first = profile_nearest_tick(profile, profile->ticks.items[last] - (uint64_t)length_ms);
    if (first >= last && (settings->from || settings->to || settings->last))
        return fail(error, "the window from %s to %s is empty",
                    say_duration((double)profile->ticks.items[first]).text,
                    say_duration((double)profile->ticks.items[last]).text);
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
    struct symbols *symbols = symbols_new((struct symbols_search){
        settings->debug_folders.items, settings->debug_folders.count, settings->debuginfod});
    symbols_improve(symbols, profile);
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
        return fail(error, "%s has no process \"%s\"", study->path, settings->process);
    if ((settings->thread || settings->module || settings->function) &&
        !study->analysis.selected_tracks)
        return fail(error, "no stack in %s matches the filters", study->path);
    return true;
}

void study_release(struct study *study)
{
    analysis_release(&study->analysis);
    profile_free(study->profile);
}
