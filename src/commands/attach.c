#include <signal.h>

#include "base/units.h"
#include "commands/commands.h"
#include "commands/record.h"
#include "files/origin.h"
#include "supervisor/attach/inject.h"
#include "supervisor/launch.h"
#include "views/notices.h"
#include "views/ticker.h"

static void announce(pid_t pid, const char *name, double duration_ms)
{
    notice("attached to %s (pid %d) %s%s", name, pid, duration_ms > 0 ? "for " : "until Ctrl-C",
           duration_ms > 0 ? say_duration(duration_ms).text : "");
    AUTO_FREE pid_list children = {0};
    procfs_children(pid, &children);
    if (children.count)
        notice("the children that it has already are not tracked (%u, such as pid %d); attach to "
               "each that matters",
               children.count, children.items[0]);
}

int command_attach(const struct settings *settings, struct error *error)
{
    pid_t pid = settings->operand_count == 1 ? origin_parse_pid(settings->operands[0]) : 0;
    if (!pid)
        return refuse(error, "attach needs one pid; see heaptrend attach --help");
    double duration_ms = 0;
    if (settings->duration && !parse_duration_ms(settings->duration, &duration_ms, error))
        return STATUS_ERROR;
    if (settings->duration && duration_ms < 1)
        return refuse(error, "--duration needs at least 1ms, such as 10m");

    /* Ctrl-C waits until the thread that is borrowed has been let go. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    struct record record;
    struct listener listener;
    AUTO_FREE char *library = launch_find_library(error);
    if (!library || !record_prepare(&record, settings, RELAY_ATTACHED, error) ||
        !listener_open(&listener, error))
        return STATUS_ERROR;
    ticker_about("pid %d", pid);
    progress_step("attaching", 0);
    bool attached = inject_tracker(pid, library, &listener, error);
    ticker_stop();
    if (!attached) {
        listener_close(&listener);
        return STATUS_ERROR;
    }

    AUTO_FREE char *program = procfs_link(pid, "exe");
    AUTO_FREE char *name = procfs_thread_name(pid, 0) ?: xstrdup("process");
    struct supervision *supervision = &record.supervision;
    supervision->pid = pid;
    supervision->program = program ?: name;
    supervision->duration_ms = (uint64_t)duration_ms;
    supervision->origin_ns = clock_ns(CLOCK_MONOTONIC);
    supervision->listener = &listener;
    record_begin(&record);
    announce(pid, name, duration_ms);
    record_to_end(&record, name);
    return STATUS_OK;
}
