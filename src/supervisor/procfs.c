#include "supervisor/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "supervisor/lapses.h"

#define MAX_TEXT_BYTES ((size_t)128 << 20)

bool procfs_is_lapse(int cause)
{
    return cause != ENOENT && cause != ESRCH && cause != EACCES && cause != EPERM;
}

static void note_failure(const char *name)
{
    if (procfs_is_lapse(errno))
        lapses_note("read /proc/PID/%s", base_name(name));
}

int procfs_open(pid_t pid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    /* Opening the list of mounts of a process that is exiting gives EINVAL. */
    if (file < 0 && errno != EINVAL)
        note_failure(name);
    return file;
}

char *procfs_read(pid_t pid, const char *name)
{
    AUTO_CLOSE int file = procfs_open(pid, name);
    char *text = file < 0 ? NULL : read_descriptor(file, MAX_TEXT_BYTES, NULL);
    if (file >= 0 && !text)
        note_failure(name);
    return text;
}

static void drop_deleted(char *path)
{
    if (ends_with(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
}

char *procfs_link(pid_t pid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0) {
        note_failure(name);
        return NULL;
    }
    target[length] = '\0';
    drop_deleted(target);
    return xstrdup(target);
}

uint64_t procfs_field(const char *text, const char *label)
{
    for (const char *at = text; at && (at = strstr(at, label)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(label), NULL, 10);
    return 0;
}

struct status procfs_status(pid_t pid)
{
    AUTO_FREE char *text = procfs_read(pid, "status");
    if (!text) {
        bool is_hidden = !procfs_is_lapse(errno), alive = kill(pid, 0) == 0 || errno == EPERM;
        return (struct status){.alive = alive, .lacks_memory = alive && is_hidden};
    }
    uint64_t shared_kb = procfs_field(text, "RssShmem:");
    struct status status = {
        /* A main thread that has called pthread_exit reads as a zombie too. */
        .alive = !contains(text, "\nState:\tZ") || procfs_field(text, "Threads:") > 1,
        .is_working = contains(text, "\nState:\tR") || contains(text, "\nState:\tD"),
        .parent = (pid_t)procfs_field(text, "PPid:"),
        .tracer = (pid_t)procfs_field(text, "TracerPid:"),
        .has_memory = contains(text, "\nRssAnon:"),
        .anonymous_bytes = (procfs_field(text, "RssAnon:") + procfs_field(text, "VmSwap:")) * 1024,
        .file_bytes = (procfs_field(text, "RssFile:") + shared_kb) * 1024,
        .shared_bytes = shared_kb * 1024,
        .seccomp_filters = (unsigned)(procfs_field(text, "Seccomp_filters:")
                                          ?: procfs_field(text, "Seccomp:") > 0),
    };
    status.lacks_memory = !status.has_memory && procfs_field(text, "VmRSS:");
    sscanf(text, "Name:\t%15[^\n]", status.name);
    return status;
}

pid_t procfs_living_thread(pid_t pid)
{
    AUTO_FREE pid_list threads = {0};
    procfs_threads(pid, &threads, 2);
    return threads.count < 2 || procfs_status(pid).has_memory ? pid : threads.items[1];
}

bool procfs_is_forked(pid_t pid)
{
    /* The flags are the seventh field after the name, which may hold anything. */
    enum { PF_FORKNOEXEC = 0x40, FLAGS_FIELD = 7 };
    AUTO_FREE char *text = procfs_read(pid, "stat");
    const char *field = text ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < FLAGS_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & PF_FORKNOEXEC);
}

bool procfs_shares_namespace(pid_t pid, const char *kind)
{
    AUTO_FREE char *ours = xasprintf("/proc/self/ns/%s", kind);
    AUTO_FREE char *theirs = xasprintf("/proc/%d/ns/%s", pid, kind);
    struct stat one, other;
    return stat(ours, &one) != 0 || stat(theirs, &other) != 0 || one.st_ino == other.st_ino;
}

void procfs_threads(pid_t pid, pid_list *threads, uint32_t most)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    for (struct dirent *task; tasks && most && (errno = 0, task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        PUSH(*threads, (pid_t)strtol(task->d_name, NULL, 10));
        most--;
    }
    if (most && errno)
        note_failure("task");
    if (tasks)
        closedir(tasks);
}

/* Its id in the innermost of its pid namespaces, which is the last on the line. */
static pid_t inner_id(pid_t tid)
{
    AUTO_FREE char *text = procfs_read(tid, "status");
    char *line = strstr(text ?: "", "\nNSpid:");
    if (!line)
        return 0;
    line[1 + strcspn(line + 1, "\n")] = '\0';
    return (pid_t)strtol(strrchr(line, '\t') ?: "", NULL, 10);
}

static pid_t outer_id(pid_t pid, pid_t tid)
{
    /* Both kinds of id mostly rise together, so a search by halves nearly always finds it. */
    AUTO_FREE pid_list threads = {0};
    procfs_threads(pid, &threads, UINT32_MAX);
    for (uint32_t low = 0, high = threads.count; low < high;) {
        uint32_t middle = (low + high) / 2;
        pid_t inner = inner_id(threads.items[middle]);
        if (inner == tid)
            return threads.items[middle];
        *(inner < tid ? &low : &high) = middle + (inner < tid);
    }
    return 0;
}

char *procfs_thread_name(pid_t pid, pid_t tid)
{
    tid = !tid ? pid : procfs_shares_namespace(pid, "pid") ? tid : outer_id(pid, tid);
    AUTO_FREE char *file = xasprintf("task/%d/comm", tid);
    char *name = procfs_read(pid, file);
    if (name)
        name[strcspn(name, "\n")] = '\0';
    return name;
}

void procfs_children(pid_t pid, pid_list *children)
{
    /* Each thread has its own list. */
    AUTO_FREE pid_list threads = {0};
    procfs_threads(pid, &threads, UINT32_MAX);
    FOR_EACH(tid, threads) {
        AUTO_FREE char *name = xasprintf("task/%d/children", *tid);
        AUTO_FREE char *text = procfs_read(pid, name);
        /* The caller has not gone, so its kernel was built without these lists. */
        if (!text && errno == ENOENT && *tid == getpid())
            lapses_note("list children in /proc/PID/task/TID/children");
        char *at = text;
        for (long child; at && (child = strtol(at, &at, 10)) > 0;)
            PUSH(*children, (pid_t)child);
    }
}

static struct mapping parse_mapping(char *line)
{
    struct mapping mapping = {0};
    mapping.start = strtoull(line, &line, 16);
    mapping.end = strtoull(line + (*line != '\0'), &line, 16);
    mapping.accessible = !starts_with(line, " ---");
    if (strlen(line) > strlen(" rwxp")) {
        mapping.writable = line[2] == 'w';
        mapping.executable = line[3] == 'x';
        mapping.shared = line[4] == 's';
        mapping.offset = strtoull(line + strlen(" rwxp"), &line, 16);
        unsigned major = (unsigned)strtoul(line, &line, 16);
        mapping.device = makedev(major, (unsigned)strtoul(line + (*line != '\0'), &line, 16));
        mapping.inode = strtoull(line, &line, 10);
    }
    line += strspn(line, " ");
    drop_deleted(line);
    mapping.path = line;
    return mapping;
}

/* A figure's label starts with a capital, and an address never does. */
static bool starts_mapping(const char *line)
{
    return *line < 'A' || *line > 'Z';
}

/* The kernel lists a mapping again if it grows while the list is being read. */
static void add_mapping(struct mappings *mappings, struct mapping mapping)
{
    while (mappings->all.count && LAST(mappings->all).end > mapping.start)
        mappings->all.count--;
    PUSH(mappings->all, mapping);
}

/*
 * Each time that smaps lists a mapping again it walks all its pages, so the read could chase a
 * large heap that grows fast for minutes. Returns NULL instead.
 */
static char *read_smaps(pid_t pid)
{
    enum { MOST_REPEATS = 16 };
    AUTO_FREE char *line = NULL;
    int file = procfs_open(pid, "smaps");
    if (file < 0)
        return NULL;
    FILE *in = fdopen(file, "r");
    if (!in)
        out_of_memory();
    char *text = NULL;
    size_t size, room = 0, repeats = 0;
    FILE *out = memory_open(&text, &size);
    for (uint64_t end = 0; repeats <= MOST_REPEATS && getline(&line, &room, in) > 0;) {
        char *rest = line;
        if (starts_mapping(line)) {
            repeats += strtoull(line, &rest, 16) < end;
            end = strtoull(rest + (*rest != '\0'), NULL, 16);
        }
        /* Most figures are 0. */
        if (starts_mapping(line) || !ends_with(line, " 0 kB\n"))
            fputs(line, out);
    }
    if (ferror(in))
        note_failure("smaps");
    bool whole = repeats <= MOST_REPEATS && !ferror(in);
    fclose(in);
    memory_close(out);
    if (whole)
        return text;
    free(text);
    return NULL;
}

static void add_figure(struct smaps *smaps, const char *line)
{
    const struct {
        const char *label;
        uint64_t *bytes;
    } figures[] = {
        {"Rss:", &smaps->resident},
        {"Anonymous:", &smaps->anonymous},
        {"Shared_Dirty:", &smaps->shared_dirty},
        {"Swap:", &smaps->swap},
        {"LazyFree:", &smaps->lazy},
        {"Shared_Hugetlb:", &smaps->huge},
        {"Private_Hugetlb:", &smaps->huge},
    };
    uint64_t bytes = strtoull(line + strcspn(line, " "), NULL, 10) * 1024;
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        *figures[i].bytes += starts_with(line, figures[i].label) ? bytes : 0;
}

static void add_flags(struct mapping *mapping, const char *line)
{
    mapping->unforked = contains(line, " dc") || contains(line, " wf");
    mapping->locked = contains(line, " lo");
    mapping->user_faults = contains(line, " um") || contains(line, " uw") || contains(line, " ui");
}

struct mappings procfs_mappings(pid_t pid, const char *name)
{
    struct mappings mappings = {.text = equals(name, "smaps") ? read_smaps(pid)
                                                              : procfs_read(pid, name)};
    for (char *rest = mappings.text, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (starts_mapping(line))
            add_mapping(&mappings, parse_mapping(line));
        else if (mappings.all.count && starts_with(line, "VmFlags:"))
            add_flags(&LAST(mappings.all), line);
        else if (mappings.all.count)
            add_figure(&LAST(mappings.all).smaps, line);
    }
    return mappings;
}

void mappings_release(struct mappings *mappings)
{
    free(mappings->all.items);
    free(mappings->text);
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
