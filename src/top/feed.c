#include "top/feed.h"

#include "profile/retime.h"
#include "recording/read.h"
#include "recording/write.h"
#include "status.h"
#include "supervisor/procfs.h"
#include "top/task.h"
#include "top/terminal.h"
#include "top/top.h"
#include "views/names.h"
#include "views/notices.h"

enum {
    PERIOD_MS = 1000,
    /* The view may share a server with its subject, so it rests for this many readings' time. */
    THRIFT = 4,
    /* A file that has not changed for this long is no longer being written. */
    QUIET_MS = 30000,
};

struct reading_job {
    struct task task;
    struct origin *origin;
    struct settings settings;
    struct scope scope;
    bool follows; /* it takes the run as it is now, and otherwise as it was at `until_ms` */
    bool needed;  /* even if nothing has changed */
    uint64_t until_ms;
    char *snapshot_path;
    /* Results. */
    bool succeeded, changed;
    struct scene *scene;
    uint64_t spent_ms;
    struct error error;
};

uint64_t feed_now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

static void scope_set(struct scope *scope, const char *process, const char *thread)
{
    struct scope before = *scope;
    *scope = (struct scope){process ? xstrdup(process) : NULL, thread ? xstrdup(thread) : NULL};
    free(before.process);
    free(before.thread);
}

void feed_choose(struct feed *feed, const char *process, const char *thread)
{
    scope_set(&feed->wanted, process, thread);
    feed->rescope = true;
}

void feed_init(struct feed *feed, const struct settings *settings)
{
    *feed = (struct feed){.origin = origin_of(settings->operands[0])};
    feed_choose(feed, settings->process, settings->thread);
}

static bool read_profile(struct reading_job *job, struct study *study)
{
    struct origin *origin = job->origin;
    /* Dumps come in series, and are named as they are read, from the debug files given. */
    if (job->settings.operand_count > 1 || S_ISDIR(origin->seen.st_mode) ||
        (!origin->remote.pid && S_ISREG(origin->seen.st_mode) &&
         job->settings.debug_folders.count + job->settings.debuginfod &&
         !recording_is_at(origin->operand)))
        return study_open_all(study, OPERANDS(&job->settings), &job->settings, &job->error);
    if (!job->changed && lseek(origin->latest, 0, SEEK_SET) != 0)
        return fail(&job->error, "%s can be read only once; save it to a file", origin->name);
    return study_read(study, origin->latest, origin->name, &job->error);
}

/* Reads what the origin last opened. */
static bool read_study(struct reading_job *job, struct study *study)
{
    if (!read_profile(job, study))
        return false;
    if (!job->follows && job->until_ms < LAST(study->profile->ticks))
        profile_cut(study->profile, profile_nearest_tick(study->profile, job->until_ms) ?: 1);
    return true;
}

static void save_snapshot(struct task *task)
{
    struct reading_job *job = (struct reading_job *)task;
    AUTO_STUDY struct study study = {0};
    /* A snapshot would move the file aside, from under the view. */
    if (study_is_input(&job->settings, job->snapshot_path))
        error_set(&job->error, "%s is the run's own file; choose another name", job->snapshot_path);
    else
        job->succeeded = read_study(job, &study) &&
                         recording_write(study.profile, job->snapshot_path, &job->error);
}

static void read_scene(struct task *task)
{
    struct reading_job *job = (struct reading_job *)task;
    int recording = -1;
    job->succeeded = !job->follows || origin_follow(job->origin, &recording, &job->error);
    job->changed = recording >= 0;
    if (!job->succeeded || !(job->changed || job->needed))
        return;
    struct scene *scene = scene_new();
    job->succeeded = read_study(job, &scene->study) &&
                     study_analyse(&scene->study, &job->settings, 0, &job->error);
    if (job->succeeded)
        scene_prepare(job->scene = scene);
    else
        scene_free(scene);
    job->spent_ms = clock_ns(CLOCK_THREAD_CPUTIME_ID) / 1000000;
}

static void finish_snapshot(struct task *task, struct top *top)
{
    struct reading_job *job = (struct reading_job *)task;
    free(terminal_take_notice());
    top->feed.busy = false;
    AUTO_FREE char *done = xasprintf(
        "Saved the run up to %s in %s",
        name_time(top->scene->study.profile, (double)job->until_ms).text, job->snapshot_path);
    top_wrote(top, job->succeeded, job->succeeded ? done : job->error.message);
    free(job->snapshot_path);
}

static void accept_scene(struct top *top, const struct reading_job *job)
{
    struct feed *feed = &top->feed;
    if (top->scene && job->changed)
        feed->changed_ms = feed_now_ms();
    /* The view was frozen while this was being read. */
    if (feed->frozen && !job->needed) {
        scene_drop(job->scene);
        feed->missed = true;
        return;
    }
    scope_set(&feed->shown, job->scope.process, job->scope.thread);
    top_show(top, job->scene);
}

static void finish_scene(struct task *task, struct top *top)
{
    struct reading_job *job = (struct reading_job *)task;
    struct feed *feed = &top->feed;
    AUTO_FREE char *remark = terminal_take_notice();
    feed->busy = false;
    feed->gone = feed->origin.ended;
    feed->is_process = feed->origin.remote.pid;
    feed->due_ms =
        feed_now_ms() + (job->spent_ms * THRIFT > PERIOD_MS ? job->spent_ms * THRIFT : PERIOD_MS);
    if (job->scene) {
        /* A live recording may end in a frame that is half written, and that is no news. */
        if (remark && !top->scene && !feed->origin.remote.pid)
            top_say(top, "%s", remark);
        accept_scene(top, job);
    } else if (!job->succeeded && top->scene) {
        top_say(top, "%s", job->error.message);
    } else if (!job->succeeded) {
        notice("%s", job->error.message);
        top->status = STATUS_ERROR;
        top->quitting = true;
    }
    if (!feed->rescope)
        scope_set(&feed->wanted, feed->shown.process, feed->shown.thread);
    scope_set(&job->scope, NULL, NULL);
}

static bool is_paused(const struct analysis *analysis)
{
    FOR_EACH(balance, analysis->balances)
        if (!balance->process->end_ms && LAST(balance->process->gauges).paused_ms > 0)
            return true;
    return false;
}

const char *feed_state(const struct feed *feed, const struct analysis *analysis)
{
    if (feed->frozen)
        return "frozen";
    if (!feed->is_process && !feed->changed_ms)
        return "";
    if (feed->gone || analysis->profile->finished)
        return "ended";
    if (!feed->is_process && feed_now_ms() - feed->changed_ms >= QUIET_MS)
        return "";
    return is_paused(analysis) ? "paused" : "live";
}

int feed_step(struct top *top)
{
    struct feed *feed = &top->feed;
    uint64_t now = feed_now_ms();
    bool missed = feed->missed && !feed->frozen;
    if (feed->busy || (!feed->snapshot_path && top->quitting))
        return -1;
    if (!feed->snapshot_path && !feed->rescope && !missed && (feed->frozen || now < feed->due_ms))
        return feed->frozen ? -1 : (int)(feed->due_ms - now);
    struct reading_job *job = xcalloc(1, sizeof *job);
    *job = (struct reading_job){{save_snapshot, finish_snapshot, .yields = true},
                                &feed->origin,
                                .settings = *top->settings,
                                .until_ms = top->scene ? top->scene->study.analysis.until_ms : 0,
                                .snapshot_path = feed->snapshot_path};
    if (!feed->snapshot_path) {
        job->task = (struct task){read_scene, finish_scene, .yields = true};
        job->follows = !feed->frozen;
        job->needed = feed->rescope || missed;
        scope_set(&job->scope, feed->wanted.process, feed->wanted.thread);
        job->settings.process = job->scope.process;
        job->settings.thread = job->scope.thread;
        feed->rescope = false;
        feed->missed &= feed->frozen;
    }
    feed->snapshot_path = NULL;
    feed->busy = true;
    task_start(&job->task);
    return -1;
}
