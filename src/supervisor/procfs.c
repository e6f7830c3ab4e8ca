#include "supervisor/procfs.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_TEXT_BYTES ((size_t)128 << 20)

char *procfs_read(pid_t pid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    return read_file(path, MAX_TEXT_BYTES, NULL);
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
    if (length < 0)
        return NULL;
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
    return (struct status){
        /* A main thread that has called pthread_exit reads as a zombie too. */
        .alive = text && (!contains(text, "\nState:\tZ") || procfs_field(text, "Threads:") > 1),
        .parent = (pid_t)procfs_field(text, "PPid:"),
        .anonymous_bytes = (procfs_field(text, "RssAnon:") + procfs_field(text, "VmSwap:")) * 1024,
        .seccomp_filters = (unsigned)(procfs_field(text, "Seccomp_filters:")
                                          ?: procfs_field(text, "Seccomp:") > 0),
    };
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
    if (!tasks)
        return;
    for (struct dirent *task; most && (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        PUSH(*threads, (pid_t)strtol(task->d_name, NULL, 10));
        most--;
    }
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
    /* Children are listed by thread, and in a very large pool it is seldom the workers that fork.
     */
    enum { MAX_THREADS = 32 };
    AUTO_FREE pid_list threads = {0};
    procfs_threads(pid, &threads, MAX_THREADS);
    FOR_EACH(tid, threads) {
        AUTO_FREE char *name = xasprintf("task/%d/children", *tid);
        AUTO_FREE char *text = procfs_read(pid, name);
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
        mapping.executable = line[3] == 'x';
        mapping.offset = strtoull(line + strlen(" rwxp"), NULL, 16);
    }
    /* The permissions, offset, device and inode come before the path. */
    for (int skipped = 0; skipped < 4; skipped++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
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
    AUTO_FREE char *path = xasprintf("/proc/%d/smaps", pid), *line = NULL;
    FILE *in = fopen(path, "re");
    if (!in)
        return NULL;
    char *text = NULL;
    size_t size, room = 0, repeats = 0;
    FILE *out = memory_open(&text, &size);
    for (uint64_t end = 0; repeats <= MOST_REPEATS && getline(&line, &room, in) > 0;) {
        char *rest = line;
        if (starts_mapping(line)) {
            repeats += strtoull(line, &rest, 16) < end;
            end = strtoull(rest + (*rest != '\0'), NULL, 16);
        }
        fputs(line, out);
    }
    bool whole = repeats <= MOST_REPEATS && !ferror(in);
    fclose(in);
    memory_close(out);
    if (whole)
        return text;
    free(text);
    return NULL;
}

struct mappings procfs_mappings(pid_t pid, const char *name)
{
    struct mappings mappings = {.text = equals(name, "smaps") ? read_smaps(pid)
                                                              : procfs_read(pid, name)};
    for (char *rest = mappings.text, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (starts_mapping(line))
            add_mapping(&mappings, parse_mapping(line));
        else if (mappings.all.count && (starts_with(line, "Rss:") || starts_with(line, "Swap:")))
            LAST(mappings.all).used_bytes += strtoull(strchr(line, ':') + 1, NULL, 10) * 1024;
        else if (mappings.all.count && starts_with(line, "LazyFree:"))
            LAST(mappings.all).used_bytes -= procfs_field(line, "LazyFree:") * 1024;
    }
    return mappings;
}

void mappings_release(struct mappings *mappings)
{
    free(mappings->all.items);
    free(mappings->text);
}

static uint64_t read_number(const char *folder, const char *name, const char *label)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *text = read_file(path, MAX_TEXT_BYTES, NULL);
    return procfs_field(text, label);
}

void procfs_memory_limit(pid_t pid, uint64_t *limit, uint64_t *used)
{
    /* Page cache is left out of what is used, since it gives way. */
    static const struct {
        const char *marker, *root, *limit, *used;
    } versions[] = {{"0::", "/sys/fs/cgroup", "memory.max", "anon "},
                    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "}};
    AUTO_FREE char *machine = read_file("/proc/meminfo", MAX_TEXT_BYTES, NULL);
    AUTO_FREE char *groups = procfs_read(pid, "cgroup");
    *limit = procfs_field(machine, "MemTotal:") * 1024;
    *used = *limit - procfs_field(machine, "MemAvailable:") * 1024;
    for (size_t i = 0; groups && i < COUNT_OF(versions); i++) {
        const char *group = strstr(groups, versions[i].marker);
        if (!group)
            continue;
        group += strlen(versions[i].marker);
        AUTO_FREE char *folder =
            xasprintf("%s%.*s", versions[i].root, (int)strcspn(group, "\n"), group);
        for (; strlen(folder) >= strlen(versions[i].root); *strrchr(folder, '/') = '\0') {
            uint64_t most = read_number(folder, versions[i].limit, "");
            uint64_t taken =
                most && most < *limit ? read_number(folder, "memory.stat", versions[i].used) : 0;
            if (taken && taken < most && most - taken < *limit - *used) {
                *limit = most;
                *used = taken;
            }
        }
    }
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
