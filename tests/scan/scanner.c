/*
 * scanner [-n SCANS] [-l] [-s SEED] [-m MOST_BYTES] [-w] PRELOAD COMMAND...
 *
 * Starts the command, stops it wherever it happens to be, scans it, and prints a line of JSON for
 * each scan. -l lets it run during the scan, -s scribbles on its memory first, and -w gives the
 * samples wrong sizes.
 */
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "roll.h"
#include "scan/marking.h"

static struct {
    long scans, seed;
    uint64_t most_bytes;
    bool live, wrong_sizes;
} options = {1, .most_bytes = 1 << 30};

static struct roll *roll;
static pid_t child;

static void check(bool worked, const char *what)
{
    if (!worked) {
        perror(what);
        exit(2);
    }
}

static void start(const char *preload, char **command)
{
    int shared = memfd_create("roll", 0);
    check(shared >= 0 && !ftruncate(shared, sizeof *roll), "memfd");
    roll = mmap(NULL, sizeof *roll, PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
    check(roll != MAP_FAILED && (child = fork()) >= 0, "fork");
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(shared, ROLL_DESCRIPTOR);
        setenv("LD_PRELOAD", preload, 1);
        execvp(command[0], command);
        check(false, command[0]);
    }
    while (!roll->ready) {
        check(!waitpid(child, NULL, WNOHANG), "the command ended");
        usleep(1000);
    }
}

static struct scanned_thread stop_thread(pid_t tid)
{
    check(!ptrace(PTRACE_SEIZE, tid, 0, 0) && !ptrace(PTRACE_INTERRUPT, tid, 0, 0) &&
              waitpid(tid, NULL, __WALL) == tid,
          "ptrace");
    struct scanned_thread thread = {tid};
#ifdef __x86_64__
    struct user_regs_struct general;
    struct user_fpregs_struct vectors;
    check(!ptrace(PTRACE_GETREGS, tid, 0, &general) && !ptrace(PTRACE_GETFPREGS, tid, 0, &vectors),
          "registers");
    thread.stack_pointer = general.rsp;
    thread.thread_pointer = options.live ? 0 : general.fs_base;
    memcpy(thread.registers, &general, sizeof general);
    memcpy(thread.vectors, vectors.xmm_space, sizeof vectors.xmm_space);
#endif
    return thread;
}

static void resume(const struct scanned_process *scanned)
{
    FOR_EACH(thread, scanned->threads)
        ptrace(PTRACE_DETACH, thread->tid, 0, 0);
}

struct scribble {
    uint64_t address, was;
};

typedef ARRAY(struct scribble) scribble_list;

/* Words that are in use get values that are nearly right, since those lead a reader furthest. */
static void scribble(const struct scanned_process *scanned, scribble_list *made)
{
    AUTO_FREE scribble_list used = {0};
    FOR_EACH(mapping, scanned->mappings.all) {
        size_t pages = (mapping->end - mapping->start) / SCANNED_PAGE;
        AUTO_FREE bool *written = xcalloc(pages, sizeof *written);
        if (!mapping->writable || mapping->shared ||
            !scanned_written(scanned, mapping->start, pages, written))
            continue;
        for (size_t page = 0; page < pages; page++) {
            uint64_t words[SCANNED_PAGE / 8], start = mapping->start + page * SCANNED_PAGE;
            if (written[page] && scanned_read(scanned, start, words, sizeof words))
                for (size_t i = 0; i < COUNT_OF(words); i++)
                    if (words[i])
                        PUSH(used, (struct scribble){start + 8 * i, words[i]});
        }
    }
    for (long left = 1L << lrand48() % 13; left && used.count; left--) {
        struct scribble word = used.items[lrand48() % used.count],
                        other = used.items[lrand48() % used.count];
        uint64_t values[] = {0,
                             UINT64_MAX,
                             word.address,
                             other.address,
                             other.was,
                             word.was + 16,
                             word.was ^ UINT64_C(1) << lrand48() % 64};
        PUSH(*made, word);
        check(pwrite(scanned->files.memory, &values[lrand48() % COUNT_OF(values)], 8,
                     word.address) == 8,
              "scribble");
    }
}

static void count(json_t *object, const char *key, json_int_t more)
{
    json_object_set_new(object, key,
                        json_integer(json_integer_value(json_object_get(object, key)) + more));
}

static json_t *member(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

/* Whether each pointer of a chain or a cycle is really there. */
static bool is_true(const struct scanned_process *scanned, const struct fate *fate)
{
    uint64_t source = fate->kind == FATE_HELD ? fate->root.address : 0;
    for (uint32_t i = 0; fate->hop_count && i < fate->hop_count + (fate->kind == FATE_LOST); i++) {
        const struct hop *hop = &fate->hops[i % fate->hop_count];
        if (source && !hop->after_gap &&
            (scanned_word(scanned, source) << 17 >> 17) - hop->address >= hop->size)
            return false;
        source = hop->address + hop->offset;
    }
    return true;
}

static const char *holder_of(const struct fate *fate)
{
    for (int i = 0; fate->kind == FATE_HELD && i < ROLL_SITES; i++)
        if (fate->root.address >= roll->sites[i].holder_start &&
            fate->root.address < roll->sites[i].holder_end)
            return roll->sites[i].name;
    return fate->kind == FATE_LOST ? "lost" : "other";
}

static void describe(json_t *result, const struct scanned_process *scanned,
                     const struct marking *marking, const uint32_t *sites)
{
    static const char *const fates[] = {"unexamined", "held", "lost"};
    static const char *const roots[] = {"global", "stack", "tls", "register", "kernel", "mapping"};
    json_object_set_new(result, "allocator", json_string(marking->allocator));
    count(result, "heap_bytes", marking->heap_bytes);
    count(result, "heap_blocks", marking->heap_blocks);
    count(result, "lost_bytes", marking->lost_bytes);
    for (uint32_t i = 0; i < marking->fates.count; i++) {
        const struct fate *fate = &marking->fates.items[i];
        __auto_type declared = &roll->sites[sites[i]];
        json_t *site = member(member(result, "sites"), declared->name);
        for (size_t kind = 0; kind < COUNT_OF(fates); kind++)
            count(site, fates[kind], fate->kind == kind);
        if (!options.live && i % (1 + marking->fates.count / 4096) == 0)
            count(result, "untrue", !is_true(scanned, fate));
        if (fate->kind == FATE_HELD) {
            count(member(site, "roots"), roots[fate->root.kind], 1);
            count(site, "by_holder",
                  fate->root.address >= declared->holder_start &&
                      fate->root.address < declared->holder_end);
        } else if (fate->kind == FATE_LOST) {
            AUTO_FREE char *length = xasprintf("%u", fate->hop_count);
            count(member(site, fate->on_cycle ? "on_cycle_of" : "below_cycle_of"), length, 1);
            count(member(site, "heads"),
                  fate->head.sample == MARKING_NO_SAMPLE
                      ? "other"
                      : roll->sites[sites[fate->head.sample]].name,
                  1);
        }
    }
    FOR_EACH(probe, marking->probes)
        count(member(result, "keepers"), holder_of(&probe->fate), probe->bytes);
}

static void scan_once(struct scanned_files files)
{
    struct scanned_process scanned = {files, files, !options.live,
                                      .most_bytes = options.most_bytes};
    AUTO_FREE pid_list tids = {0};
    procfs_threads(child, &tids, 1000);
    FOR_EACH(tid, tids)
        PUSH(scanned.threads, stop_thread(*tid));
    scanned.mappings = procfs_mappings(child, "maps");
    FOR_EACH(mapping, scanned.mappings.all)
        if (starts_with(mapping->path, "/memfd:roll"))
            PUSH(scanned.left_out, (struct stretch){mapping->start, mapping->end});
    PUSH(scanned.kernel_words, roll->kernel_word);
    AUTO_FREE ARRAY(uint32_t) sites = {0};
    for (int i = 0; i < ROLL_SLOTS; i++) {
        if (!roll->slots[i].address)
            continue;
        PUSH(scanned.samples,
             (struct scanned_sample){roll->slots[i].address,
                                     roll->slots[i].size + 16 * options.wrong_sizes});
        PUSH(sites, roll->slots[i].site);
    }
    AUTO_FREE scribble_list scribbles = {0};
    if (options.seed)
        scribble(&scanned, &scribbles);
    /* Without samples to give it away, a corrupt heap gets as far as the marking. */
    if (options.seed && lrand48() % 2)
        scanned.samples.count = 0;
    if (options.live)
        resume(&scanned);

    struct marking marking;
    struct error error;
    uint64_t started = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool whole = marking_read(&marking, &scanned, 2000, &error);
    uint64_t read = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    whole = whole && marking_finish(&marking, &error);
    json_t *result = json_pack("{s:s?}", "error", whole ? NULL : error.message);
    count(result, "read_ms", (read - started) / 1000000);
    count(result, "mark_ms", (clock_ns(CLOCK_THREAD_CPUTIME_ID) - read) / 1000000);
    count(result, "peak_bytes", marking.peak_bytes);
    count(result, "examined", 0);
    FOR_EACH(fate, marking.fates)
        count(result, "examined", fate->kind != FATE_NOT_EXAMINED);
    if (whole)
        describe(result, &scanned, &marking, sites.items);
    json_dumpf(result, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(result);
    marking_release(&marking);

    FOR_EACH(word, scribbles)
        check(pwrite(files.memory, &word->was, 8, word->address) == 8, "restore");
    if (!options.live)
        resume(&scanned);
    mappings_release(&scanned.mappings);
    free(scanned.threads.items);
    free(scanned.samples.items);
    free(scanned.kernel_words.items);
    free(scanned.left_out.items);
}

int main(int argc, char **argv)
{
    for (int option; (option = getopt(argc, argv, "+n:ls:m:w")) != -1;) {
        check(option != '?', "usage");
        long value = optarg ? strtol(optarg, NULL, 10) : 0;
        options.scans = option == 'n' ? value : options.scans;
        options.seed = option == 's' ? value : options.seed;
        options.most_bytes = option == 'm' ? (uint64_t)value : options.most_bytes;
        options.live |= option == 'l';
        options.wrong_sizes |= option == 'w';
    }
    check(argc - optind >= 2, "usage");
    srand48(options.seed);
    start(argv[optind], argv + optind + 1);
    AUTO_FREE char *path = xasprintf("/proc/%d/mem", child);
    struct scanned_files files = {open(path, O_RDWR), procfs_open(child, "pagemap")};
    check(files.memory >= 0 && files.pagemap >= 0, path);
    for (long i = 0; i < options.scans; i++) {
        usleep(5000);
        scan_once(files);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}
