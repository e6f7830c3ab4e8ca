#include "scan/scanner.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "scan/marking.h"
#include "scan/names.h"
#include "scan/runtimes.h"
#include "supervisor/pidfd.h"
#include "supervisor/thread.h"

/* Free memory is checked again before a program that fills it flat out could use it up. */
enum { FILLED_BYTES_PER_MS = 10 << 20, LEAST_WATCH_MS = 10, LONGEST_WATCH_MS = 500 };

struct job {
    const struct capture_order *order;
    struct profile *profile;
    struct symbols *symbols;
    struct scan_results *results;
    int stop_pipe;
    uint64_t began_ns;
    struct capture capture;
};

/* Symbols are read from files. The only pipes are the scan's, and those of a preloaded library. */
static bool is_needed(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 &&
           (S_ISFIFO(file.st_mode) ||
            (S_ISREG(file.st_mode) && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY));
}

/* A socket of the supervisor's that stayed open here would keep its peer waiting. */
static void close_inherited(const struct job *job)
{
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != dirfd(folder) &&
            descriptor != job->order->files.memory && !is_needed(descriptor))
            close(descriptor);
    }
    if (folder)
        closedir(folder);
    dup2(STDIN_FILENO, STDERR_FILENO);
}

/* Neither a signal to the group nor `pkill heaptrend` may stop it in the middle of a pause. */
static void leave_supervisor(const struct job *job)
{
    setpgid(0, 0);
    prctl(PR_SET_NAME, "heap-scanner");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    close_inherited(job);
    capture_kill_first(getpid());
    sigset_t watchdog;
    sigemptyset(&watchdog);
    sigaddset(&watchdog, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &watchdog, NULL);
}

/* A thread that ends the scan if the supervisor asks, the program ends, or memory runs short. */
static void *watch(void *context)
{
    struct job *job = context;
    struct pollfd ends[] = {{job->stop_pipe, POLLIN}, {pidfd_for(job->order->pid), POLLIN}};
    for (double wait_ms = LEAST_WATCH_MS;
         !job->results->lacked_room && poll(ends, COUNT_OF(ends), (int)wait_ms) == 0;) {
        uint64_t room = capture_room(job->order->thread);
        job->results->lacked_room = !room && procfs_status(job->order->thread).has_memory;
        wait_ms =
            lesser(greater((double)room / FILLED_BYTES_PER_MS, LEAST_WATCH_MS), LONGEST_WATCH_MS);
    }
    capture_drop_copy(&job->capture);
    _exit(0);
}

static const struct track *site_of(void *context, uint32_t sample)
{
    const struct job *job = context;
    return job->order->samples.items[job->capture.origins.items[sample]].holding.track;
}

/* Copies a path into the results. Returns 1 + its index, or 0 if it is empty or they are full. */
static uint32_t share_path(struct scan_results *results, const struct holder_path *path)
{
    if (!path->count || results->path_count == SCANNER_PATHS)
        return 0;
    struct scan_path *shared = &results->paths[results->path_count];
    shared->path = *path;
    for (uint32_t i = 0; i < path->count; i++) {
        const char *texts[] = {path->steps[i].name, path->steps[i].function, path->steps[i].file};
        for (size_t text = 0; text < COUNT_OF(texts); text++)
            snprintf(shared->texts[i][text], HOLDER_MAX_NAME + 1, "%s", texts[text] ?: "");
    }
    return ++results->path_count;
}

uint32_t scanner_path(const struct scanner *scanner, uint32_t path, struct profile *profile)
{
    if (!path)
        return 0;
    const struct scan_path *shared = &scanner->results->paths[path - 1];
    struct holder_path own = shared->path;
    for (uint32_t i = 0; i < own.count; i++) {
        const char **texts[] = {&own.steps[i].name, &own.steps[i].function, &own.steps[i].file};
        for (size_t text = 0; text < COUNT_OF(texts); text++)
            *texts[text] =
                *shared->texts[i][text] ? profile_text(profile, shared->texts[i][text]) : NULL;
    }
    return profile_path(profile, &own);
}

struct path_use {
    const struct holder_path *path;
    uint32_t number, blocks;
};

static int commonest_first(const void *one, const void *other)
{
    return ORDER(((const struct path_use *)other)->blocks, ((const struct path_use *)one)->blocks);
}

/*
 * What a program keeps from its start may have more paths than there is room for, so the commonest
 * go first. Returns share_path's answer for each of the paths. The caller frees it.
 */
static uint32_t *share_paths(struct job *job, const struct holder_path *paths, size_t count)
{
    uint32_t *numbers = xcalloc(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = profile_path(job->profile, &paths[i]);
    size_t known = (size_t)job->profile->paths.count + 1;
    AUTO_FREE struct path_use *uses = xcalloc(known, sizeof *uses);
    for (size_t i = 0; i < count; i++)
        uses[numbers[i]] = (struct path_use){&paths[i], numbers[i], uses[numbers[i]].blocks + 1};
    qsort(uses, known, sizeof *uses, commonest_first);
    AUTO_FREE uint32_t *shared = xcalloc(known, sizeof *shared);
    for (const struct path_use *use = uses; use < uses + known; use++)
        if (use->blocks)
            shared[use->number] = share_path(job->results, use->path);
    for (size_t i = 0; i < count; i++)
        numbers[i] = shared[numbers[i]];
    return numbers;
}

static struct scan_answer answer_for(const struct fate *fate, uint32_t path, uint64_t bytes)
{
    return (struct scan_answer){fate->kind != FATE_NOT_EXAMINED, fate->kind == FATE_LOST,
                                fate->is_pool, path, bytes};
}

static bool examine(struct job *job, struct error *error)
{
    struct scan_results *results = job->results;
    const struct capture *capture = &job->capture;
    static struct marking marking;
    if (!marking_read(&marking, &capture->scanned, job->order->at_any_size ? SCANNER_PROBES / 2 : 0,
                      error))
        return false;
    struct naming_inputs *inputs = inputs_begin(&capture->scanned, job->order->thread);
    /* A copy that the kernel has killed reads as empty, and all would seem lost. */
    if (poll(&(struct pollfd){capture->copy, POLLIN}, 1, 0) != 0)
        return fail(error, "its copy was killed");
    capture_drop_copy(capture);
    results->stage = STAGE_MARKING;
    if (!marking_finish(&marking, error))
        return false;
    inputs_finish(inputs, &capture->scanned, &marking);
    while (job->profile->named_frames < job->profile->frames.count)
        symbols_name_next(job->symbols, job->profile);
    AUTO_FREE struct holder_path *paths = names_of_samples(
        &(struct namer){job->profile, job->symbols, site_of, job}, inputs, &marking);
    struct scanned_process live = capture->scanned;
    live.files = live.live;
    if (live.runtime)
        live.runtime->name(live.runtime, &live, &marking, job->profile, paths);
    AUTO_FREE uint32_t *shared =
        share_paths(job, paths, (size_t)marking.fates.count + marking.probes.count);
    for (uint32_t i = 0; i < marking.fates.count; i++)
        results->samples[capture->origins.items[i]] =
            answer_for(&marking.fates.items[i], shared[i], 0);
    for (uint32_t i = 0; i < marking.probes.count && i < SCANNER_PROBES; i++)
        results->probes[results->probe_count++] =
            answer_for(&marking.probes.items[i].fate, shared[marking.fates.count + i],
                       marking.probes.items[i].bytes);
    results->peak_bytes = marking.peak_bytes;
    return true;
}

static _Noreturn void work(struct job *job)
{
    struct scan_results *results = job->results;
    struct capture *capture = &job->capture;
    leave_supervisor(job);
    bool taken = capture_take(capture, job->order);
    results->pause_ns = capture->pause_ns;
    results->stage = capture->scanned.frozen ? STAGE_READING_COPY : STAGE_MARKING;
    pthread_t watcher;
    results->examined = taken &&
                        (thread_start(&watcher, watch, job) ||
                         fail(&capture->trouble, "heaptrend could not start a thread")) &&
                        examine(job, &capture->trouble);
    results->certain = results->examined && capture->scanned.frozen;
    snprintf(results->trouble, sizeof results->trouble, "%.*s", (int)sizeof results->trouble - 1,
             results->certain ? "" : capture->trouble.message);
    capture_drop_copy(capture);
    results->cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    results->took_ns = clock_ns(CLOCK_MONOTONIC) - job->began_ns;
    results->stage = STAGE_DONE;
    _exit(0);
}

bool scanner_start(struct scanner *scanner, struct capture_order *order, struct profile *profile,
                   struct symbols *symbols, struct error *error)
{
    *scanner = (struct scanner){.pidfd = -1, .stop_pipe = -1};
    AUTO_FREE char *path = xasprintf("/proc/%d/mem", order->thread);
    AUTO_CLOSE int memory = open(path, O_RDWR | O_CLOEXEC);
    AUTO_CLOSE int pagemap = memory < 0 ? -1 : procfs_open(order->thread, "pagemap");
    if (pagemap < 0)
        return fail(error, "heaptrend could not open its memory (%s)", strerror(errno));
    order->files = (struct scanned_files){memory, pagemap};
    struct scan_results *results = mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int line[2] = {-1, -1};
    scanner->results = results == MAP_FAILED ? NULL : results;
    scanner->pid = scanner->results && pipe2(line, O_CLOEXEC) == 0 ? fork() : -1;
    if (scanner->pid == 0) {
        close(line[1]);
        work(&(struct job){order, profile, symbols, results, line[0], clock_ns(CLOCK_MONOTONIC)});
    }
    int cause = errno;
    close_at(&line[0]);
    scanner->stop_pipe = line[1];
    if (scanner->pid < 0) {
        scanner_release(scanner);
        return fail(error, "heaptrend could not start a process (%s)", strerror(cause));
    }
    /* This takes the descriptor that was just closed, and fails only if it is over already. */
    scanner->pidfd = pidfd_for(scanner->pid);
    return true;
}

void scanner_release(struct scanner *scanner)
{
    close_at(&scanner->pidfd);
    close_at(&scanner->stop_pipe);
    if (scanner->results)
        munmap(scanner->results, sizeof *scanner->results);
    *scanner = (struct scanner){.pidfd = -1, .stop_pipe = -1};
}
