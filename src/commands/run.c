#include <errno.h>
#include <time.h>

#include "commands/commands.h"
#include "heaptrend/program.h"
#include "supervisor/archive.h"
#include "supervisor/inspect.h"
#include "supervisor/launch.h"
#include "supervisor/procfs.h"
#include "supervisor/supervisor.h"
#include "views/names.h"
#include "views/notices.h"
#include "views/view.h"

static void report(const struct profile *profile, const char *path)
{
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, profile, &(struct selection){0});
    /* In one write, so that it does not mingle with another process's output. */
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        out_of_memory();
    /* No source lines: a daemon's stderr goes to logs, which have more readers than its code. */
    views->write(out, &analysis, &(struct view_options){.limit = views->rows});
    AUTO_FREE char *safe = path ? safe_text(path, false) : NULL;
    if (safe)
        fprintf(out, "Recording: %s\n", safe);
    if (fclose(out) == 0)
        fputs(text, stderr);
}

static struct recorder *open_recorder(const char *path, const char *pruned_program)
{
    struct error error;
    unsigned removed = pruned_program ? archive_prune(pruned_program) : 0;
    if (removed)
        notice("removed %u old recording%s of %s; the ten newest and the ten largest are kept",
               removed, removed == 1 ? "" : "s", base_name(pruned_program));
    struct recorder *recorder = recorder_open(path, &error);
    if (!recorder)
        notice("%s; the program runs, and is watched, without a recording", error.message);
    return recorder;
}

int command_run(const struct settings *settings, struct error *error)
{
    if (!settings->operand_count)
        return refuse(error, "run needs a command; see heaptrend run --help");
    const char *name = settings->operands[0];
    char found[PATH_MAX];
    const char *program = program_locate(name, program_search_path(), found, sizeof found);
    struct error trouble;
    struct listener listener;
    AUTO_FREE char *library = launch_find_library(&trouble);
    if (!library || !listener_open(&listener, &trouble)) {
        notice("%s; starting %s untracked", trouble.message, name);
        execvp(name, settings->operands);
        error_set(error, "cannot run %s: %s", name, strerror(errno));
        return errno == ENOENT ? 127 : 126;
    }

    enum blind blind = inspect_program(program);
    AUTO_FREE char *variable = listener_variable(&listener);
    struct launch launch = {settings->operands, library, variable, settings->detach};
    if (program_rejects_tracker(program_type_of(program)))
        launch.library = NULL;
    int status;
    struct supervision supervision = {.program = program,
                                      .blind = blind != BLIND_NOT,
                                      .detached = settings->detach,
                                      .origin_ns = clock_ns(CLOCK_MONOTONIC),
                                      .listener = &listener};
    procfs_children(getpid(), &supervision.inherited);
    supervision.pid = launch_program(&launch, &status, error);
    if (supervision.pid < 0) {
        listener_close(&listener);
        return status;
    }
    launch_release_descriptors();
    if (blind)
        notice_blind(stderr, "heaptrend: ", base_name(name), blind);

    AUTO_FREE char *path =
        settings->output ? xstrdup(settings->output) : archive_name(name, supervision.pid);
    supervision.recorder = open_recorder(path, settings->output ? NULL : name);
    bool saved;
    struct profile *profile = supervise(&supervision, &status, &saved);
    recorder_close(supervision.recorder);
    listener_close(&listener);
    report(profile, saved ? path : NULL);
    profile_free(profile);
    launch_exit_like(status);
}
