#include "supervisor/family.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "supervisor/budget.h"
#include "supervisor/procfs.h"
#include "views/notices.h"

enum {
    /* A process that has not checked in by now is not going to. */
    PATIENCE_MS = 1000,
    /* So a process that lives long enough to be judged, a quarter of the run, is always found. */
    CENSUSES_PER_AGE = 8,
};

struct follower *family_find(const struct family *family, pid_t pid)
{
    FOR_EACH(follower, family->followers)
        if ((*follower)->pid == pid && !(*follower)->end_ms)
            return *follower;
    return NULL;
}

static void drop(struct family *family, struct follower *follower)
{
    FOR_EACH(each, family->followers) {
        if (*each == follower) {
            memmove(each, each + 1, (size_t)(&LAST(family->followers) - each) * sizeof *each);
            family->followers.count--;
            break;
        }
    }
    follower_free(follower);
}

/* One that no tick has seen leaves no trace but a count, so that a busy script costs little. */
static void retire(struct family *family, struct follower *follower, uint64_t now_ms, bool keep)
{
    epoll_ctl(family->epoll, EPOLL_CTL_DEL, follower->pidfd, NULL);
    follower->end_ms = now_ms ?: 1;
    if (!follower->process && !keep)
        drop(family, follower);
}

void family_end(struct family *family, struct follower *follower, uint64_t now_ms)
{
    bool is_root = follower->pid == family->root;
    follower->exited = true;
    family->run.profile->brief_processes += !follower->process && !is_root;
    retire(family, follower, now_ms, is_root);
}

void family_hear_of(struct family *family, struct relay_news news)
{
    /* Of those with one pid, the last is the program that ended. */
    for (uint32_t i = family->followers.count; i--;) {
        if (family->followers.items[i]->pid == news.pid) {
            follower_set_ending(family->followers.items[i], news.wait_status);
            return;
        }
    }
}

/* A forked child has its parent's state, which may be the program's own choice. */
static void align_pause(const struct family *family, struct segment *segment)
{
    uint32_t stale = family->pause == SEGMENT_PAUSED ? SEGMENT_COLLECTING : SEGMENT_STARTED_PAUSED;
    if (atomic_compare_exchange_strong(&segment->paused, &stale, family->pause))
        collector_poke(segment);
}

void family_set_paused(struct family *family, bool paused)
{
    family->pause = paused ? SEGMENT_PAUSED : SEGMENT_COLLECTING;
    FOR_EACH(follower, family->followers) {
        if (!(*follower)->segment)
            continue;
        atomic_store(&(*follower)->segment->paused, family->pause);
        collector_poke((*follower)->segment);
    }
}

void family_let_go(struct family *family)
{
    FOR_EACH(follower, family->followers) {
        if (!(*follower)->segment)
            continue;
        atomic_store(&(*follower)->segment->released, 1);
        collector_poke((*follower)->segment);
    }
}

bool family_add(struct family *family, struct check_in check_in, uint64_t now_ms)
{
    struct follower *follower =
        follower_new(&family->run, check_in, check_in.pid == family->root, now_ms);
    if (!follower)
        return false;
    struct follower *earlier = family_find(family, check_in.pid);
    if (earlier)
        retire(family, earlier, now_ms, false);
    PUSH(family->followers, follower);
    /* Most forks are brief, and their segments are never touched. */
    if (follower->segment && (family->pause || family->starts_paused))
        align_pause(family, follower->segment);
    struct epoll_event event = {EPOLLIN, {.ptr = follower}};
    if (follower->pidfd >= 0 &&
        epoll_ctl(family->epoll, EPOLL_CTL_ADD, follower->pidfd, &event) != 0)
        close(take_descriptor(&follower->pidfd));
    return true;
}

/* The tracker of an attach does not survive an exec. */
static void part_with_leavers(struct family *family, uint64_t now_ms)
{
    FOR_EACH(each, family->followers) {
        struct follower *follower = *each;
        if (follower->end_ms || !follower->segment ||
            !(atomic_load(&follower->segment->released) || follower_has_left(follower)))
            continue;
        if (follower->pid == family->root)
            notice("process %d %s, and is no longer tracked", follower->pid,
                   atomic_load(&follower->segment->released) ? "has lost its way to heaptrend"
                                                             : "has started another program");
        retire(family, follower, now_ms, true);
    }
}

static bool is_member(const struct family *family, pid_t pid)
{
    struct status status = procfs_status(pid);
    return status.alive &&
           !(family->scanner && (pid == family->scanner || status.tracer == family->scanner));
}

/* Finds the descendants that the tracker never reached, so that they are reported and not missed.
 */
static void find_unreached(struct family *family, uint64_t now_ms)
{
    AUTO_FREE pid_list found = {0}, left = {0};
    FOR_EACH(each, family->followers) {
        if ((*each)->end_ms || !(*each)->awaits_census)
            continue;
        (*each)->awaits_census = false;
        procfs_children((*each)->pid, &found);
        if (follower_has_left(*each))
            PUSH(left, (*each)->pid);
    }
    relay_children(family->relay, &found);
    enum blind guess = family->turned_away ? BLIND_BUSY : BLIND_NOT;
    FOR_EACH(pid, left)
        family_add(family, (struct check_in){*pid, .blind = guess}, now_ms);
    /* Their own children are found in the same pass. */
    for (uint32_t i = 0; i < found.count; i++) {
        pid_t pid = found.items[i];
        if (!family_find(family, pid) && is_member(family, pid) &&
            family_add(family, (struct check_in){pid, .blind = guess}, now_ms))
            procfs_children(pid, &found);
    }
}

static void take_census(struct family *family, uint64_t now_ms)
{
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), most_ms = now_ms / CENSUSES_PER_AGE;
    if (family->attached)
        part_with_leavers(family, now_ms);
    else
        find_unreached(family, now_ms);
    family->turned_away = false;
    /* At most a ten-thousandth of a core, once the start is past. */
    uint64_t pause_ms = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 100;
    family->census_after_ms = now_ms + (pause_ms < most_ms ? pause_ms : most_ms);
}

static void share_budget(struct family *family, uint64_t now_ms)
{
    unsigned allocating = 0;
    FOR_EACH(follower, family->followers)
        allocating += (*follower)->allocating;
    FOR_EACH(each, family->followers) {
        struct follower *follower = *each;
        if (follower->collector && follower->looked)
            collector_steer(follower->collector,
                            budget_sampling_ppm(now_ms, follower->cpu_share,
                                                allocating + !follower->allocating));
    }
}

static void enrol_when_due(struct family *family, struct follower *follower, uint64_t now_ms)
{
    bool is_root = follower->pid == family->root;
    bool has_spoken = follower->segment || (follower->said && follower->said != BLIND_BUSY);
    if (follower->process)
        return;
    /* One that has ended unheard was too brief to matter, unless it names the run. */
    bool is_due = has_spoken || (is_root && (follower->end_ms || family->root_is_blind));
    if (!is_due && (follower->end_ms || now_ms < follower->start_ms + PATIENCE_MS ||
                    follower_is_starting(follower)))
        return;
    follower_enrol(follower, is_root ? family->root_program : "");
    follower->charge.is_forked =
        family_find(family, follower->process->parent_pid) && procfs_is_forked(follower->pid);
}

void family_tick(struct family *family)
{
    uint64_t now_ms = LAST(family->run.profile->ticks);
    double spare_share = budget_spare_share(now_ms) / (family->followers.count ?: 1);
    __attribute__((cleanup(file_charges_release))) struct file_charges files = {0};
    FOR_EACH(each, family->followers) {
        struct follower *follower = *each;
        follower_look(follower, now_ms);
        if (follower->pidfd < 0 && !follower->end_ms && !follower->status.alive) {
            follower->end_ms = now_ms;
            follower->exited = true;
        }
        enrol_when_due(family, follower, now_ms);
        if (family->attached)
            follower->seccomp_filters = family->filters;
        struct process *process = follower->process;
        if (!process)
            continue;
        follower_tick(follower, spare_share);
        file_charges_add(&files, &follower->charge, &LAST(process->gauges));
    }
    uint32_t kept = 0;
    FOR_EACH(each, family->followers) {
        if ((*each)->end_ms)
            follower_free(*each);
        else
            family->followers.items[kept++] = *each;
    }
    family->followers.count = kept;
    share_budget(family, now_ms);
    if (now_ms >= family->census_after_ms)
        take_census(family, now_ms);
}

void family_forget_tracks(struct family *family)
{
    FOR_EACH(follower, family->followers)
        if ((*follower)->collector)
            collector_forget_tracks((*follower)->collector);
}

bool family_has_living(const struct family *family)
{
    FOR_EACH(follower, family->followers)
        if (!(*follower)->end_ms)
            return true;
    return false;
}

void family_release(struct family *family)
{
    FOR_EACH(follower, family->followers)
        follower_free(*follower);
    free(family->followers.items);
    free(family->run.program_blindness.items);
    memory_limits_release(&family->run.limits);
    intern_free(&family->run.programs);
}
