/*
 * mimalloc 2.0.9, and 2.1.7 to 2.2. Its memory is in aligned segments, whose headers describe each
 * slice of 64 kB. A run of slices is free, or a page: a row of blocks, with three lists of the free
 * ones. Threads own pages, and have no other caches.
 */
#include "scan/allocators/layout.h"

enum {
    SEGMENT_BYTES = 32 << 20,
    SLICE_BYTES = 64 << 10,
    SLICES = SEGMENT_BYTES / SLICE_BYTES,
    /* The header ends in its slices, its own slices, its kind, its entries and its thread. */
    COUNTS_BYTES = 40,
    MOST_HEADER_BYTES = 512,
    SLICE_CAPACITY_AT = 10,
    /* Where a page has no field for its start. */
    SMALL_BYTES = 1024,
    SMALL_PAGE_GAP = 384,
};

/* Offsets in the description of a page. */
static const struct version {
    uint32_t bytes, size_at, size_bytes, start_at, lists_at[3];
} versions[] = {
    {80, 28, 4, 0, {16, 32, 40}},
    {96, 40, 8, 48, {16, 24, 56}},
};

static uint64_t block_size(struct effort *effort, const struct version *version, uint64_t page)
{
    return version->size_bytes == 8 ? effort_word(effort, page + version->size_at)
                                    : effort_field(effort, page + version->size_at, 4);
}

static void add_page(struct atlas *atlas, const struct version *version, uint64_t page,
                     struct stretch slices)
{
    struct effort *effort = atlas->effort;
    uint64_t size = block_size(effort, version, page);
    uint64_t capacity = effort_field(effort, page + SLICE_CAPACITY_AT, 2);
    uint64_t start = version->start_at ? effort_word(effort, page + version->start_at)
                                       : slices.start + (size <= SMALL_BYTES ? SMALL_PAGE_GAP : 0);
    if (size < 8 || !capacity)
        return;
    if (version->size_bytes == 4 && size > INT32_MAX)
        size = slices.end - start;
    if (start < slices.start || start > slices.end || capacity > (slices.end - start) / size) {
        atlas->flaws++;
        return;
    }
    layout_add_row(atlas, start, size, capacity);
    for (size_t i = 0; i < COUNT_OF(version->lists_at); i++) {
        /* The list of what other threads have freed has flags in its low bits. */
        uint64_t first = effort_word(effort, page + version->lists_at[i]) & ~3UL;
        atlas->flaws += first >= start && first < slices.end && (first - start) % size;
        layout_withdraw_list(atlas, first, size);
    }
}

static uint64_t add_segment(struct atlas *atlas, const struct version *version, uint64_t segment,
                            uint64_t counts)
{
    uint64_t slices = effort_word(atlas->effort, counts), before = atlas->blocks;
    for (uint64_t at = 1, run; at < slices && at < SLICES && !atlas->flaws; at += run) {
        uint64_t page = counts + COUNTS_BYTES + at * version->bytes,
                 start = segment + at * SLICE_BYTES;
        run = effort_field(atlas->effort, page, 4);
        if (run > slices - at)
            atlas->flaws++;
        else if (run)
            add_page(atlas, version, page, (struct stretch){start, start + run * SLICE_BYTES});
        /* A run that is being split or joined has no length for a moment. */
        run = run ?: 1;
    }
    atlas_disown(atlas, segment, slices * SLICE_BYTES);
    /* One that was freed keeps its header, while others may be made in the rest of it. */
    return atlas->blocks > before ? slices * SLICE_BYTES : 0;
}

static uint64_t seek_segment(void *context, uint64_t segment)
{
    struct atlas *atlas = context;
    struct effort *effort = atlas->effort;
    for (uint64_t counts = segment; counts < segment + MOST_HEADER_BYTES; counts += 8) {
        uint64_t slices = effort_word(effort, counts), first = counts + COUNTS_BYTES;
        if (slices < 2 || slices >> 24 || effort_word(effort, counts + 8) != 1 ||
            effort_field(effort, counts + 16, 4) > 1 ||
            effort_word(effort, counts + 24) != (slices < SLICES ? slices : SLICES) ||
            effort_word(effort, first) != 1)
            continue;
        /* The header's own slice is described as one block. */
        for (size_t i = 0; i < COUNT_OF(versions); i++)
            if (block_size(effort, &versions[i], first) == SLICE_BYTES)
                return add_segment(atlas, &versions[i], segment, counts);
    }
    return 0;
}

static bool list(struct atlas *atlas)
{
    layout_probe(atlas->effort, SEGMENT_BYTES, seek_segment, atlas);
    return atlas->blocks || atlas->flaws;
}

const struct layout mimalloc_layout = {"mimalloc", 0, list};
