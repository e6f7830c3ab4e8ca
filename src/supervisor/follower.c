#include "supervisor/follower.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "supervisor/budget.h"
#include "supervisor/inspect.h"
#include "supervisor/pidfd.h"
#include "supervisor/procfs.h"
#include "supervisor/residency.h"

enum {
    LIMIT_PERIOD_MS = 60000,
    /* Enough for the loader to reach the tracker. */
    START_CPU_NS = 100000000,
    /* A sixteenth of the least growth that counts in a mapping, which is one step of its floor. */
    SAME_TOTAL_BYTES = 32 << 10,
    /* While the total stays within that, counts of the pages are this part of the age apart. */
    RECOUNTS_PER_AGE = 8,
};

struct follower *follower_new(struct run_context *run, struct check_in check_in, bool is_root,
                              uint64_t now_ms)
{
    AUTO_CLOSE int pidfd = pidfd_for(check_in.pid);
    if (pidfd < 0 && errno == ESRCH && !is_root) {
        segment_unmap(check_in.segment);
        return NULL;
    }
    /* With descriptors running short, ticks will have to notice its end. */
    if (pidfd >= sysconf(_SC_OPEN_MAX) / 4)
        close(take_descriptor(&pidfd));
    struct follower *follower = xcalloc(1, sizeof *follower);
    *follower = (struct follower){.run = run,
                                  .pid = check_in.pid,
                                  .thread = check_in.pid,
                                  .pidfd = take_descriptor(&pidfd),
                                  .segment = check_in.segment,
                                  .said = check_in.blind,
                                  .start_ms = now_ms};
    if (clock_getcpuclockid(check_in.pid, &follower->cpu_clock) != 0)
        follower->cpu_clock = 0;
    return follower;
}

static void stop_collecting(struct follower *follower)
{
    runtimes_stop(&follower->runtimes);
    modules_release(&follower->modules, follower->run->symbols);
    residency_free(follower->residency);
    collector_free(follower->collector);
    follower->residency = NULL;
    follower->collector = NULL;
}

void follower_free(struct follower *follower)
{
    stop_collecting(follower);
    segment_unmap(follower->segment);
    close_at(&follower->pidfd);
    memory_limit_release(&follower->limit);
    free(follower->pages.lazy.items);
    free(follower->charge.files.items);
    free(follower->image);
    free(follower);
}

/*
 * The loader's name for a library may be relative, and is the process's view of the file system. Of
 * the ways to the file, those that reach the very one that is mapped come first.
 */
static uint32_t open_module(struct follower *follower, const struct segment_module *shared)
{
    struct run_context *run = follower->run;
    const char *path = *shared->path ? shared->path : follower->process->program;
    /* A program that was started as an argument of the loader has that for its executable. */
    bool through_loader = !*shared->path && inspect_is_loader(path);
    bool is_exact = !through_loader && path[0] == '/' && strlen(path) < sizeof shared->path - 1;
    uint32_t module = 0;
    if (is_exact || starts_with(path, "linux-vdso")) {
        module = profile_module(run->profile, path, shared->build_id, shared->build_id_size);
        if (symbols_offer(run->symbols, run->profile, module, NULL))
            return module;
    }
    AUTO_MAPPINGS struct mappings mappings = procfs_mappings(follower->thread, "maps");
    struct mapping mapped = {0};
    FOR_EACH(mapping, mappings.all)
        if (mapping->start == shared->start && mapping->path[0] == '/')
            mapped = *mapping;
    if (!module) {
        path = mapped.path ?: path;
        module = profile_module(run->profile, path, shared->build_id, shared->build_id_size);
    }
    AUTO_FREE char *direct = *shared->path ? xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                       follower->thread, mapped.start, mapped.end)
                                           : xasprintf("/proc/%d/exe", follower->thread);
    AUTO_FREE char *rooted =
        xasprintf("/proc/%d/%s/%s", follower->thread, path[0] == '/' ? "root" : "cwd", path);
    const char *ways[] = {shared->build_id_size ? direct : NULL, rooted, path};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        symbols_offer(run->symbols, run->profile, module, ways[i]);
    return module;
}

static uint32_t find_module(void *context, const struct segment_module *shared)
{
    struct follower *follower = context;
    uint32_t module = open_module(follower, shared);
    modules_hold(&follower->modules, follower->run->symbols,
                 (struct used_module){module, shared->start});
    return module;
}

static const char *find_thread_name(void *context, int32_t tid)
{
    struct follower *follower = context;
    AUTO_FREE char *name = procfs_thread_name(follower->pid, tid);
    return profile_text(follower->run->profile, name);
}

/* Its file may have been deleted, or lie in a root of its own. */
static enum blind inspect(const struct follower *follower, const char *program)
{
    struct run_context *run = follower->run;
    uint32_t number = intern_number(&run->programs, program, strlen(program));
    if (number == run->program_blindness.count) {
        AUTO_FREE char *running = xasprintf("/proc/%d/exe", follower->thread);
        PUSH(run->program_blindness,
             inspect_program(access(program, R_OK) == 0 ? program : running));
    }
    return run->program_blindness.items[number];
}

/* A few lost samples hide nothing, since a leak that matters has many. */
static bool has_lost_much(const struct process *process)
{
    return process->samples_lost > process->samples_taken / 100;
}

/* Whether a runtime's heap can be seen is for follow_runtimes to say. */
static enum blind blindness_of(const struct follower *follower)
{
    enum blind inspected = runtimes_may_lift(follower->inspected) ? BLIND_NOT : follower->inspected;
    if (!follower->segment)
        return follower->said == BLIND_BUSY ? inspected ?: BLIND_BUSY : follower->said ?: inspected ?: BLIND_UNKNOWN;
    /* It has checked in, so whatever else its file suggests, the tracker was loaded. */
    if (inspected == BLIND_GO)
        return inspected;
    return segment_blindness(follower->segment->blind)
               ?: follower->met ?: has_lost_much(follower->process) ? BLIND_FULL : BLIND_NOT;
}

static struct status read_status(struct follower *follower)
{
    struct status status = procfs_status(follower->pid);
    follower->thread =
        status.alive && !status.has_memory ? procfs_living_thread(follower->pid) : follower->pid;
    return follower->thread == follower->pid ? status : procfs_status(follower->thread);
}

/*
 * A sleeping process can still lose pages to the kernel, or adopt an orphan. And some kernels count
 * CPU time coarsely, so that only its samples show that it has run.
 */
void follower_look(struct follower *follower, uint64_t now_ms)
{
    uint64_t cpu_ns = follower->cpu_clock ? clock_ns(follower->cpu_clock) : 0;
    follower->looked = !cpu_ns || cpu_ns != follower->looked_cpu_ns || follower->allocating ||
                       !follower->process || follower->end_ms || now_ms >= follower->look_after_ms;
    if (!follower->looked)
        return;
    follower->looked_cpu_ns = cpu_ns;
    follower->awaits_census = true;
    follower->status = follower->end_ms ? (struct status){0} : read_status(follower);
    follower->look_after_ms = now_ms + (uint64_t)fmin(2. * (double)now_ms + 1000, LIMIT_PERIOD_MS);
}

void follower_enrol(struct follower *follower, const char *program)
{
    struct run_context *run = follower->run;
    struct segment *segment = follower->segment;
    struct status status = follower->status;
    AUTO_FREE char *own = segment ? xstrndup(segment->program, sizeof segment->program - 1)
                                  : procfs_link(follower->thread, "exe");
    program = own ?: program;
    AUTO_FREE char *name = segment ? xstrndup(segment->name, sizeof segment->name - 1)
                                   : xstrdup(*program ? base_name(program) : status.name);
    follower->process =
        profile_add_process(run->profile, (struct process){.pid = follower->pid,
                                                           .parent_pid = status.parent,
                                                           .name = name,
                                                           .program = program,
                                                           .start_ms = follower->start_ms});
    follower->inspected = inspect(follower, program);
    follower->seccomp_filters = run->own_filters;
    if (!segment && !follower->inspected && status.seccomp_filters > run->own_filters &&
        (!follower->said || follower->said == BLIND_BUSY))
        follower->said = BLIND_SANDBOX;
    if (!segment)
        return;
    follower->image = xstrdup(program);
    follower->collector =
        collector_new(run->profile, follower->process, segment, run->origin_ns,
                      (struct collector_host){find_module, find_thread_name, follower});
    follower->residency = residency_new(run->profile, follower->collector, segment);
}

bool follower_is_starting(const struct follower *follower)
{
    return follower->status.is_working && follower->looked_cpu_ns < START_CPU_NS;
}

static void measure_cpu(struct follower *follower, uint64_t epoch_ms)
{
    uint64_t cpu_ns = follower->looked_cpu_ns;
    follower->cpu_share = cpu_ns > follower->cpu_ns
                              ? (double)(cpu_ns - follower->cpu_ns) / 1e6 / (double)epoch_ms
                              : 0;
    follower->cpu_ns = cpu_ns;
    follower->allocating = follower->process->samples_taken != follower->samples;
    follower->samples = follower->process->samples_taken;
}

static void follow_runtimes(struct follower *follower, struct gauge *gauge, bool alive,
                            double spare_share)
{
    struct run_context *run = follower->run;
    struct runtime_host host = {.profile = run->profile,
                                .process = follower->process,
                                .collector = follower->collector,
                                .residency = follower->residency,
                                .segment = follower->segment,
                                .symbols = run->symbols,
                                .force_gc_ms = run->force_gc_ms};
    enum blind blind =
        runtimes_tick(&follower->runtimes, &host, follower->inspected,
                      (struct runtime_tick){alive, follower->cpu_share, spare_share}, gauge);
    follower->process->blind = follower->process->blind ?: blind;
}

/* With the same total, pages may still have been copied, lazily freed or moved, if it has run. */
static bool pages_may_differ(const struct follower *follower, uint64_t bytes, uint64_t now_ms)
{
    if (!follower->measured_bytes ||
        llabs((long long)(bytes - follower->measured_bytes)) > SAME_TOTAL_BYTES)
        return true;
    return follower->looked_cpu_ns != follower->measured_cpu_ns &&
           (now_ms >= follower->measure_by_ms || follower->charge.is_forked ||
            follower->pages.lazy.count ||
            (follower->residency && residency_awaits_count(follower->residency)));
}

static void count_pages(struct follower *follower, const struct status *status, double spare_share)
{
    uint64_t now_ms = LAST(follower->run->profile->ticks);
    uint64_t bytes = status->anonymous_bytes + status->shared_bytes;
    if (!status->has_memory || follower->is_copied || now_ms < follower->measure_after_ms ||
        !pages_may_differ(follower, bytes, now_ms))
        return;
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    __attribute__((cleanup(page_count_release))) struct page_count count;
    enum page_result result = pages_count(&count, &follower->pages, follower->thread, status,
                                          runtimes_heap(follower->segment));
    if (result == PAGES_COUNTED) {
        charge_count(&follower->charge, &count.mappings, status);
        if (follower->residency)
            residency_measure(follower->residency, &count, follower->thread);
    } else if (result == PAGES_REFUSED && follower->residency &&
               residency_has_sites(follower->residency)) {
        follower->met = BLIND_HIDDEN;
    }
    double cost_ms = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 1e6;
    follower->measure_after_ms =
        now_ms + (uint64_t)budget_rest_ms(now_ms - follower->start_ms, cost_ms, follower->cpu_share,
                                          spare_share);
    follower->measured_cpu_ns = follower->looked_cpu_ns;
    follower->measure_by_ms = now_ms + (now_ms - follower->start_ms) / RECOUNTS_PER_AGE;
    follower->measured_bytes = result == PAGES_MISSED ? 0 : bytes;
}

static void read_limit(struct follower *follower, uint64_t now_ms)
{
    memory_limits_read(&follower->run->limits, &follower->limit, follower->thread, now_ms);
    follower->process->memory_limit = follower->limit.bytes;
    follower->process->memory_used = follower->limit.used_bytes;
    follower->limit_after_ms =
        now_ms + (now_ms < LIMIT_PERIOD_MS ? now_ms / 2 + 1000 : LIMIT_PERIOD_MS);
}

void follower_set_ending(struct follower *follower, int wait_status)
{
    follower->ending = WIFSIGNALED(wait_status)
                           ? (struct ending){ENDING_SIGNAL, (uint8_t)WTERMSIG(wait_status)}
                           : (struct ending){ENDING_EXIT, (uint8_t)WEXITSTATUS(wait_status)};
}

static struct ending ending_of(struct follower *follower)
{
    int wait_status;
    if (!follower->ending.how && pidfd_wait_status(follower->pidfd, &wait_status))
        follower_set_ending(follower, wait_status);
    struct ending ending = follower->ending;
    ending.oom_killed = ending.how == ENDING_SIGNAL && ending.number == SIGKILL &&
                        memory_limit_saw_oom_kill(&follower->limit);
    return ending;
}

/* The tracker's private table fills as samples are taken, which is no growth of the program's. */
static double table_bytes(const struct follower *follower)
{
    uint32_t samples = follower->segment ? atomic_load(&follower->segment->samples_used) : 0;
    return lesser(samples, SEGMENT_SAMPLES) * sizeof(struct segment_sample);
}

void follower_tick(struct follower *follower, double spare_share)
{
    struct process *process = follower->process;
    const uint64_t *now_ms = &LAST(follower->run->profile->ticks);
    struct gauge gauge = process->gauges.count ? LAST(process->gauges) : (struct gauge){0};
    gauge.epoch = profile_last_tick(follower->run->profile);
    process->end_ms = follower->end_ms;
    if (follower->exited)
        process->ending = ending_of(follower);

    struct status status = follower->end_ms ? (struct status){0} : follower->status;
    double resident = status.has_memory
                          ? greater((double)status.anonymous_bytes - table_bytes(follower), 0)
                          : gauge.meters[METER_RESIDENT].last;
    gauge.meters[METER_RESIDENT] = (struct reading){resident, resident, resident};
    if (status.lacks_memory)
        follower->met = BLIND_NO_RSS;
    /* The tracker sees filters that are installed through libc. This is for those that are not. */
    if (follower->segment && status.seccomp_filters > follower->seccomp_filters)
        atomic_store(&follower->segment->sandboxed, 1);
    if (status.alive && follower->looked && *now_ms >= follower->limit_after_ms)
        read_limit(follower, *now_ms);

    bool damaged = follower->collector && !collector_tick(follower->collector, &gauge);
    if (damaged)
        stop_collecting(follower);
    else
        process->blind = blindness_of(follower);
    if (follower->residency)
        residency_follow(follower->residency);
    count_pages(follower, &status, spare_share);
    if (follower->residency)
        residency_fill(follower->residency, &gauge);
    charge_fill(&follower->charge, &status, &gauge);
    if (follower->looked)
        modules_review(&follower->modules, follower->run->symbols, follower->thread, *now_ms);
    measure_cpu(follower, now_ms[0] - now_ms[-1]);
    if (follower->segment && follower->collector)
        follow_runtimes(follower, &gauge, status.has_memory, spare_share);
    PUSH(process->gauges, gauge);
    if (damaged && !follower->end_ms) {
        /* What was seen so far still stands. From here on it counts as another process. */
        process->end_ms = follower->start_ms = *now_ms;
        segment_unmap(follower->segment);
        follower->segment = NULL;
        follower->process = NULL;
        follower->said = BLIND_DAMAGED;
    }
}

/* A setuid program hides its file and its maps, but not its name, nor that the segment has gone. */
static bool seems_to_have_left(const struct follower *follower)
{
    struct status status = procfs_status(follower->thread);
    return status.has_memory && !status.shared_bytes && !follower->allocating &&
           !starts_with(follower->process->name, status.name);
}

bool follower_has_left(struct follower *follower)
{
    if (!follower->image || !follower->process)
        return false;
    AUTO_FREE char *image = procfs_link(follower->thread, "exe");
    if (!image)
        return errno == EACCES && seems_to_have_left(follower);
    /* One that takes no samples may have started the same executable again. */
    if (equals(image, follower->image) && follower->allocating)
        return false;
    /* The file may only have been renamed. */
    AUTO_FREE char *maps = procfs_read(follower->thread, "maps");
    /* The list stops short if the process exits meanwhile. */
    if (maps && *maps && !contains(maps, follower->run->channel_name))
        return procfs_status(follower->thread).has_memory;
    free(follower->image);
    follower->image = xstrdup(image);
    return false;
}
