/*
 * mimalloc 2.0.9, 2.1.7 to 2.2, and 3.0 to 3.4. A page is a row of blocks, with three lists of the
 * free ones. Threads own pages, and have no other caches. In version 2, memory is in aligned
 * segments, whose headers describe each slice of 64 kB, and a run of slices is free or a page. In
 * version 3 a global leads to a map from slices to the descriptions of their pages. A description
 * lies at the start of its page, or from 3.3 perhaps in a table at the start of its arena.
 */
#include "scan/allocators/layout.h"

#include "scan/roots.h"

enum {
    SEGMENT_BYTES = 32 << 20,
    SLICE_BYTES = 64 << 10,
    SLICES = SEGMENT_BYTES / SLICE_BYTES,
    /* The header ends in its slices, its own slices, its kind, its entries and its thread. */
    COUNTS_BYTES = 40,
    MOST_HEADER_BYTES = 512,
    /* Where a page has no field for its start. */
    SMALL_BYTES = 1024,
    SMALL_PAGE_GAP = 384,
    /* Version 3. The map's first part lies right after its root. */
    MAP_ROOT_BYTES = 2 << 20,
    MAP_PART_SLICES = 1 << 13,
    /* An arena's count of slices. From 3.2 it is in the next word, and a far smaller index here. */
    ARENA_SLICES_AT = 32,
};

/* Offsets in the description of a page. */
struct version {
    uint32_t bytes, capacity_at, size_at, size_bytes, start_at, lists_at[3];
    /* In version 3: the page's arena, and then its first slice there and its count of slices. */
    uint32_t arena_at;
    bool start_is_relative; /* in words from the description, and not an address */
};

static const struct version versions[] = {
    {80, 10, 28, 4, 0, {16, 32, 40}},
    {96, 10, 40, 8, 48, {16, 24, 56}},
};

static const struct version versions_3[] = {
    {0, 18, 40, 8, 48, {8, 24, 32}, 96},
    {0, 18, 40, 8, 48, {8, 24, 32}, 88, true},
};

static uint64_t block_size(struct scan_state *scan, const struct version *version, uint64_t page)
{
    return version->size_bytes == 8 ? scan_word(scan, page + version->size_at)
                                    : scan_field(scan, page + version->size_at, 4);
}

static uint64_t page_start(struct scan_state *scan, const struct version *version, uint64_t page)
{
    return version->start_is_relative
               ? page + 8 * (uint64_t)scan_field(scan, page + version->start_at, 4)
               : scan_word(scan, page + version->start_at);
}

static void add_page(struct block_map *map, const struct version *version, uint64_t page,
                     struct stretch slices)
{
    struct scan_state *scan = map->scan;
    uint64_t size = block_size(scan, version, page);
    uint64_t capacity = scan_field(scan, page + version->capacity_at, 2);
    uint64_t start = version->start_at ? page_start(scan, version, page)
                                       : slices.start + (size <= SMALL_BYTES ? SMALL_PAGE_GAP : 0);
    if (size < 8 || !capacity)
        return;
    if (version->size_bytes == 4 && size > INT32_MAX)
        size = slices.end - start;
    if (start < slices.start || start > slices.end || capacity > (slices.end - start) / size) {
        map->flaws++;
        return;
    }
    layout_add_row(map, start, size, capacity);
    for (size_t i = 0; i < COUNT_OF(version->lists_at); i++) {
        /* The list of what other threads have freed has flags in its low bits. */
        uint64_t first = scan_word(scan, page + version->lists_at[i]) & ~3UL;
        map->flaws += first >= start && first < slices.end && (first - start) % size;
        layout_remove_list(map, page + version->lists_at[i], size);
    }
}

static uint64_t add_segment(struct block_map *map, const struct version *version, uint64_t segment,
                            uint64_t counts)
{
    uint64_t slices = scan_word(map->scan, counts), before = map->count;
    for (uint64_t at = 1, run; at < slices && at < SLICES && !map->flaws; at += run) {
        uint64_t page = counts + COUNTS_BYTES + at * version->bytes,
                 start = segment + at * SLICE_BYTES;
        run = scan_field(map->scan, page, 4);
        if (run > slices - at)
            map->flaws++;
        else if (run)
            add_page(map, version, page, (struct stretch){start, start + run * SLICE_BYTES});
        /* A run that is being split or joined has no length for a moment. */
        run = run ?: 1;
    }
    block_map_add_internal(map, segment, slices * SLICE_BYTES);
    /* One that was freed keeps its header, while others may be made in the rest of it. */
    return map->count > before ? slices * SLICE_BYTES : 0;
}

static uint64_t seek_segment(void *context, uint64_t segment)
{
    struct block_map *map = context;
    struct scan_state *scan = map->scan;
    for (uint64_t counts = segment; counts < segment + MOST_HEADER_BYTES; counts += 8) {
        uint64_t slices = scan_word(scan, counts), first = counts + COUNTS_BYTES;
        if (slices < 2 || slices >> 24 || scan_word(scan, counts + 8) != 1 ||
            scan_field(scan, counts + 16, 4) > 1 ||
            scan_word(scan, counts + 24) != (slices < SLICES ? slices : SLICES) ||
            scan_word(scan, first) != 1)
            continue;
        /* The header's own slice is described as one block. */
        for (size_t i = 0; i < COUNT_OF(versions); i++)
            if (block_size(scan, &versions[i], first) == SLICE_BYTES)
                return add_segment(map, &versions[i], segment, counts);
    }
    return 0;
}

struct page_map {
    struct block_map *map;
    uint64_t root;
    const struct version *version; /* that its first page has shown, or NULL */
    uint64_t part, first_slice;    /* at hand */
};

static void add_mapped_page(struct block_map *map, const struct version *version, uint64_t page)
{
    struct scan_state *scan = map->scan;
    uint64_t start = page_start(scan, version, page),
             arena = scan_word(scan, page + version->arena_at);
    uint64_t first = scan_field(scan, page + version->arena_at + 8, 4);
    uint64_t end = first + scan_field(scan, page + version->arena_at + 12, 4);
    uint64_t arena_slices = scan_word(scan, arena + ARENA_SLICES_AT);
    arena_slices = arena_slices < end ? scan_word(scan, arena + ARENA_SLICES_AT + 8) : arena_slices;
    struct stretch slices = {arena + first * SLICE_BYTES, arena + end * SLICE_BYTES};
    if (first && start >= slices.start && start < slices.end && end <= arena_slices &&
        !(arena_slices >> 24)) {
        add_page(map, version, page, slices);
        block_map_add_internal(map, arena, arena_slices * SLICE_BYTES);
    } else {
        /* It has a mapping to itself. */
        add_page(map, version, page, (struct stretch){page, UINT64_C(1) << BLOCK_MAP_ADDRESS_BITS});
        block_map_add_internal(map, page, version->arena_at);
    }
}

/* Each slice of a page leads to its description. It is taken at the one where its blocks start. */
static void read_part(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct page_map *pages = context;
    struct scan_state *scan = pages->map->scan;
    uint64_t slice = pages->first_slice + (address - pages->part) / 8;
    for (size_t i = 0; i < count && !pages->map->flaws; i++, slice++) {
        if (!slice || !words[i])
            continue;
        for (size_t j = 0; !pages->version && j < COUNT_OF(versions_3); j++)
            if (page_start(scan, &versions_3[j], words[i]) / SLICE_BYTES == slice)
                pages->version = &versions_3[j];
        if (pages->version && page_start(scan, pages->version, words[i]) / SLICE_BYTES == slice)
            add_mapped_page(pages->map, pages->version, words[i]);
    }
}

static void read_root(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct page_map *pages = context;
    for (size_t i = 0; i < count; i++) {
        if (!words[i])
            continue;
        pages->part = words[i];
        pages->first_slice = ((address - pages->root) / 8 + i) * MAP_PART_SLICES;
        scan_sweep(pages->map->scan, (struct stretch){words[i], words[i] + 8 * MAP_PART_SLICES},
                   read_part, pages);
    }
}

static void seek_map(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct page_map *pages = context;
    (void)address;
    for (size_t i = 0; i < count && !pages->root; i++)
        if (words[i] && words[i] % SCANNED_PAGE == 0 &&
            scan_word(pages->map->scan, words[i]) == words[i] + MAP_ROOT_BYTES)
            pages->root = words[i];
}

static bool list(struct block_map *map)
{
    layout_seek(map->scan, SEGMENT_BYTES, seek_segment, map);
    struct page_map pages = {map};
    if (!map->count)
        roots_sweep_globals(map->scan, seek_map, &pages);
    if (pages.root)
        scan_sweep(map->scan, (struct stretch){pages.root, pages.root + MAP_ROOT_BYTES}, read_root,
                   &pages);
    return map->count || map->flaws;
}

const struct layout mimalloc_layout = {"mimalloc", 0, list};
