#include "views/why.h"

#include "commands/commands.h"
#include "files/origin.h"
#include "profile/kept.h"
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

static int scan_now(struct remote *remote, struct study *study, struct error *error)
{
    AUTO_CLOSE int recording = remote_scan(remote, error);
    if (recording < 0 || !study_read(study, recording, "the run", error))
        return STATUS_ERROR;
    ticker_stop();
    const struct process *process = find_scanned(study->profile, remote->pid);
    if (!process)
        return refuse(error, "the scan of process %d is missing from its recording", remote->pid);
    why_write(stdout, study->profile, process, &LAST(process->scans));
    return LAST(process->scans).examined ? STATUS_OK : STATUS_TOO_EARLY;
}

static int show_recorded(const struct profile *profile)
{
    unsigned shown = 0, examined = 0;
    FOR_EACH(each, profile->processes) {
        const struct process *process = *each;
        if (!process->scans.count)
            continue;
        const struct scan *scan = kept_scan_of(process) ?: &LAST(process->scans);
        fputs(shown++ ? "\n" : "", stdout);
        why_write(stdout, profile, process, scan);
        examined += scan->examined;
    }
    if (!shown)
        puts("No process was scanned.");
    return examined ? STATUS_OK : STATUS_TOO_EARLY;
}

int command_why(const struct settings *settings, struct error *error)
{
    FINAL_STUDY struct study study;
    if (settings->operand_count != 1)
        return refuse(error, "why needs one pid or recording; see heaptrend why --help");
    AUTO_ORIGIN struct origin origin = origin_of(settings->operands[0]);
    if (origin.remote.pid)
        return scan_now(&origin.remote, &study, error);
    if (!origin_study(&origin, &study, error))
        return STATUS_ERROR;
    ticker_stop();
    return show_recorded(study.profile);
}
