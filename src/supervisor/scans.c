#include "supervisor/scans.h"

#include <math.h>
#include <poll.h>
#include <sys/wait.h>

#include "profile/kept.h"
#include "profile/retime.h"
#include "scan/scanner.h"
#include "supervisor/budget.h"
#include "supervisor/pidfd.h"
#include "supervisor/scan_policy.h"

enum {
    LEAST_LOOK_MS = 250,
    LOOKS_PER_AGE = 8,
    /* A scan that has not ended after this long, and as long again for each gigabyte, is stuck. */
    PATIENCE_MS = 120000,
    /* How long a scanner gets to end once its process has gone. The run waits for it. */
    GRACE_MS = 2000,
};

struct request {
    pid_t pid;
    int connection; /* or -1 */
};

struct scans {
    struct family *family;
    struct profile *profile;
    bool are_off;
    bool pauses_fail;
    ARRAY(struct request) waiting;
    uint64_t look_after_ms;
    struct intern programs;
    ARRAY(uint64_t) due_ms; /* by number in `programs` */

    /* Of the scan that is under way. */
    struct scanner scanner;
    struct process *process;
    int asker;
    const char *failure; /* why it has no scanner, or NULL */
    live_sample_list samples;
    uint64_t began_ms, deadline_ms;
};

struct scans *scans_new(struct family *family, bool are_off)
{
    struct scans *scans = xcalloc(1, sizeof *scans);
    *scans = (struct scans){family, family->run.profile, are_off,
                            .scanner = {.pidfd = -1, .stop_pipe = -1}, .asker = -1};
    return scans;
}

static void turn_down(int connection, const char *why)
{
    struct channel_message reply = {.request = CHANNEL_SCAN};
    snprintf(reply.text, sizeof reply.text, "%s", why);
    if (connection >= 0)
        channel_send(connection, reply, -1);
    close_at(&connection);
}

void scans_free(struct scans *scans)
{
    turn_down(scans->asker, "its run has ended");
    FOR_EACH(request, scans->waiting)
        turn_down(request->connection, "its run has ended");
    scanner_release(&scans->scanner);
    intern_free(&scans->programs);
    free(scans->waiting.items);
    free(scans->due_ms.items);
    free(scans->samples.items);
    free(scans);
}

bool scans_are_busy(const struct scans *scans)
{
    return scans->process;
}

void scans_ask(struct scans *scans, pid_t pid, int connection)
{
    if (scans->are_off)
        turn_down(connection, "its run was started with --no-scan");
    else
        PUSH(scans->waiting,
             (struct request){pid == getpid() ? scans->family->root : pid, connection});
}

void scans_heed(struct scans *scans, const struct analysis *analysis)
{
    FOR_EACH(site, analysis->findings) {
        struct follower *follower = family_find(scans->family, site->process->pid);
        if (follower && kind_is_allocated(site->kind))
            follower->found_growth = fmax(follower->found_growth, site->held);
    }
}

int scans_awaited(const struct scans *scans)
{
    return scans->asker >= 0 || scans->waiting.count ? scans->scanner.pidfd : -1;
}

/* Workers of one program share a turn. */
static uint64_t *due_ms_of(struct scans *scans, const struct process *process)
{
    uint32_t number = intern_number(&scans->programs, process->program, strlen(process->program));
    EXTEND(scans->due_ms, number + 1);
    return &scans->due_ms.items[number];
}

static void schedule_next(struct scans *scans, const struct process *process, double cost_ms)
{
    uint64_t now_ms = LAST(scans->profile->ticks);
    double age_ms = (double)(now_ms - process->start_ms);
    double affordable_ms = cost_ms / budget_spare_share(now_ms);
    *due_ms_of(scans, process) = now_ms + scan_policy_rest_ms(age_ms, affordable_ms);
    scans->look_after_ms = now_ms + (uint64_t)fmin(affordable_ms, (double)now_ms / 4);
}

static int by_birth(const void *one, const void *other)
{
    return ORDER(((const struct live_sample *)one)->holding.birth_ms,
                 ((const struct live_sample *)other)->holding.birth_ms);
}

static struct portion portion_of(struct scans *scans, const struct scan *scan,
                                 const struct scan_answer *answer, uint32_t *paths)
{
    if (!paths[answer->path])
        paths[answer->path] = scanner_path(&scans->scanner, answer->path, scans->profile);
    return (struct portion){.time_ms = scan->time_ms,
                            .bytes = (double)answer->bytes,
                            .samples = 1,
                            .path = paths[answer->path],
                            .state = answer->lost ? PORTION_LOST : PORTION_HELD,
                            .certain = scan->certain,
                            .is_pool = answer->is_pool};
}

static void enter_answers(struct scans *scans, struct collector *collector, struct scan *scan)
{
    const struct scan_results *results = scans->scanner.results;
    uint32_t paths[SCANNER_PATHS + 1] = {0};
    for (uint32_t i = 0; i < scans->samples.count; i++) {
        const struct live_sample *sample = &scans->samples.items[i];
        const struct scan_answer *answer = &results->samples[i];
        /* Without a pause, it may have been freed before its pointers were read. */
        if (!answer->examined || (!scan->certain && !collector_still_has(collector, sample)))
            continue;
        struct portion portion = portion_of(scans, scan, answer, paths);
        portion.birth_ms = sample->holding.birth_ms;
        portion.bytes = sample->holding.mass.bytes;
        kept_add(&sample->holding.track->portions, portion);
        sample->holding.track->unsaved = true;
        if (answer->lost)
            collector_call_lost(collector, sample, scan->certain);
    }
    for (uint32_t i = 0; i < results->probe_count; i++)
        if (results->probes[i].examined)
            kept_add(&scan->heap, portion_of(scans, scan, &results->probes[i], paths));
}

static void enter(struct scans *scans, struct follower *follower)
{
    const struct scan_results *results = scans->scanner.results;
    if (scans->failure) {
        PUSH(follower->process->scans, (struct scan){LAST(scans->profile->ticks), scans->began_ms,
                                                     .trouble = scans->failure});
        schedule_next(scans, follower->process, 0);
        return;
    }
    bool is_done = results->stage == STAGE_DONE && !results->lacked_room;
    struct scan scan = {.time_ms = LAST(scans->profile->ticks),
                        .began_ms = scans->began_ms,
                        .examined = is_done && results->examined,
                        .certain = is_done && results->certain,
                        .pause_us = results->pause_ns / 1000,
                        .took_ms = results->took_ns / 1000000,
                        .cpu_ms = results->cpu_ns / 1000000,
                        .peak_bytes = results->peak_bytes};
    if (!scan.certain)
        scan.trouble = profile_text(scans->profile, is_done                ? results->trouble
                                                    : results->lacked_room ? "memory ran short"
                                                                           : "the scan failed");
    if (scan.examined)
        enter_answers(scans, follower->collector, &scan);
    PUSH(follower->process->scans, scan);
    schedule_next(scans, follower->process,
                  is_done ? (double)(results->cpu_ns + results->pause_ns) / 1e6
                          : (double)(scan.time_ms - scan.began_ms));
}

/*
 * systemd's usual seccomp filter kills for ptrace, which shows only as a scanner that died early.
 */
static bool has_met_own_filter(const struct scans *scans)
{
    return scans->family->run.own_filters && !scans->pauses_fail && !scans->failure &&
           scans->scanner.results->stage == STAGE_CAPTURING;
}

int scans_collect(struct scans *scans)
{
    struct scanner *scanner = &scans->scanner;
    if (!scans->process)
        return -1;
    struct follower *follower = family_find(scans->family, scans->process->pid);
    if (!follower || follower->process != scans->process || !follower->collector) {
        follower = NULL;
        turn_down(take_descriptor(&scans->asker), "it has ended, or is no longer tracked");
        close_at(&scanner->stop_pipe);
        scanner->stop_pipe = -1;
        uint64_t soon_ms = LAST(scans->profile->ticks) + GRACE_MS;
        scans->deadline_ms = soon_ms < scans->deadline_ms ? soon_ms : scans->deadline_ms;
    }
    if (scanner->pidfd >= 0 && poll(&(struct pollfd){scanner->pidfd, POLLIN}, 1, 0) <= 0) {
        if (follower)
            follower->is_copied = scanner->results->stage < STAGE_MARKING;
        if (LAST(scans->profile->ticks) > scans->deadline_ms)
            pidfd_kill(scanner->pidfd);
        return -1;
    }
    if (scanner->pid && !relay_is_parent(scans->family->relay))
        waitpid(scanner->pid, NULL, WNOHANG);
    if (follower && has_met_own_filter(scans)) {
        scans->pauses_fail = true;
        PUSH(scans->waiting, (struct request){follower->pid, take_descriptor(&scans->asker)});
    } else if (follower) {
        enter(scans, follower);
    }
    if (follower)
        follower->is_copied = false;
    scanner_release(scanner);
    scans->family->scanner = 0;
    scans->process = NULL;
    return take_descriptor(&scans->asker);
}

/* The copy is an orphan, and goes to the nearest subreaper. */
static bool would_be_handed_copy(const struct family *family, pid_t pid)
{
    for (; pid && pid != getpid(); pid = procfs_status(pid).parent) {
        const struct follower *above = family_find(family, pid);
        if (above && (pid == 1 || (above->segment && atomic_load(&above->segment->adopts_orphans))))
            return true;
    }
    return false;
}

static void start(struct scans *scans, struct follower *follower, int asker)
{
    struct profile *profile = scans->profile;
    uint64_t now_ms = LAST(profile->ticks);
    scans->samples.count = 0;
    collector_list(follower->collector, &scans->samples);
    SORT(scans->samples, by_birth);
    struct capture_order order = {follower->pid, follower->thread, .segment = follower->segment,
                                  .samples = scans->samples, .at_any_size = asker >= 0};
    if (scans->pauses_fail)
        order.no_pause = "heaptrend's own seccomp filter forbids a pause";
    else if (would_be_handed_copy(scans->family, follower->pid))
        order.no_pause = "it, or a process above it, adopts orphans and would be handed the copy";
    struct error error;
    scans->failure =
        scanner_start(&scans->scanner, &order, profile, scans->family->run.symbols, &error)
            ? NULL
            : profile_text(profile, error.message);
    scans->family->scanner = scans->scanner.pid;
    scans->process = follower->process;
    scans->asker = asker;
    scans->began_ms = now_ms;
    double gigabytes = LAST(follower->process->gauges).meters[METER_RESIDENT].last / 1e9;
    scans->deadline_ms = now_ms + (uint64_t)(PATIENCE_MS * (1 + gigabytes));
    follower->is_copied = true;
    follower->found_growth = 0;
}

static struct follower *most_in_doubt(struct scans *scans)
{
    struct follower *chosen = NULL;
    double most = 0;
    FOR_EACH(each, scans->family->followers) {
        const struct process *process = (*each)->process;
        if (!process || !(*each)->collector || (*each)->end_ms ||
            LAST(scans->profile->ticks) < *due_ms_of(scans, process))
            continue;
        double doubt = fmax(scan_policy_doubt(scans->profile, process), (*each)->found_growth);
        chosen = doubt > most ? *each : chosen;
        most = fmax(most, doubt);
    }
    return chosen;
}

void scans_start_when_due(struct scans *scans)
{
    uint64_t now_ms = LAST(scans->profile->ticks);
    if (scans->are_off || scans->profile->finished || scans->process ||
        profile_needs_coarsening(scans->profile))
        return;
    while (scans->waiting.count && !scans->process) {
        struct request request = scans->waiting.items[0];
        memmove(scans->waiting.items, scans->waiting.items + 1,
                --scans->waiting.count * sizeof request);
        struct follower *follower = family_find(scans->family, request.pid);
        if (follower && follower->collector)
            start(scans, follower, request.connection);
        else
            turn_down(request.connection, "it is not tracked");
    }
    if (scans->process || now_ms < scans->look_after_ms)
        return;
    scans->look_after_ms =
        now_ms + (uint64_t)fmin(fmax((double)now_ms / LOOKS_PER_AGE, LEAST_LOOK_MS), 60e3);
    struct follower *follower = most_in_doubt(scans);
    if (follower)
        start(scans, follower, -1);
}
