/*
 * Counts the pages of each of a process's mappings that the kernel cannot drop.
 *
 * smaps says most, but the kernel holds the process's map locked while it walks a mapping, for
 * about 10 ms a gigabyte, and the process's mmap and brk wait meanwhile. So smaps is read only
 * while every mapping is small. Otherwise pagemap is, whose lock is let go every few hundred pages.
 */
#pragma once

#include "supervisor/procfs.h"
#include "supervisor/runtimes.h"

struct lazy_range {
    uint64_t start, end;
    double share;
};

/* What one count leaves for the next. All zero is valid. */
struct page_history {
    uint64_t largest_bytes, resident_bytes; /* of any one mapping, and of the process */
    /* pagemap does not show lazily freed pages, so a mapping keeps the share that smaps last gave.
     */
    ARRAY(struct lazy_range) lazy;
};

struct page_count {
    struct mappings mappings;
    int pagemap;
};

enum page_result {
    PAGES_COUNTED,
    PAGES_MISSED,  /* the process is ending, or a lapse has been noted */
    PAGES_REFUSED, /* the caller may not look into this process */
};

/*
 * `thread` is one that lives. A runtime's `heap`, which may have millions of pages, gets
 * what the other mappings leave of the total. Release the count whatever the result.
 */
enum page_result pages_count(struct page_count *count, struct page_history *history, pid_t thread,
                             const struct status *status, struct address_range heap);
void page_count_release(struct page_count *count);

/* The used bytes of the part of a mapping that lies in a range. The kernel merges neighbours. */
double pages_within(const struct page_count *count, const struct mapping *mapping, uint64_t start,
                    uint64_t end);
