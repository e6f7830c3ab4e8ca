#include "commands/commands.h"
#include "files/outlet.h"
#include "files/study.h"
#include "fleet/fleet.h"

/* Goes on from the first two studies. A filter has to match on only some of the hosts. */
static bool report_fleet(struct outlet *outlet, const struct settings *settings,
                         struct studies *studies, struct study *host, struct study *next,
                         struct error *error)
{
    AUTO_FLEET struct fleet *fleet = fleet_new();
    bool any = false;
    while (host->profile) {
        struct error trouble;
        if (study_analyse(host, settings, 0, &trouble)) {
            if (!fleet_add(fleet, host->path, &host->analysis, error))
                return false;
            any = true;
        } else if (!host->unmatched) {
            return fail(error, "%s", trouble.message);
        }
        study_release(host);
        *host = *next;
        *next = (struct study){0};
        if (!host->profile && !studies_next(studies, host, error))
            return false;
    }
    return any ? outlet_write(outlet, fleet_finish(fleet), error)
               : fail(error, "no stack in any of the files matches the filters");
}

int command_report(const struct settings *settings, struct error *error)
{
    struct outlet outlet;
    if (!settings->operand_count)
        return refuse(error, "report needs a recording; see heaptrend report --help");
    AUTO_STUDIES struct studies studies = studies_of(OPERANDS(settings), settings, false);
    FINAL_STUDY struct study first, second;
    if (!outlet_init(&outlet, settings, error) || !studies_next(&studies, &first, error) ||
        !studies_next(&studies, &second, error))
        return STATUS_ERROR;
    bool written = second.profile
                       ? report_fleet(&outlet, settings, &studies, &first, &second, error)
                       : study_analyse(&first, settings, 0, error) &&
                             outlet_write(&outlet, &first.analysis, error);
    return outlet_close(&outlet, written ? STATUS_OK : STATUS_ERROR, error);
}
