#include "supervisor/pages.h"

#include <errno.h>
#include <math.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "supervisor/lapses.h"

#define PAGE ((uint64_t)getpagesize())
/* The most that smaps may walk under one lock: about 2.5 ms. */
#define MAX_SMAPS_BYTES (UINT64_C(256) << 20)
/* pagemap takes time for unused addresses too, so a larger mapping is not looked up page by page.
 */
#define VAST_BYTES (UINT64_C(32) << 30)
/* Of a vast mapping, the start is what is likely to be in use. */
#define VAST_START_BYTES (UINT64_C(1) << 30)

/* The bits of an entry, from the kernel's pagemap.rst. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

typedef ARRAY(dev_t) device_list;

/* In bytes. */
struct tally {
    uint64_t own;    /* anonymous and mapped only here, or swapped out */
    uint64_t common; /* anonymous and mapped elsewhere too, which the page of zeros also is */
    uint64_t filed;
};

static struct tally look_up(int pagemap, uint64_t start, uint64_t end)
{
    uint64_t entries[4096];
    struct tally tally = {0};
    for (uint64_t page = start / PAGE, size = PAGE; page < end / size;) {
        size_t wanted =
            end / size - page < COUNT_OF(entries) ? end / size - page : COUNT_OF(entries);
        ssize_t got = pread(pagemap, entries, wanted * 8, (off_t)(page * 8));
        if (got < 0 && errno != ESRCH)
            lapses_note("read /proc/PID/pagemap");
        if (got < 8)
            break;
        for (const uint64_t *entry = entries; entry < entries + got / 8; entry++) {
            if (!(*entry & (PAGE_PRESENT | PAGE_SWAPPED)))
                continue;
            if (*entry & PAGE_OF_FILE)
                tally.filed += size;
            else
                *(*entry & (PAGE_EXCLUSIVE | PAGE_SWAPPED) ? &tally.own : &tally.common) += size;
        }
        page += (uint64_t)got / 8;
    }
    return tally;
}

static uint64_t memory_in(const struct mapping *mapping, struct tally tally)
{
    return tally.own + tally.common + (mapping->is_memory_file ? tally.filed : 0);
}

/* The devices of the mounts whose files lie in memory. */
static void list_memory_mounts(pid_t thread, device_list *devices)
{
    AUTO_FREE char *text = procfs_read(thread, "mountinfo");
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!contains(line, " - tmpfs ") && !contains(line, " - hugetlbfs "))
            continue;
        /* The mount's id and its parent's come first. */
        strtoul(line, &line, 10);
        strtoul(line, &line, 10);
        unsigned major = (unsigned)strtoul(line, &line, 10);
        PUSH(*devices, makedev(major, (unsigned)strtoul(line + 1, NULL, 10)));
    }
}

static void find_memory_files(struct mappings *mappings, pid_t thread)
{
    /* The kernel's names for the files that lie on no mount. */
    static const char *const unmounted[] = {"/memfd:", "/SYSV", "/dev/zero", "[anon_shmem:", NULL};
    AUTO_FREE device_list devices = {0};
    bool listed = false;
    FOR_EACH(mapping, mappings->all) {
        mapping->is_memory_file =
            equals(mapping->path, "/anon_hugepage") ||
            (mapping->shared && matches_any(starts_with, mapping->path, unmounted));
        if (mapping->is_memory_file || !mapping->shared || major(mapping->device))
            continue;
        if (!listed)
            list_memory_mounts(thread, &devices);
        listed = true;
        FOR_EACH(device, devices)
            mapping->is_memory_file |= *device == mapping->device;
    }
}

static void take_from_smaps(struct mappings *mappings, struct page_history *history)
{
    history->lazy.count = 0;
    history->largest_bytes = 0;
    FOR_EACH(mapping, mappings->all) {
        const struct smaps *bytes = &mapping->smaps;
        uint64_t held = bytes->swap + (mapping->is_memory_file ? bytes->resident + bytes->huge
                                                               : bytes->anonymous);
        mapping->lazy_bytes = bytes->lazy < held ? bytes->lazy : held;
        mapping->used_bytes = held - mapping->lazy_bytes;
        mapping->common_bytes =
            bytes->shared_dirty < bytes->anonymous ? bytes->shared_dirty : bytes->anonymous;
        if (mapping->lazy_bytes)
            PUSH(history->lazy, (struct lazy_range){mapping->start, mapping->end,
                                                    (double)mapping->lazy_bytes / (double)held});
        if (bytes->resident + bytes->swap > history->largest_bytes)
            history->largest_bytes = bytes->resident + bytes->swap;
    }
}

static bool starts_in(const struct mapping *mapping, struct address_range range)
{
    return mapping->start >= range.start && mapping->start < range.end;
}

static bool is_vast(const struct mapping *mapping, struct address_range heap)
{
    return mapping->end - mapping->start > VAST_BYTES || starts_in(mapping, heap);
}

/* Vast mappings share what is left of the total, by what lies at their starts. */
static void take_from_pagemap(struct page_count *count, const struct status *status,
                              struct address_range heap)
{
    double own = 0, common = 0, vast = 0;
    FOR_EACH(mapping, count->mappings.all) {
        bool is_anonymous = !mapping->inode;
        if (!mapping->accessible ||
            !(is_anonymous || mapping->is_memory_file || (mapping->writable && !mapping->shared)))
            continue;
        bool is_estimated = is_anonymous && is_vast(mapping, heap);
        uint64_t size = mapping->end - mapping->start;
        uint64_t most = !is_estimated              ? VAST_BYTES
                        : starts_in(mapping, heap) ? 0
                                                   : VAST_START_BYTES;
        struct tally tally =
            look_up(count->pagemap, mapping->start, mapping->start + (size < most ? size : most));
        mapping->used_bytes = memory_in(mapping, tally) + is_estimated;
        mapping->common_bytes = is_estimated || mapping->is_memory_file ? 0 : tally.common;
        vast += is_estimated ? (double)mapping->used_bytes : 0;
        own += is_estimated || mapping->is_memory_file ? 0 : (double)tally.own;
        common += (double)mapping->common_bytes;
    }
    /* What the total has no room for is the page of zeros, which costs nothing. */
    double left = fmax((double)status->anonymous_bytes - own, 0), real = fmin(left, common);
    FOR_EACH(mapping, count->mappings.all) {
        if (mapping->used_bytes && !mapping->inode && is_vast(mapping, heap))
            mapping->used_bytes = (uint64_t)((left - real) * (double)mapping->used_bytes / vast);
        uint64_t zeros = mapping->common_bytes
                             ? (uint64_t)((double)mapping->common_bytes * (1 - real / common))
                             : 0;
        mapping->used_bytes -= zeros;
        mapping->common_bytes -= zeros;
    }
}

static void apply_history(struct mappings *mappings, struct page_history *history,
                          const struct status *status)
{
    uint32_t at = 0;
    history->largest_bytes = status->file_bytes;
    FOR_EACH(mapping, mappings->all) {
        if (mapping->used_bytes > history->largest_bytes)
            history->largest_bytes = mapping->used_bytes;
        while (at < history->lazy.count && history->lazy.items[at].end <= mapping->start)
            at++;
        if (at < history->lazy.count && history->lazy.items[at].start < mapping->end)
            mapping->lazy_bytes =
                (uint64_t)((double)mapping->used_bytes * history->lazy.items[at].share);
        mapping->used_bytes -= mapping->lazy_bytes;
    }
}

enum page_result pages_count(struct page_count *count, struct page_history *history, pid_t thread,
                             const struct status *status, struct address_range heap)
{
    *count = (struct page_count){.pagemap = procfs_open(thread, "pagemap")};
    bool refused = count->pagemap < 0 && !procfs_is_lapse(errno);
    uint64_t resident = status->anonymous_bytes + status->file_bytes;
    uint64_t gain = resident > history->resident_bytes ? resident - history->resident_bytes : 0;
    bool by_smaps = !heap.end && history->largest_bytes + gain <= MAX_SMAPS_BYTES;
    if (count->pagemap >= 0) {
        count->mappings = procfs_mappings(thread, by_smaps ? "smaps" : "maps");
        find_memory_files(&count->mappings, thread);
        if (!by_smaps)
            take_from_pagemap(count, status, heap);
    }
    /* A process that is exiting loses its pages while they are being counted. */
    if (!procfs_status(thread).has_memory)
        return PAGES_MISSED;
    if (!count->mappings.all.count)
        return refused ? PAGES_REFUSED : PAGES_MISSED;
    if (by_smaps)
        take_from_smaps(&count->mappings, history);
    else
        apply_history(&count->mappings, history, status);
    history->resident_bytes = resident;
    return PAGES_COUNTED;
}

void page_count_release(struct page_count *count)
{
    mappings_release(&count->mappings);
    close_at(&count->pagemap);
}

double pages_within(const struct page_count *count, const struct mapping *mapping, uint64_t start,
                    uint64_t end)
{
    start = mapping->start > start ? mapping->start : start;
    end = mapping->end < end ? mapping->end : end;
    uint64_t size = mapping->end - mapping->start;
    if (!mapping->used_bytes || mapping->used_bytes == size || end - start == size ||
        end - start > VAST_BYTES)
        return round((double)mapping->used_bytes * (double)(end - start) / (double)size);
    return fmin((double)memory_in(mapping, look_up(count->pagemap, start, end)),
                (double)mapping->used_bytes);
}
