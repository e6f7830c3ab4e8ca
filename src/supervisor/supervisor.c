#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <time.h>

#include "profile/retime.h"
#include "supervisor/family.h"
#include "supervisor/lapses.h"
#include "supervisor/linked/plans.h"
#include "supervisor/procfs.h"
#include "supervisor/scans.h"
#include "views/notices.h"
#include "views/ticker.h"

enum {
    /* Naming stops for the next tick after this long, so that a huge binary delays none for long.
     */
    NAMING_NS = 30000000,
    /* Looking for leaks takes at most one part in this many of a core. */
    LOOK_THRIFT = 1000,
    /* With no children to wait for, this is how long a daemon has to check in after its parent. */
    LINGER_MS = 500,
    /* After a failed write, the whole file is tried again at this interval. */
    RETRY_MS = 30000,
    /* So that a storm of them does not put off the ticks. */
    MOST_VISITS_AT_ONCE = 4096,
    /* A shorter run would feel the time that compacting its recording takes. */
    COMPACTED_FROM_MS = 60000,
};

struct supervisor {
    const struct supervision *setup;
    struct profile *profile;
    struct family family;
    struct inbox *inbox;
    struct alarms alarms;
    struct scans *scans;
    struct plans plans;
    struct intern told; /* programs, with why they cannot be tracked */
    uint64_t tick_after_ms, judge_after_ms, retry_after_ms;
    bool failing;
    unsigned nameless_marks;
    int copy; /* the recording as of the latest tick, in memory; or -1 */
};

uint64_t supervisor_period_ms(uint64_t age_ms)
{
    return (uint64_t)fmin(fmax((double)age_ms / 128, 100), 10e3);
}

static uint64_t now_ms(const struct supervisor *supervisor)
{
    return (clock_ns(CLOCK_MONOTONIC) - supervisor->setup->origin_ns) / 1000000;
}

static void name_frames(struct supervisor *supervisor, bool all)
{
    struct profile *profile = supervisor->profile;
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + NAMING_NS;
    progress_step("naming frames", profile->frames.count);
    while (profile->named_frames < profile->frames.count &&
           (all || clock_ns(CLOCK_MONOTONIC) < deadline_ns)) {
        progress_at(profile->named_frames);
        symbols_name_next(supervisor->family.run.symbols, profile);
    }
    if (profile->named_frames == profile->frames.count)
        symbols_tidy(supervisor->family.run.symbols);
}

static void tell_of_blindness(struct supervisor *supervisor)
{
    FOR_EACH(each, supervisor->profile->processes) {
        const struct process *process = *each;
        uint64_t key[] = {(uintptr_t)process->program, process->blind};
        uint32_t told = supervisor->told.count;
        bool said_at_start = process->pid == supervisor->setup->pid && supervisor->setup->blind;
        if (process->blind && intern_number(&supervisor->told, key, sizeof key) == told &&
            !said_at_start)
            notice_blind(process->name, process->blind);
    }
}

static void save(struct supervisor *supervisor, bool renumbered, bool urgent)
{
    struct error error;
    uint64_t now = LAST(supervisor->profile->ticks);
    if (!supervisor->setup->recorder ||
        (supervisor->failing && !urgent && now < supervisor->retry_after_ms))
        return;
    bool saved = recorder_save(supervisor->setup->recorder, supervisor->profile,
                               renumbered || supervisor->profile->renamed, &error);
    supervisor->profile->renamed = false;
    if (!saved && !supervisor->failing)
        notice("%s; the program runs on, and the recording catches up when it can", error.message);
    supervisor->failing = !saved;
    supervisor->retry_after_ms = now + (now < RETRY_MS ? now : RETRY_MS);
}

static void judge(struct supervisor *supervisor)
{
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), now = LAST(supervisor->profile->ticks);
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, supervisor->profile, &(struct selection){.findings_only = true});
    alarms_update(&supervisor->alarms, &analysis);
    scans_heed(supervisor->scans, &analysis);
    supervisor->setup->observer.judged(supervisor->setup->observer.context, &analysis,
                                       &supervisor->alarms);
    uint64_t rest_ms = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * LOOK_THRIFT / 1000000;
    /* A young run cannot afford to be thrifty, or its alarms would come after its end. */
    supervisor->judge_after_ms =
        now + (uint64_t)fmax((double)alarms_period_ms(now), fmin((double)rest_ms, (double)now / 8));
}

static int open_recording(struct supervisor *supervisor)
{
    struct recorder *recorder = supervisor->setup->recorder;
    int recording = recorder ? recorder_reopen(recorder) : -1;
    if (recording >= 0)
        return recording;
    /* With no file to pass, one copy serves all who ask before the next tick. */
    if (supervisor->copy < 0)
        supervisor->copy = recording_in_memory(supervisor->profile);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", supervisor->copy);
    return open(link, O_RDONLY | O_CLOEXEC);
}

/* An urgent tick is for somebody who is waiting to read it. */
static void tick_and_mark(struct supervisor *supervisor, bool urgent, const char *mark)
{
    struct profile *profile = supervisor->profile;
    bool renumbered = !scans_are_busy(supervisor->scans) && profile_needs_coarsening(profile);
    if (renumbered) {
        profile_coarsen(profile);
        family_forget_tracks(&supervisor->family);
    }
    uint64_t now = now_ms(supervisor);
    now = now > LAST(profile->ticks) ? now : LAST(profile->ticks) + 1;
    PUSH(profile->ticks, now);
    close_at(&supervisor->copy);
    supervisor->copy = -1;
    supervisor->family.turned_away |= inbox_overflowed(supervisor->inbox);
    family_tick(&supervisor->family);
    AUTO_CLOSE int asker = scans_collect(supervisor->scans);
    lapses_move(profile);
    if (mark)
        PUSH(profile->marks, (struct mark){now, profile_text(profile, mark)});
    tell_of_blindness(supervisor);
    name_frames(supervisor, urgent);
    save(supervisor, renumbered, urgent);
    if (asker >= 0) {
        AUTO_CLOSE int recording = open_recording(supervisor);
        channel_send(asker, (struct channel_message){.request = CHANNEL_SCAN}, recording);
    }
    scans_start_when_due(supervisor->scans);
    if (!urgent && now >= supervisor->judge_after_ms &&
        profile->named_frames == profile->frames.count)
        judge(supervisor);
    supervisor->setup->observer.tick(supervisor->setup->observer.context, profile);
    notices_try();
    if (!urgent)
        supervisor->tick_after_ms = now + supervisor_period_ms(now);
}

static void tick(struct supervisor *supervisor, bool urgent)
{
    tick_and_mark(supervisor, urgent, NULL);
}

/* An epoch is paused as a whole or not at all, so one ends here. */
static void set_paused(struct supervisor *supervisor, bool paused)
{
    if (paused != (supervisor->family.pause != SEGMENT_COLLECTING))
        tick_and_mark(supervisor, true, paused ? "pause" : "resume");
    else
        tick(supervisor, true);
    family_set_paused(&supervisor->family, paused);
}

static void answer(struct supervisor *supervisor, const struct visit *visit)
{
    AUTO_CLOSE int connection = visit->connection, file = visit->file, recording = -1;
    struct channel_message reply = {.request = visit->request};
    switch (visit->request) {
    case CHANNEL_SNAPSHOT:
    case CHANNEL_PEEK:
        if (visit->request == CHANNEL_SNAPSHOT || !profile_last_tick(supervisor->profile))
            tick(supervisor, true);
        recording = open_recording(supervisor);
        break;
    case CHANNEL_PAUSE:
    case CHANNEL_RESUME:
        set_paused(supervisor, visit->request == CHANNEL_PAUSE);
        break;
    case CHANNEL_MARK:
        if (!*visit->text)
            snprintf(reply.text, sizeof reply.text, "mark-%u", ++supervisor->nameless_marks);
        tick_and_mark(supervisor, true, *visit->text ? visit->text : reply.text);
        break;
    case CHANNEL_SCAN:
        scans_ask(supervisor->scans, (pid_t)strtol(visit->text, NULL, 10),
                  take_descriptor(&connection));
        tick(supervisor, true);
        return;
    case CHANNEL_PLAN:
        plans_answer(&supervisor->plans, connection, file);
        return;
    default:
        return;
    }
    channel_send(connection, reply, recording);
}

static void serve_visits(struct supervisor *supervisor)
{
    struct visit visit;
    for (int served = 0; served < MOST_VISITS_AT_ONCE && inbox_next(supervisor->inbox, &visit);
         served++) {
        if (visit.request != CHANNEL_CHECK_IN)
            answer(supervisor, &visit);
        else if (!family_add(&supervisor->family, visit.check_in, now_ms(supervisor)))
            supervisor->profile->brief_processes++;
    }
}

static void hear_relay(struct supervisor *supervisor)
{
    struct relay_news news;
    while (read(supervisor->setup->relay->news[0], &news, sizeof news) == sizeof news)
        family_hear_of(&supervisor->family, news);
}

/* One end at a time, since handling one may free the follower that another refers to. */
static bool serve_events(struct supervisor *supervisor, int timeout_ms)
{
    struct pollfd ready[] = {{supervisor->family.epoll, POLLIN},
                             {supervisor->setup->relay->news[0], POLLIN},
                             {inbox_descriptor(supervisor->inbox), POLLIN},
                             {scans_awaited(supervisor->scans), POLLIN}};
    if (poll(ready, COUNT_OF(ready), timeout_ms) == 0 && timeout_ms)
        return false;
    /* A process's check-in must be heard before its end is. */
    serve_visits(supervisor);
    if (ready[1].revents)
        hear_relay(supervisor);
    struct epoll_event event;
    int ends = ready[0].revents ? epoll_wait(supervisor->family.epoll, &event, 1, 0) : 0;
    if (ends < 0)
        lapses_note("wait for processes to end");
    if (ends > 0)
        family_end(&supervisor->family, event.data.ptr, now_ms(supervisor));
    else if (ready[3].revents)
        tick(supervisor, true);
    return ends > 0;
}

static void run_loop(struct supervisor *supervisor)
{
    uint64_t alive_ms = 0, end_ms = supervisor->setup->duration_ms ?: UINT64_MAX;
    while (!supervisor->setup->relay->is_over) {
        uint64_t now = now_ms(supervisor), wake = supervisor->tick_after_ms;
        if (relay_is_parent(supervisor->setup->relay) || family_has_living(&supervisor->family))
            alive_ms = 0;
        else if (!alive_ms)
            alive_ms = now + 1;
        if (now >= end_ms || (alive_ms && now >= alive_ms + LINGER_MS))
            break;
        if (alive_ms)
            wake = alive_ms + LINGER_MS;
        wake = wake < end_ms ? wake : end_ms;
        /* Ticks that are overdue must not keep the ends of processes from being heard. */
        bool has_ended = serve_events(supervisor, now < wake ? (int)(wake - now) : 0);
        if (now >= wake && (!has_ended || now >= wake + supervisor_period_ms(now)))
            tick(supervisor, false);
    }
    for (uint32_t left = 2 * supervisor->family.followers.count + 8;
         left && serve_events(supervisor, 0); left--)
        continue;
}

struct profile *supervise(const struct supervision *supervision, bool *saved)
{
    struct profile *profile = profile_new();
    struct supervisor supervisor = {
        .setup = supervision,
        .profile = profile,
        .inbox = inbox_open(supervision->listener, supervision->pid),
        .copy = -1,
        .alarms = {.confirmed = notice_confirmed, .withdrawn = notice_withdrawn},
        .tick_after_ms = supervisor_period_ms(0),
        .judge_after_ms = (uint64_t)LEAST_FINDING_MS,
    };
    enum relay_mode mode = supervision->relay->mode;
    supervisor.family = (struct family){
        .run = {.profile = profile,
                .symbols = symbols_new((struct symbols_search){0}),
                .origin_ns = supervision->origin_ns,
                .force_gc_ms = supervision->force_gc_ms,
                .own_filters = procfs_status(getpid()).seccomp_filters,
                .channel_name = supervision->listener->name},
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .root = supervision->pid,
        .root_program = supervision->program,
        .root_is_blind = supervision->blind,
        .attached = mode == RELAY_ATTACHED,
        .filters = procfs_status(supervision->pid).seccomp_filters,
        .starts_paused = supervision->paused,
        .pause = supervision->paused ? SEGMENT_STARTED_PAUSED : SEGMENT_COLLECTING,
        .relay = supervision->relay,
    };
    supervisor.scans = scans_new(&supervisor.family, supervision->never_scans);
    profile->awaits_end = true;
    profile->start_unix_ms = clock_ns(CLOCK_REALTIME) / 1000000 - now_ms(&supervisor);
    if (getrandom(profile->run_id, sizeof profile->run_id, 0) < 0)
        memcpy(profile->run_id, &profile->start_unix_ms, sizeof profile->start_unix_ms);
    family_add(&supervisor.family, (struct check_in){supervision->pid}, 0);

    supervision->observer.start(supervision->observer.context, profile,
                                supervision->listener->name);
    run_loop(&supervisor);
    /* The terminal is no longer the program's, and the user is waiting for the report. */
    if (mode != RELAY_DETACHED)
        ticker_start();
    profile->finished = true;
    tick(&supervisor, true);
    scans_free(supervisor.scans);
    if (mode == RELAY_ATTACHED)
        family_let_go(&supervisor.family);
    if (supervision->recorder && LAST(profile->ticks) >= COMPACTED_FROM_MS)
        recorder_compact(supervision->recorder, profile);

    *saved = supervision->recorder && !supervisor.failing;
    inbox_close(supervisor.inbox);
    plans_release(&supervisor.plans);
    alarms_release(&supervisor.alarms);
    family_release(&supervisor.family);
    symbols_free(supervisor.family.run.symbols);
    intern_free(&supervisor.told);
    close(supervisor.family.epoll);
    return profile;
}
