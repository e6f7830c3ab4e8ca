#include "commands/record.h"

#include <errno.h>

#include "base/units.h"
#include "exporter/exporter.h"
#include "supervisor/archive.h"
#include "supervisor/launch.h"
#include "supervisor/stand_in.h"
#include "views/names.h"
#include "views/notices.h"
#include "views/ticker.h"
#include "views/view.h"

static void report(const struct profile *profile, const char *path)
{
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, profile, &(struct selection){0});
    /* In one write, so that it does not mingle with another process's output. */
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = memory_open(&text, &size);
    /* No source lines: a daemon's stderr goes to logs, which have more readers than its code. */
    views->write(out, &analysis, &(struct view_options){.limit = views->rows});
    AUTO_FREE char *safe = path ? safe_text(path, false) : NULL;
    if (safe)
        fprintf(out, "Recording: %s\n", safe);
    memory_close(out);
    ticker_stop();
    notices_flush();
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

bool record_prepare(struct record *record, const struct settings *settings, enum relay_mode mode,
                    struct error *error)
{
    double force_gc_ms = 0;
    if (settings->force_gc && !parse_duration_ms(settings->force_gc, &force_gc_ms, error))
        return false;
    if (settings->force_gc && force_gc_ms < 1)
        return fail(error, "--force-gc needs a duration of at least 1ms, such as 30s");
    /* Its thread may still be waiting for a signal when the command returns. */
    static struct relay relay;
    relay_init(&relay, mode);
    *record = (struct record){.settings = settings, .relay = &relay, .supervision.relay = &relay};
    record->supervision.never_scans = settings->no_scan;
    record->supervision.force_gc_ms = (uint64_t)force_gc_ms;
    return exporter_open(&record->exporter, settings, error);
}

void record_begin(struct record *record)
{
    launch_release_descriptors();
    struct sockaddr_un socket_file = listener_file(record->supervision.listener);
    bool started = relay_start(record->relay, record->supervision.pid, &socket_file);
    int cause = errno;
    stand_in_prepare(record->relay);
    if (!started)
        stand_in_take_over(strerror(cause));
    listener_sweep();
}

int record_to_end(struct record *record, const char *name)
{
    const char *output = record->settings->output;
    struct supervision *supervision = &record->supervision;
    AUTO_FREE char *path = output ? xstrdup(output) : archive_name(name, supervision->pid);
    supervision->recorder = open_recorder(path, output ? NULL : name);
    supervision->observer = exporter_observer(record->exporter);
    bool saved;
    struct profile *profile = supervise(supervision, &saved);
    AUTO_FREE char *kept = saved ? recorder_name(supervision->recorder, path) : NULL;
    recorder_close(supervision->recorder);
    listener_close(supervision->listener);
    exporter_close(record->exporter);
    report(profile, kept);
    profile_free(profile);
    return relay_finish(record->relay);
}
