#include "scan/capture.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "heaptrend/channel.h"
#include "heaptrend/scan.h"
#include "scan/copy.h"
#include "scan/descriptors.h"
#include "scan/runtimes.h"
#include "supervisor/memory_limit.h"
#include "supervisor/pidfd.h"

enum {
    LONGEST_PAUSE_NS = 25000000,
    /* A fork takes 14 to 21 ms for a gigabyte, which has 2,048 kB of page tables. */
    NS_PER_TABLE_KB = 10000,
    NS_PER_THREAD = 75000,
    NS_PER_MAPPING = 4000,
    /* For the threads to be given a core, on which they stop. */
    LEAST_PATIENCE_NS = 4000000,
    PATIENCE_AT_ANY_SIZE_NS = 1000000000,
    MOST_PAUSES = 3,
    MOST_TRIES = 10,
    REST_MS = 20,
    /* For the program to allocate, which is when its tracker lets the scanner trace it. */
    ADMISSION_MS = 2000,
    /*
     * Ending the tracer ends any deadlock with a stopped thread: an exec waits for its siblings,
     * and closing a file waits for its FUSE server.
     */
    WATCHDOG_SECONDS = 2,
    WATCHDOG_AT_ANY_SIZE_SECONDS = 20,
    LEAST_SCAN_BYTES = 32 << 20,
    MOST_MARGIN_BYTES = 256 << 20,
};

struct capturer {
    struct capture *capture;
    const struct capture_order *order;
    struct target target;
    struct scan_exports exports;
    struct descriptors descriptors;
    ARRAY(bool) is_alive; /* by the order's samples */
};

static uint64_t room_of(pid_t pid)
{
    struct memory_limit limit = {0};
    memory_limit_read(&limit, pid);
    uint64_t margin = limit.bytes / 10 < MOST_MARGIN_BYTES ? limit.bytes / 10 : MOST_MARGIN_BYTES;
    uint64_t taken = limit.used_bytes + margin,
             room = limit.bytes > taken ? limit.bytes - taken : 0;
    memory_limit_release(&limit);
    return room;
}

uint64_t capture_room(pid_t pid)
{
    uint64_t theirs = room_of(pid), ours = room_of(getpid());
    return theirs < ours ? theirs : ours;
}

/*
 * Notes which of the samples have not been freed since they were listed. In a pause that is exact:
 * a free clears a sample's birth before its record.
 */
static void note_living_samples(struct capturer *capturer)
{
    const struct capture_order *order = capturer->order;
    capturer->is_alive.count = 0;
    FOR_EACH(sample, order->samples)
        PUSH(capturer->is_alive,
             atomic_load(&order->segment->samples[sample->slot].birth_ns) == sample->birth_ns);
}

static bool read_samples(struct capturer *capturer)
{
    struct capture *capture = capturer->capture;
    size_t stride = capturer->exports.record_bytes;
    AUTO_FREE char *records = xcalloc(SEGMENT_SAMPLES, stride);
    if (!scanned_read(&capture->scanned, (uintptr_t)capturer->exports.records, records,
                      SEGMENT_SAMPLES * stride))
        return false;
    if (!capture->scanned.frozen)
        note_living_samples(capturer);
    for (uint32_t i = 0; i < capturer->is_alive.count; i++) {
        const struct live_sample *sample = &capturer->order->samples.items[i];
        uint64_t address;
        memcpy(&address, records + sample->slot * stride, sizeof address);
        if (!capturer->is_alive.items[i] || !address || (address & SCAN_ADDRESS_MARKS))
            continue;
        PUSH(capture->scanned.samples,
             (struct scanned_sample){address & ~SCAN_ADDRESS_OF_RUNTIME, sample->size,
                                     address & SCAN_ADDRESS_OF_RUNTIME});
        PUSH(capture->origins, i);
    }
    return true;
}

/* Where each register lies in the saved state differs by processor, but all are whole words. */
static void read_vectors(struct scanned_thread *thread)
{
    enum { FIRST_XMM_WORD = 20, UP_TO_ZMM_WORDS = 336 };
    uint64_t state[UP_TO_ZMM_WORDS] = {0};
    ptrace(PTRACE_GETREGSET, thread->tid, NT_X86_XSTATE, &(struct iovec){state, sizeof state});
    for (size_t i = FIRST_XMM_WORD, count = 0; i < COUNT_OF(state) && count < SCANNED_VECTOR_WORDS;
         i++)
        if (state[i])
            thread->vectors[count++] = state[i];
}

static void read_paused_threads(struct scanned_process *scanned, const struct pause *pause)
{
    scanned->threads.count = 0;
    FOR_EACH(paused, pause->threads) {
        if (paused->status == PAUSE_GONE)
            continue;
        const struct stop *stop = &paused->stop;
        struct scanned_thread thread = {stop->tid, stop->registers[MACHINE_DWARF_SP],
                                        stop->thread_pointer};
        memcpy(thread.registers, stop->registers, sizeof stop->registers);
        read_vectors(&thread);
        PUSH(scanned->threads, thread);
    }
}

/* Of a thread that is blocked, the kernel's line ends with its stack pointer and its pc. */
static void read_running_threads(struct scanned_process *scanned, pid_t pid)
{
    AUTO_FREE pid_list tids = {0};
    procfs_threads(pid, &tids, UINT32_MAX);
    scanned->threads.count = 0;
    FOR_EACH(tid, tids) {
        struct scanned_thread thread = {*tid};
        AUTO_FREE char *state = procfs_read(*tid, "syscall");
        for (char *at = state ? strchr(state, ' ') : NULL; at && *at == ' ' && at[1] == '0';) {
            thread.stack_pointer = thread.registers[MACHINE_DWARF_PC];
            thread.registers[MACHINE_DWARF_PC] = strtoull(at, &at, 16);
        }
        thread.registers[MACHINE_DWARF_SP] = thread.stack_pointer;
        PUSH(scanned->threads, thread);
    }
}

static void read_what_changes(struct capturer *capturer)
{
    struct scanned_process *scanned = &capturer->capture->scanned;
    mappings_release(&scanned->mappings);
    scanned->mappings = procfs_mappings(capturer->order->thread, "maps");
    descriptors_read_words(&capturer->descriptors, scanned);
}

/* Says what harm a copy could do, or returns NULL. The mappings must be from smaps. */
static const char *find_hazard(const struct capturer *capturer, const char *status)
{
    const struct capture_order *order = capturer->order;
    const struct scanned_process *scanned = &capturer->capture->scanned;
    if (order->no_pause)
        return order->no_pause;
    if (order->pid == 1 || !procfs_shares_namespace(order->thread, "pid"))
        return "the first process of its pid namespace would be handed the copy";
    if (contains(status, "\nx86_Thread_features:\tshstk"))
        return "it has a shadow stack";
    if (capturer->descriptors.locks_a_mapped_file)
        return "a copy would keep its lock on a mapped file";
    FOR_EACH(mapping, scanned->mappings.all) {
        if (mapping->user_faults)
            return "it handles page faults itself";
        if (mapping->locked && mapping->end - mapping->start > 1 << 20 && !order->at_any_size)
            return "it has locked its memory, which a copy would make it fault on";
    }
    AUTO_FREE char *overcommit = read_file("/proc/sys/vm/overcommit_memory", 64, NULL);
    if (procfs_field(overcommit, "") == 2)
        return "a copy would count against the machine's strict limit on commitments";
    /* At worst it writes to every page while the copy lasts. */
    uint64_t bytes = (procfs_field(status, "RssAnon:") + procfs_field(status, "VmPTE:")) * 1024;
    return capture_room(order->thread) < bytes + scanned->most_bytes ? "there is no room for a copy"
                                                                     : NULL;
}

void capture_kill_first(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/oom_score_adj", pid);
    AUTO_CLOSE int score = open(path, O_WRONLY | O_CLOEXEC);
    dprintf(score, "1000");
}

static bool open_copy(struct capture *capture, pid_t copy)
{
    capture_kill_first(copy);
    capture->copy = pidfd_for(copy);
    struct scanned_files files = {procfs_open(copy, "mem"), procfs_open(copy, "pagemap")};
    if (capture->copy < 0 || files.memory < 0 || files.pagemap < 0) {
        kill(copy, SIGKILL);
        return fail(&capture->trouble, "its copy could not be read");
    }
    capture->scanned.files = files;
    return true;
}

static enum pausing try_copy(struct capturer *capturer, const struct copier *copier,
                             uint64_t patience_ns, unsigned *pauses)
{
    struct capture *capture = capturer->capture;
    struct pause pause = {capturer->order->pid, copier->target, copier->runner.address};
    pid_t copy = 0;
    /* Where that is allowed, the program does not wait while this process waits for a core. */
    int niceness = getpriority(PRIO_PROCESS, 0);
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    alarm(capturer->order->at_any_size ? WATCHDOG_AT_ANY_SIZE_SECONDS : WATCHDOG_SECONDS);
    enum pausing result = pause_begin(&pause, patience_ns, &capture->trouble);
    if (result == PAUSING_DONE) {
        read_paused_threads(&capture->scanned, &pause);
        read_what_changes(capturer);
        note_living_samples(capturer);
        result = copier_copy(copier, &pause, &capture->scanned.mappings, &copy, &capture->trouble);
    }
    alarm(0);
    uint64_t pause_ns = pause_end(&pause);
    setpriority(PRIO_PROCESS, 0, niceness);
    *pauses += pause_ns > 0;
    capture->pause_ns = pause_ns > capture->pause_ns ? pause_ns : capture->pause_ns;
    return result == PAUSING_DONE && !open_copy(capture, copy) ? PAUSING_REFUSED : result;
}

static bool freeze(struct capturer *capturer)
{
    struct capture *capture = capturer->capture;
    AUTO_FREE char *status = procfs_read(capturer->order->thread, "status");
    const char *hazard = status ? find_hazard(capturer, status) : "it has ended";
    if (hazard)
        return fail(&capture->trouble, "%s", hazard);
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_what_changes(capturer);
    uint64_t work_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns +
                       procfs_field(status, "VmPTE:") * NS_PER_TABLE_KB +
                       capture->scanned.mappings.all.count * (uint64_t)NS_PER_MAPPING;
    /* Half of a thread's cost is in stopping it, and the rest in reading it and letting it go. */
    uint64_t threads_ns = procfs_field(status, "Threads:") * NS_PER_THREAD;
    if (!capturer->order->at_any_size &&
        work_ns + threads_ns + LEAST_PATIENCE_NS > LONGEST_PAUSE_NS)
        return fail(&capture->trouble, "a copy would pause it for over 25 ms");
    uint64_t patience_ns =
        capturer->order->at_any_size
            ? PATIENCE_AT_ANY_SIZE_NS
            : LONGEST_PAUSE_NS - work_ns - threads_ns / 2 - LEAST_PATIENCE_NS / 2;
    /*
     * The go-between of preload/scan.c calls close_range. If a seccomp filter that the program
     * shares with heaptrend kills for that, this makes it kill the scanner instead.
     */
    syscall(SYS_close_range, UINT32_MAX, UINT32_MAX, 0);
    struct copier copier;
    if (!copier_init(&copier, &capturer->target, (uintptr_t)capturer->exports.make_copy,
                     &capture->trouble))
        return false;
    for (unsigned tries = 1, pauses = 0;; tries++) {
        enum pausing result = try_copy(capturer, &copier, patience_ns, &pauses);
        if (result != PAUSING_NOT_NOW || tries == MOST_TRIES || pauses == MOST_PAUSES)
            return result == PAUSING_DONE;
        poll(NULL, 0, REST_MS);
    }
}

/* Yama's level 1 lets a process be traced only by its ancestors, and by one that it has named. */
static bool needs_admission(void)
{
    AUTO_FREE char *scope = read_file("/proc/sys/kernel/yama/ptrace_scope", 64, NULL);
    AUTO_FREE char *status = procfs_read(getpid(), "status");
    const char *capabilities = strstr(status ?: "", "\nCapEff:");
    return procfs_field(scope, "") == 1 && capabilities &&
           !(strtoull(capabilities + strlen("\nCapEff:"), NULL, 16) >> CAP_SYS_PTRACE & 1);
}

/* To name the supervisor once and for all would let every process of the run trace the others. */
static void ask_for_admission(const struct capture_order *order)
{
    if (order->no_pause || !procfs_shares_namespace(order->thread, "pid") || !needs_admission())
        return;
    atomic_store(&order->segment->scanner, getpid());
    for (int ms = 0; ms < ADMISSION_MS && atomic_load(&order->segment->scanner); ms += REST_MS) {
        collector_poke(order->segment);
        poll(NULL, 0, REST_MS);
    }
    atomic_store(&order->segment->scanner, 0);
}

static bool find_exports(struct capturer *capturer)
{
    enum { LONGEST_RECORD = 256 };
    struct target *target = &capturer->target;
    if (!target_open_through(target, capturer->order->thread, capturer->order->files.memory))
        return false;
    const struct object *tracker = target_object(target, OBJECT_TRACKER);
    uint64_t address = target_symbol(target, tracker, SCAN_SYMBOL).st_value;
    if (!address || !target_read(target, address, &capturer->exports, sizeof capturer->exports))
        return false;
    PUSH(capturer->capture->scanned.left_out, (struct stretch){tracker->start, tracker->end});
    return capturer->exports.record_bytes >= sizeof(uint64_t) &&
           capturer->exports.record_bytes <= LONGEST_RECORD &&
           target_object_at(target, (uintptr_t)capturer->exports.make_copy) == tracker;
}

bool capture_take(struct capture *capture, const struct capture_order *order)
{
    *capture = (struct capture){{order->files, order->files}, .copy = -1};
    struct scanned_process *scanned = &capture->scanned;
    static struct capturer capturer;
    capturer = (struct capturer){capture, order};
    if (!machine_is_supported(&capture->trouble))
        return fail(&capture->trouble, "scans work only on x86-64");
    if (!find_exports(&capturer))
        return fail(&capture->trouble, "its tracker could not be found");
    ask_for_admission(order);
    scanned->runtime = scan_runtime_of(order->segment);
    uint64_t room = capture_room(order->thread);
    uint64_t half = procfs_status(order->thread).anonymous_bytes / 2;
    scanned->most_bytes = half > LEAST_SCAN_BYTES ? half : LEAST_SCAN_BYTES;
    scanned->most_bytes = scanned->most_bytes < room / 2 ? scanned->most_bytes : room / 2;
    scanned->mappings = procfs_mappings(order->thread, "smaps");
    if (!scanned->mappings.all.count)
        return fail(&capture->trouble, "its mappings could not be read");
    FOR_EACH(mapping, scanned->mappings.all) {
        struct stretch whole = {mapping->start, mapping->end};
        if (starts_with(mapping->path, "/memfd:" CHANNEL_PREFIX))
            PUSH(scanned->left_out, whole);
        else if (mapping->unforked)
            PUSH(scanned->unforked, whole);
    }
    capturer.descriptors = descriptors_survey(order->thread, &scanned->mappings);
    scanned->frozen = freeze(&capturer);
    if (!scanned->frozen) {
        read_running_threads(scanned, order->pid);
        read_what_changes(&capturer);
    }
    return read_samples(&capturer) || fail(&capture->trouble, "its samples could not be read");
}

void capture_drop_copy(const struct capture *capture)
{
    if (capture->copy >= 0 && pidfd_kill(capture->copy))
        poll(&(struct pollfd){capture->copy, POLLIN}, 1, -1);
}
