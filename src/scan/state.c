#include "scan/state.h"

#include <sys/mman.h>

enum { CACHED_BYTES = 4 * SCANNED_PAGE, CACHE_SLOTS = 64, BATCH_PAGES = 32, ASKED_PAGES = 2048 };

struct cached {
    uint64_t start, end;
    uint64_t words[CACHED_BYTES / 8];
};

bool scan_fail(struct scan_state *scan, const char *reason)
{
    scan->failure = scan->failure ?: reason;
    return false;
}

static bool lacks_room(struct scan_state *scan)
{
    return scan_fail(scan, "the scan would need too much memory");
}

bool scan_charge(struct scan_state *scan, uint64_t bytes)
{
    if (bytes > scan->most_bytes - scan->bytes)
        return lacks_room(scan);
    scan->bytes += bytes;
    if (scan->bytes > scan->peak_bytes)
        scan->peak_bytes = scan->bytes;
    return true;
}

bool store_charge(struct scan_state *scan, struct store *store, size_t bytes)
{
    enum { STEP = 16 << 10, HUGE_PAGE = 2 << 20, LARGE = 16 << 20 };
    size_t step = bytes < LARGE / 2 ? STEP : HUGE_PAGE;
    size_t wanted = (bytes + step - 1) / step * step;
    if (wanted > store->room) {
        size_t room = 2 * wanted;
        void *items = store->room ? mremap(store->items, store->room, room, MREMAP_MAYMOVE)
                                  : mmap(NULL, room, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (items == MAP_FAILED)
            return lacks_room(scan);
        /* Marking jumps about, and would spend most of its time on page tables. */
        madvise(items, room, room < LARGE ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        store->items = items;
        store->room = room;
    }
    if (!scan_charge(scan, wanted - store->charged))
        return false;
    store->charged = wanted;
    return true;
}

void store_release(struct scan_state *scan, struct store *store)
{
    if (store->room)
        munmap(store->items, store->room);
    scan->bytes -= store->charged;
    *store = (struct store){0};
}

static int by_start(const void *one, const void *other)
{
    return ORDER(((const struct stretch *)one)->start, ((const struct stretch *)other)->start);
}

void stretch_sort(struct store *stretches)
{
    if (stretches->used)
        qsort(stretches->items, STORED(*stretches, struct stretch), sizeof(struct stretch),
              by_start);
}

static int against_stretch(const void *address, const void *item)
{
    const struct stretch *stretch = item;
    return *(const uint64_t *)address < stretch->start ? -1
                                                       : *(const uint64_t *)address >= stretch->end;
}

const struct stretch *stretch_find(const struct store *stretches, uint64_t address)
{
    return stretches->used ? bsearch(&address, stretches->items, STORED(*stretches, struct stretch),
                                     sizeof(struct stretch), against_stretch)
                           : NULL;
}

static bool fill(struct scan_state *scan, struct cached *cached, uint64_t address)
{
    const struct mapping *mapping = scanned_mapping(scan->scanned, address);
    /* The heap of a running process may have grown since its mappings were read. */
    static const struct mapping unknown = {.end = UINT64_C(1) << 47, .path = ""};
    if (!mapping && !scan->scanned->frozen && address < unknown.end)
        mapping = &unknown;
    /* A wild pointer must not lead to a device, or to a file on a slow disk. */
    if (!mapping || mapping->shared || starts_with(mapping->path, "/dev/") ||
        (!mapping->writable && mapping->path[0]) || scan->failure)
        return false;
    uint64_t start = address - address % CACHED_BYTES, end = start + CACHED_BYTES;
    cached->start = start > mapping->start ? start : mapping->start;
    cached->end = end < mapping->end ? end : mapping->end;
    if (scanned_read(scan->scanned, cached->start, cached->words, cached->end - cached->start))
        return true;
    /* Some other page of them may be a guard. */
    cached->start = address - address % SCANNED_PAGE;
    cached->end = cached->start + SCANNED_PAGE;
    if (scanned_read(scan->scanned, cached->start, cached->words, SCANNED_PAGE))
        return true;
    cached->end = 0;
    return false;
}

uint64_t scan_word(struct scan_state *scan, uint64_t address)
{
    if (address % 8 ||
        (!scan->cache.used && !store_add(scan, &scan->cache, CACHE_SLOTS * sizeof(struct cached))))
        return 0;
    struct cached *cached =
        (struct cached *)scan->cache.items + address / CACHED_BYTES % CACHE_SLOTS;
    if ((address < cached->start || address >= cached->end) && !fill(scan, cached, address))
        return 0;
    return cached->words[(address - cached->start) / 8];
}

uint32_t scan_field(struct scan_state *scan, uint64_t address, unsigned bytes)
{
    uint64_t word = scan_word(scan, address - address % 8);
    return (uint32_t)(word >> address % 8 * 8 & ((UINT64_C(1) << bytes * 8) - 1));
}

void scan_empty_cache(struct scan_state *scan)
{
    FOR_EACH_STORED(struct cached, cached, scan->cache)
        cached->end = 0;
}

struct sweep {
    struct scan_state *scan;
    struct stretch stretch;
    words_visitor *visit;
    void *context;
    uint64_t *words;
};

/* A page could not be read. */
static void note_unreadable(struct scan_state *scan, uint64_t address)
{
    /* What a running process has just unmapped holds nothing. */
    bool written;
    if (!scanned_written(scan->scanned, address, 1, &written) || written)
        scan_fail(scan, "some of its memory could not be read");
}

static bool show(const struct sweep *sweep, uint64_t start, size_t pages)
{
    uint64_t end = start + pages * SCANNED_PAGE;
    start = start > sweep->stretch.start ? start : sweep->stretch.start;
    end = end < sweep->stretch.end ? end : sweep->stretch.end;
    if (!scanned_read(sweep->scan->scanned, start, sweep->words, end - start))
        return false;
    sweep->visit(sweep->context, start, sweep->words, (end - start) / 8);
    return true;
}

static void sweep_pages(const struct sweep *sweep, uint64_t start, size_t count)
{
    bool written[ASKED_PAGES];
    if (!scanned_written(sweep->scan->scanned, start, count, written)) {
        scan_fail(sweep->scan, "its page tables could not be read");
        return;
    }
    for (size_t at = 0, run; at < count; at += run ?: 1) {
        for (run = 0; run < BATCH_PAGES && at + run < count && written[at + run];)
            run++;
        if (sweep->scan->failure)
            return;
        if (!run || show(sweep, start + at * SCANNED_PAGE, run))
            continue;
        for (size_t page = at; page < at + run; page++)
            if (!show(sweep, start + page * SCANNED_PAGE, 1))
                note_unreadable(sweep->scan, start + page * SCANNED_PAGE);
    }
}

void scan_sweep(struct scan_state *scan, struct stretch stretch, words_visitor *visit,
                void *context)
{
    AUTO_FREE uint64_t *words = xmalloc(BATCH_PAGES * SCANNED_PAGE);
    struct sweep sweep = {scan, {stretch.start & ~7UL, stretch.end & ~7UL}, visit, context, words};
    uint64_t at = sweep.stretch.start - sweep.stretch.start % SCANNED_PAGE;
    while (sweep.stretch.start < sweep.stretch.end && at < sweep.stretch.end && !scan->failure) {
        const struct mapping *mapping = scanned_mapping(scan->scanned, at);
        if (!mapping)
            return;
        uint64_t end = mapping->end < sweep.stretch.end ? mapping->end : sweep.stretch.end;
        uint64_t pages = (end - at + SCANNED_PAGE - 1) / SCANNED_PAGE;
        pages = pages < ASKED_PAGES ? pages : ASKED_PAGES;
        sweep_pages(&sweep, at, pages);
        at += pages * SCANNED_PAGE;
        /* A program may reserve terabytes, which take seconds to ask about page by page. */
        if (at < end)
            at = scanned_skip_absent(scan->scanned, at, end);
    }
}
