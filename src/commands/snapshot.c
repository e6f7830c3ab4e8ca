#include "commands/commands.h"
#include "files/origin.h"
#include "profile/retime.h"
#include "recording/write.h"
#include "views/ticker.h"

int command_snapshot(const struct settings *settings, struct error *error)
{
    FINAL_STUDY struct study study;
    if (settings->operand_count != 1 || !settings->output)
        return refuse(
            error,
            "snapshot needs -o SNAP and one pid or recording; see heaptrend snapshot --help");
    AUTO_ORIGIN struct origin origin = origin_of(settings->operands[0]);
    if (!origin_study(&origin, &study, error))
        return STATUS_ERROR;
    uint32_t tick = profile_last_tick(study.profile);
    if (settings->at && !study_find_tick(&study, settings->at, &tick, error))
        return STATUS_ERROR;
    /* Tick 0 is the start itself, and holds nothing. */
    profile_cut(study.profile, tick ?: 1);
    ticker_about("%s", settings->output);
    return recording_write(study.profile, settings->output, error) ? STATUS_OK : STATUS_ERROR;
}
