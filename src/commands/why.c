#include "views/why.h"

#include "commands/commands.h"
#include "files/origin.h"
#include "views/ticker.h"

/* A supervisor's pid stands for the program that it started. An exec makes a later process. */
static const struct process *find_scanned(const struct profile *profile, pid_t pid)
{
    const struct process *own = NULL, *root = NULL;
    FOR_EACH(process, profile->processes) {
        if ((*process)->scans.count && (*process)->pid == pid)
            own = *process;
        if ((*process)->scans.count && (*process)->pid == profile->processes.items[0]->pid)
            root = *process;
    }
    return own ?: root;
}

int command_why(const struct settings *settings, struct error *error)
{
    FINAL_STUDY struct study study;
    struct remote remote = {settings->operand_count == 1 ? origin_parse_pid(settings->operands[0])
                                                         : 0};
    if (!remote.pid)
        return refuse(error, "why needs one pid; see heaptrend why --help");
    AUTO_CLOSE int recording = remote_scan(&remote, error);
    if (recording < 0 || !study_read(&study, recording, "the run", error))
        return STATUS_ERROR;
    ticker_stop();
    const struct process *process = find_scanned(study.profile, remote.pid);
    if (!process)
        return refuse(error, "the scan of process %d is missing from its recording", remote.pid);
    why_write(stdout, study.profile, process, &LAST(process->scans));
    return LAST(process->scans).examined ? STATUS_OK : STATUS_TOO_EARLY;
}
