#include "supervisor/follower.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "supervisor/budget.h"
#include "supervisor/ghc/heap.h"
#include "supervisor/inspect.h"
#include "supervisor/procfs.h"
#include "supervisor/residency.h"

enum {
    LIMIT_PERIOD_MS = 60000,
    /* GHC's runtime has shown itself by now, if it is going to. */
    RUNTIME_PATIENCE_MS = 1000,
    /* Tracing a Haskell heap gets this many times the share for asking the kernel. */
    TRACE_SHARES = 4,
};

/* Of a process's own CPU time, for tracing its Haskell heap; and of a core, from which it is busy.
 */
#define TRACE_CPU_SHARE 0.003
#define BUSY_SHARE 0.1

/* Without the seal the process could shrink the file, and a read here would raise SIGBUS. */
static struct segment *map_segment(int file)
{
    struct stat status;
    int seals = fcntl(file, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) != 0 ||
        status.st_size != sizeof(struct segment))
        return NULL;
    void *segment = mmap(NULL, sizeof(struct segment), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return segment == MAP_FAILED ? NULL : segment;
}

struct follower *follower_new(struct run_context *run, pid_t pid, int segment_file, uint64_t now_ms)
{
    AUTO_CLOSE int file = segment_file, pidfd = pidfd_open(pid, 0);
    if (pidfd < 0 && errno == ESRCH)
        return NULL;
    struct segment *segment = file < 0 ? NULL : map_segment(file);
    if (file >= 0 && !segment)
        return NULL;
    /* With descriptors running short, ticks will have to notice its end. */
    if (pidfd >= sysconf(_SC_OPEN_MAX) / 2)
        close(take_descriptor(&pidfd));
    struct follower *follower = xcalloc(1, sizeof *follower);
    *follower = (struct follower){.run = run,
                                  .pid = pid,
                                  .pidfd = take_descriptor(&pidfd),
                                  .segment = segment,
                                  .start_ms = now_ms};
    return follower;
}

static void stop_collecting(struct follower *follower)
{
    ghc_heap_free(follower->haskell);
    follower->haskell = NULL;
    modules_release(&follower->modules, follower->run->symbols);
    residency_free(follower->residency);
    collector_free(follower->collector);
    follower->residency = NULL;
    follower->collector = NULL;
}

void follower_free(struct follower *follower)
{
    stop_collecting(follower);
    if (follower->segment)
        munmap(follower->segment, sizeof *follower->segment);
    close_at(&follower->pidfd);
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
    AUTO_MAPPINGS struct mappings mappings = procfs_mappings(follower->pid, "maps");
    struct mapping mapped = {0};
    FOR_EACH(mapping, mappings.all)
        if (mapping->start == shared->start && mapping->path[0] == '/')
            mapped = *mapping;
    if (!module) {
        path = mapped.path ?: path;
        module = profile_module(run->profile, path, shared->build_id, shared->build_id_size);
    }
    AUTO_FREE char *direct = *shared->path ? xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                       follower->pid, mapped.start, mapped.end)
                                           : xasprintf("/proc/%d/exe", follower->pid);
    AUTO_FREE char *rooted =
        xasprintf("/proc/%d/%s/%s", follower->pid, path[0] == '/' ? "root" : "cwd", path);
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

static enum blind blindness_of(struct follower *follower, const char *program, struct status status)
{
    struct run_context *run = follower->run;
    uint32_t number = intern_number(&run->programs, program, strlen(program));
    if (number == run->program_blindness.count)
        PUSH(run->program_blindness, inspect_program(program));
    enum blind blind = run->program_blindness.items[number];
    if (follower->damaged)
        return BLIND_DAMAGED;
    if (!follower->segment)
        return blind
                   ?: status.seccomp_filters > procfs_status(getpid()).seccomp_filters
                      ? BLIND_SANDBOX
                      : BLIND_UNKNOWN;
    /* It has checked in, so whatever its file suggests, the tracker was loaded. */
    uint32_t flags = follower->segment->blind;
    follower->is_haskell = blind == BLIND_HASKELL;
    return blind == BLIND_GO || blind == BLIND_OWN_ALLOCATOR ? blind
           : flags & SEGMENT_BLIND_OWN_ALLOCATOR             ? BLIND_OWN_ALLOCATOR
           : flags & SEGMENT_BLIND_SIDE_DOORS                ? BLIND_SIDE_DOORS
                                                             : BLIND_NOT;
}

void follower_enrol(struct follower *follower, const char *program)
{
    struct run_context *run = follower->run;
    struct segment *segment = follower->segment;
    struct status status = procfs_status(follower->pid);
    AUTO_FREE char *own = segment ? xstrndup(segment->program, sizeof segment->program - 1)
                                  : procfs_link(follower->pid, "exe");
    program = own ?: program;
    AUTO_FREE char *name =
        segment ? xstrndup(segment->name, sizeof segment->name - 1) : xstrdup(base_name(program));
    follower->process = profile_add_process(
        run->profile, (struct process){.pid = follower->pid,
                                       .parent_pid = status.parent,
                                       .name = name,
                                       .program = program,
                                       .start_ms = follower->start_ms,
                                       .blind = blindness_of(follower, program, status)});
    follower->seccomp_filters = procfs_status(getpid()).seccomp_filters;
    if (!segment)
        return;
    follower->image = xstrdup(program);
    follower->collector =
        collector_new(run->profile, follower->process, segment, run->origin_ns,
                      (struct collector_host){find_module, find_thread_name, follower});
    follower->residency = residency_new(run->profile, follower->collector, segment, follower->pid);
}

static void measure_cpu(struct follower *follower, uint64_t epoch_ms)
{
    clockid_t clock;
    uint64_t cpu_ns = clock_getcpuclockid(follower->pid, &clock) == 0 ? clock_ns(clock) : 0;
    follower->cpu_share = cpu_ns > follower->cpu_ns
                              ? (double)(cpu_ns - follower->cpu_ns) / 1e6 / (double)epoch_ms
                              : 0;
    follower->cpu_ns = cpu_ns;
    follower->allocating = follower->process->samples_taken != follower->samples;
    follower->samples = follower->process->samples_taken;
}

static void follow_haskell(struct follower *follower, struct gauge *gauge, bool alive,
                           double spare_share)
{
    struct run_context *run = follower->run;
    struct segment *segment = follower->segment;
    if (!(segment->blind & SEGMENT_BLIND_HASKELL) &&
        !(follower->is_haskell &&
          LAST(run->profile->ticks) >= follower->start_ms + RUNTIME_PATIENCE_MS))
        return;
    if (!follower->haskell && segment->ghc.state == SEGMENT_GHC_COUNTED)
        follower->haskell = ghc_heap_new(run->profile, follower->process, follower->collector,
                                         segment, run->force_gc_ms);
    /* A program at rest has cores to spare and seldom collects. A busy one pays by its own time. */
    double rest = fmax(1 - follower->cpu_share / BUSY_SHARE, 0);
    double share = TRACE_SHARES * spare_share * rest + TRACE_CPU_SHARE * follower->cpu_share;
    if (follower->haskell)
        ghc_heap_tick(follower->haskell,
                      (struct ghc_tick){alive, follower->cpu_share > 0, share,
                                        residency_haskell_bytes(follower->residency)},
                      gauge);
    enum blind *blind = &follower->process->blind;
    if (!*blind || *blind == BLIND_HASKELL)
        *blind = ghc_heap_blindness(segment, follower->haskell);
}

void follower_tick(struct follower *follower, double spare_share)
{
    struct process *process = follower->process;
    const uint64_t *now_ms = &LAST(follower->run->profile->ticks);
    struct gauge gauge = process->gauges.count ? LAST(process->gauges) : (struct gauge){0};
    gauge.epoch = profile_last_tick(follower->run->profile);
    process->end_ms = follower->end_ms;

    struct status status = follower->end_ms ? (struct status){0} : procfs_status(follower->pid);
    float resident =
        status.anonymous_bytes ? (float)status.anonymous_bytes : gauge.meters[METER_RESIDENT].last;
    gauge.meters[METER_RESIDENT] = (struct reading){resident, resident, resident};
    /* The tracker sees filters that are installed through libc. This is for those that are not. */
    if (follower->segment && status.seccomp_filters > follower->seccomp_filters)
        atomic_store(&follower->segment->sandboxed, 1);
    if (status.alive && *now_ms >= follower->limit_after_ms) {
        procfs_memory_limit(follower->pid, &process->memory_limit, &process->memory_used);
        follower->limit_after_ms =
            *now_ms + (*now_ms < LIMIT_PERIOD_MS ? *now_ms / 2 + 1000 : LIMIT_PERIOD_MS);
    }

    if (follower->collector && !collector_tick(follower->collector, &gauge)) {
        stop_collecting(follower);
        /* What was seen so far still stands. From here on it counts as another process. */
        process->end_ms = process->end_ms ?: *now_ms;
        follower->damaged = true;
        follower->start_ms = *now_ms;
    }
    if (follower->residency) {
        /* A process that has not run has not touched a page. */
        bool measure =
            status.anonymous_bytes && *now_ms >= follower->measure_after_ms &&
            (follower->cpu_share > 0 || status.anonymous_bytes != follower->measured_bytes);
        uint64_t began_ns = measure ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
        residency_tick(follower->residency, &gauge, measure);
        if (measure) {
            double cost_ms = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / 1e6;
            follower->measure_after_ms =
                *now_ms + (uint64_t)budget_rest_ms(*now_ms - follower->start_ms, cost_ms,
                                                   follower->cpu_share, spare_share);
            follower->measured_bytes = status.anonymous_bytes;
        }
    }
    modules_review(&follower->modules, follower->run->symbols, follower->pid, *now_ms);
    measure_cpu(follower, now_ms[0] - now_ms[-1]);
    if (follower->segment && follower->collector)
        follow_haskell(follower, &gauge, status.anonymous_bytes, spare_share);
    PUSH(process->gauges, gauge);
    if (process->end_ms && !follower->end_ms) {
        follower->process = NULL;
        munmap(follower->segment, sizeof *follower->segment);
        follower->segment = NULL;
    }
}

bool follower_has_left(struct follower *follower)
{
    AUTO_FREE char *image = follower->image ? procfs_link(follower->pid, "exe") : NULL;
    /* One that takes no samples may have started the same executable again. */
    if (!image || (equals(image, follower->image) && follower->allocating))
        return false;
    /* The file may only have been renamed. */
    AUTO_FREE char *maps = procfs_read(follower->pid, "maps");
    if (maps && *maps && !contains(maps, follower->run->channel_name))
        return true;
    free(follower->image);
    follower->image = xstrdup(image);
    return false;
}
