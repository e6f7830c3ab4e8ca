#include "commands/commands.h"
#include "commands/outlet.h"
#include "commands/study.h"

int command_diff(const struct settings *settings, struct error *error)
{
    struct outlet outlet;
    AUTO_STUDY struct study first = {0}, second = {0};
    if (settings->operand_count != 2)
        return refuse(error, "diff needs two snapshots; see heaptrend diff --help");
    if (!outlet_init(&outlet, settings, error) ||
        !study_open(&first, settings->operands[0], error) ||
        !study_open(&second, settings->operands[1], error))
        return STATUS_ERROR;

    struct study *later = &second;
    uint64_t from_ms = 0;
    if (memcmp(first.profile->run_id, second.profile->run_id, sizeof first.profile->run_id) != 0) {
        if (!study_analyse(&first, settings, 0, error))
            return STATUS_ERROR;
        outlet.options.baseline = &first.analysis;
    } else {
        /* The later snapshot holds the ages of all that was born since the earlier one. */
        bool in_order = LAST(first.profile->ticks) <= LAST(second.profile->ticks);
        later = in_order ? &second : &first;
        from_ms = LAST((in_order ? &first : &second)->profile->ticks);
        if (from_ms == LAST(later->profile->ticks))
            return refuse(error, "%s and %s show the same moment of one run", first.path,
                          second.path);
        /* Even the closest snapshots differ by one epoch. */
        uint64_t latest_ms = later->profile->ticks.items[profile_last_tick(later->profile) - 1];
        from_ms = from_ms < latest_ms ? from_ms : latest_ms;
        outlet.options.is_difference = outlet.options.lists_sites = true;
        outlet.options.limit = settings->limit || outlet.view != views ? outlet.options.limit : 10;
    }
    bool written = study_analyse(later, settings, from_ms, error) &&
                   outlet_write(&outlet, &later->analysis, error);
    return outlet_close(&outlet, written ? STATUS_OK : STATUS_ERROR, error);
}
