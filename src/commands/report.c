#include "commands/commands.h"
#include "commands/outlet.h"
#include "commands/study.h"

int command_report(const struct settings *settings, struct error *error)
{
    struct outlet outlet;
    if (!settings->operand_count)
        return refuse(error, "report needs a recording; see heaptrend report --help");
    if (!outlet_init(&outlet, settings, error))
        return STATUS_ERROR;
    for (char **path = settings->operands; *path; path++) {
        AUTO_STUDY struct study study = {0};
        if (!study_open(&study, *path, error) || !study_analyse(&study, settings, 0, error) ||
            !outlet_write(&outlet, &study.analysis, error))
            return outlet_close(&outlet, STATUS_ERROR, error);
    }
    return outlet_close(&outlet, STATUS_OK, error);
}
