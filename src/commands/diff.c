#include "commands/commands.h"
#include "commands/outlet.h"
#include "commands/study.h"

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

static uint32_t count_dumps(const struct profile *profile)
{
    uint32_t dumps = 0;
    FOR_EACH(gauge, profile->processes.items[0]->gauges)
        dumps += !gauge->uncounted;
    return dumps;
}

int command_diff(const struct settings *settings, struct error *error)
{
    static const char usage[] = "diff needs two snapshots or dumps; see heaptrend diff --help";
    struct outlet outlet;
    AUTO_STUDIES struct studies studies = studies_of(OPERANDS(settings), settings, true);
    AUTO_STUDY struct study first = {0}, second = {0}, third = {0};
    if (settings->operand_count < 2)
        return refuse(error, "%s", usage);
    if (!outlet_init(&outlet, settings, error) || !studies_guard_output(settings, error) ||
        !studies_next(&studies, &first, error) || !studies_next(&studies, &second, error) ||
        !studies_next(&studies, &third, error))
        return STATUS_ERROR;
    if (third.profile || (!second.profile && count_dumps(first.profile) < 2))
        return refuse(error, "%s", usage);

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
