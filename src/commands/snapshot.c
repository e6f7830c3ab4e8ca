#include <unistd.h>

#include "commands/commands.h"
#include "commands/study.h"
#include "profile/retime.h"
#include "recording/write.h"
#include "supervisor/listener.h"

static bool open_source(struct study *study, const char *source, struct error *error)
{
    bool is_number =
        *source && strspn(source, "0123456789") == strlen(source) && strlen(source) <= 9;
    if (!is_number || access(source, F_OK) == 0)
        return study_open(study, source, error);
    AUTO_CLOSE int recording = listener_request_snapshot((pid_t)strtol(source, NULL, 10), error);
    return recording >= 0 && study_read(study, recording, "the run", error);
}

int command_snapshot(const struct settings *settings, struct error *error)
{
    AUTO_STUDY struct study study = {0};
    if (settings->operand_count != 1 || !settings->output)
        return refuse(
            error,
            "snapshot needs -o SNAP and one pid or recording; see heaptrend snapshot --help");
    if (!open_source(&study, settings->operands[0], error))
        return STATUS_ERROR;
    uint32_t tick = profile_last_tick(study.profile);
    if (settings->at && !study_find_tick(&study, settings->at, &tick, error))
        return STATUS_ERROR;
    /* Tick 0 is the start itself, and holds nothing. */
    profile_cut(study.profile, tick ?: 1);
    return recording_write(study.profile, settings->output, error) ? STATUS_OK : STATUS_ERROR;
}
