#include "supervisor/memory_limit.h"

#include "supervisor/procfs.h"

enum { MAX_TEXT_BYTES = 1 << 20 };

/* Version 1 says "no limit" with a number above this. */
#define NO_LIMIT (UINT64_C(1) << 62)

/* Page cache is left out of what is used, since it gives way. Shared memory does not. */
static const struct version {
    const char *marker, *root, *events;
    const char *limits[2], *used[2];
} versions[] = {
    {"0::", "/sys/fs/cgroup", "memory.events", {"memory.max", "memory.high"}, {"anon ", "shmem "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.oom_control",
     {"memory.limit_in_bytes"},
     {"total_rss ", "total_shmem "}},
};

static char *read_in(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    return read_file(path, MAX_TEXT_BYTES, NULL);
}

static uint64_t room_in(uint64_t bytes, uint64_t used_bytes)
{
    return bytes > used_bytes ? bytes - used_bytes : 0;
}

static void tighten(struct memory_limit *limit, const struct version *version, const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(version->limits) && version->limits[i]; i++) {
        AUTO_FREE char *text = read_in(folder, version->limits[i]);
        uint64_t bytes = procfs_field(text, "");
        AUTO_FREE char *counts = bytes && bytes < NO_LIMIT ? read_in(folder, "memory.stat") : NULL;
        uint64_t used =
            procfs_field(counts, version->used[0]) + procfs_field(counts, version->used[1]);
        if (counts &&
            (!limit->bytes || room_in(bytes, used) < room_in(limit->bytes, limit->used_bytes))) {
            limit->bytes = bytes;
            limit->used_bytes = used;
        }
    }
}

static void read_groups(struct memory_limit *limit, const char *groups)
{
    AUTO_FREE char *machine = read_in("/proc", "meminfo");
    memory_limit_release(limit);
    limit->bytes = procfs_field(machine, "MemTotal:") * 1024;
    limit->used_bytes = limit->bytes - procfs_field(machine, "MemAvailable:") * 1024;
    for (const struct version *version = versions; version < versions + COUNT_OF(versions);
         version++) {
        const char *group = strstr(groups, version->marker);
        if (!group)
            continue;
        group += strlen(version->marker);
        AUTO_FREE char *folder =
            xasprintf("%s%.*s", version->root, (int)strcspn(group, "\n"), group);
        for (; strlen(folder) >= strlen(version->root); *strrchr(folder, '/') = '\0') {
            tighten(limit, version, folder);
            AUTO_FREE char *events = limit->events ? NULL : read_in(folder, version->events);
            if (events) {
                limit->events = xasprintf("%s/%s", folder, version->events);
                limit->oom_kills = procfs_field(events, "oom_kill ");
            }
        }
    }
}

void memory_limit_read(struct memory_limit *limit, pid_t pid)
{
    AUTO_FREE char *groups = procfs_read(pid, "cgroup");
    if (groups)
        read_groups(limit, groups);
}

void memory_limits_read(struct memory_limits *last, struct memory_limit *limit, pid_t pid,
                        uint64_t tick_ms)
{
    AUTO_FREE char *groups = procfs_read(pid, "cgroup");
    if (!groups)
        return;
    if (!last->groups || last->tick_ms != tick_ms || !equals(last->groups, groups)) {
        memory_limits_release(last);
        *last = (struct memory_limits){xstrdup(groups), tick_ms};
        read_groups(&last->limit, groups);
    }
    memory_limit_release(limit);
    *limit = last->limit;
    limit->events = limit->events ? xstrdup(limit->events) : NULL;
}

void memory_limits_release(struct memory_limits *last)
{
    free(last->groups);
    memory_limit_release(&last->limit);
}

bool memory_limit_saw_oom_kill(const struct memory_limit *limit)
{
    AUTO_FREE char *events = limit->events ? read_file(limit->events, MAX_TEXT_BYTES, NULL) : NULL;
    return procfs_field(events, "oom_kill ") > limit->oom_kills;
}

void memory_limit_release(struct memory_limit *limit)
{
    free(limit->events);
    *limit = (struct memory_limit){0};
}
