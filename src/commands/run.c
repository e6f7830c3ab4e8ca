#include <errno.h>
#include <time.h>

#include "base/units.h"
#include "commands/commands.h"
#include "commands/record.h"
#include "heaptrend/program.h"
#include "supervisor/alias.h"
#include "supervisor/inspect.h"
#include "supervisor/launch.h"
#include "supervisor/linked/implant.h"
#include "supervisor/procfs.h"
#include "supervisor/runtimes.h"
#include "views/notices.h"

int command_run(const struct settings *settings, struct error *error)
{
    if (!settings->operand_count)
        return refuse(error, "run needs a command; see heaptrend run --help");
    struct record record;
    /*
     * Nothing can run beside a container's pid 1: an orphan becomes its child, and all are killed
     * when it ends. So there heaptrend keeps that pid, and ends when the program does.
     */
    enum relay_mode mode = !settings->detach ? RELAY_DESCENDANTS
                           : getpid() == 1   ? RELAY_PROGRAM
                                             : RELAY_DETACHED;
    if (!record_prepare(&record, settings, mode, error))
        return STATUS_ERROR;
    const char *name = settings->operands[0];
    char found[PATH_MAX];
    const char *program = program_locate(name, program_search_path(), found, sizeof found);
    struct error trouble;
    struct listener listener;
    AUTO_FREE char *installed = launch_find_library(&trouble);
    AUTO_FREE char *library = installed ? alias_for_preload(installed, &trouble) : NULL;
    if (!library || !listener_open(&listener, &trouble)) {
        notice("%s; starting %s untracked", trouble.message, name);
        execvp(name, settings->operands);
        error_set(error, "cannot run %s: %s", name, strerror(errno));
        return errno == ENOENT ? 127 : 126;
    }

    enum blind blind = inspect_program(program);
    blind = runtimes_may_lift(blind) ? BLIND_NOT : blind;
    AUTO_FREE char *variable = listener_variable(&listener, settings->paused);
    struct launch launch = {settings->operands, library, variable, mode == RELAY_DETACHED};
    if (program_rejects_tracker(program_type_of(program)))
        launch.library = NULL;
    struct implant implant = {0};
    if (blind == BLIND_STATIC)
        implant_plan(&implant, program, library);
    launch.implant = implant.planned ? &implant : NULL;
    int status;
    struct supervision *supervision = &record.supervision;
    supervision->program = program;
    supervision->origin_ns = clock_ns(CLOCK_MONOTONIC);
    supervision->paused = settings->paused;
    supervision->listener = &listener;
    supervision->pid = launch_program(&launch, &status, error);
    plans_release(&implant.plans);
    blind = implant.is_done ? BLIND_NOT : blind;
    supervision->blind = blind != BLIND_NOT;
    if (supervision->pid < 0) {
        listener_close(&listener);
        return status;
    }
    record_begin(&record);
    if (blind)
        notice_blind(base_name(name), blind);
    launch_exit_like(record_to_end(&record, name));
}
