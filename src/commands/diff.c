#include <sys/stat.h>

#include "commands/commands.h"
#include "files/outlet.h"
#include "files/study.h"

/* Finds the later of two snapshots of one run, which holds the ages of all born since the other. */
static struct study *find_later(struct study *first, struct study *second, uint64_t *from_ms,
                                struct error *error)
{
    bool in_order = LAST(first->profile->ticks) <= LAST(second->profile->ticks);
    struct study *later = in_order ? second : first;
    *from_ms = LAST((in_order ? first : second)->profile->ticks);
    if (*from_ms == LAST(later->profile->ticks)) {
        error_set(error, "%s and %s show the same moment of one run", first->path, second->path);
        return NULL;
    }
    /* Even the closest snapshots differ by one epoch. */
    uint64_t latest_ms = later->profile->ticks.items[profile_last_tick(later->profile) - 1];
    *from_ms = *from_ms < latest_ms ? *from_ms : latest_ms;
    return later;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Two runs, or else one series of dumps, which leaves `second` empty. */
static bool open_sides(const struct settings *settings, struct study *first, struct study *second,
                       struct error *error)
{
    static const char usage[] = "diff needs two snapshots or dumps; see heaptrend diff --help";
    const char *const *paths = OPERANDS(settings);
    if (settings->operand_count < 2)
        return fail(error, "%s", usage);
    if (settings->operand_count == 2 && (is_folder(paths[0]) || is_folder(paths[1])))
        return study_open_all(first, (const char *[]){paths[0], NULL}, settings, error) &&
               study_open_all(second, paths + 1, settings, error);
    AUTO_STUDIES struct studies studies = studies_of(paths, settings, true);
    AUTO_STUDY struct study third = {0};
    if (!studies_next(&studies, first, error) || !studies_next(&studies, second, error) ||
        !studies_next(&studies, &third, error))
        return false;
    if (!second->profile && first->is_series && first->profile->processes.count > 1)
        return fail(error, "the dumps are of several processes; to compare two series, give each "
                           "as a folder");
    return (!third.profile && (second->profile || first->is_series)) || fail(error, "%s", usage);
}

int command_diff(const struct settings *settings, struct error *error)
{
    struct outlet outlet;
    FINAL_STUDY struct study first, second;
    if (!outlet_init(&outlet, settings, error) || !open_sides(settings, &first, &second, error))
        return STATUS_ERROR;

    struct study *later = &second;
    uint64_t from_ms = 0;
    if (!second.profile) {
        /* Dumps have become one series. */
        later = &first;
        from_ms = first.profile->ticks.items[1];
    } else if (!memcmp(first.profile->run_id, second.profile->run_id, PROFILE_RUN_ID_BYTES)) {
        if (!(later = find_later(&first, &second, &from_ms, error)))
            return STATUS_ERROR;
    } else if (study_share_clock(&first, &second, error) &&
               study_analyse(&first, settings, 0, error)) {
        outlet.options.baseline = &first.analysis;
    } else {
        return STATUS_ERROR;
    }
    if (!outlet.options.baseline) {
        outlet.options.is_difference = outlet.options.lists_sites = true;
        outlet.options.limit = settings->limit || outlet.view != views ? outlet.options.limit : 10;
    }
    bool written = study_analyse(later, settings, from_ms, error) &&
                   outlet_write(&outlet, &later->analysis, error);
    return outlet_close(&outlet, written ? STATUS_OK : STATUS_ERROR, error);
}
