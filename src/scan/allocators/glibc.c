/*
 * glibc 2.35 to 2.43. The main arena is found among the globals by its last bin, which is always
 * empty, and by the ring of arenas that leads back to it. Each heap is walked from header to
 * header. Chunks in a fast bin or a thread's cache look as if in use, and are withdrawn afterwards.
 */
#include "scan/allocators/layout.h"

#include "scan/roots.h"

enum {
    HEADER = 16,
    LEAST_CHUNK = 32,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    FLAGS = 7,
    /* From the start of an arena. Fast bins went in 2.43. */
    FAST_BINS_AT = 16,
    FAST_BINS = 10,
    BINS_AFTER_FAST_BINS = 112,
    BINS_ALONE = 24,
    /* From its bins. */
    TOP_BEFORE = 16,
    LAST_BIN_AT = 2016,
    NEXT_ARENA_AT = 2048,
    SYSTEM_BYTES_AT = 2072,
    ARENA_END_AT = 2088,
    /* The other arenas' heaps, which are aligned to their greatest size. */
    HEAP_BYTES = 64 << 20,
    HEAP_PREVIOUS_AT = 8,
    HEAP_SIZE_AT = 16,
    HEAP_GREATEST_AT = 24,
    HEAP_HEADER = 48,
    MOST_ARENAS = 1 << 14,
    MOST_HEAPS = 1 << 14,
    SMALL_CACHE_BINS = 64,
    LARGE_CACHE_BINS = 12, /* from 2.42 */
};

struct glibc {
    struct atlas *atlas;
    struct effort *effort;
    uint64_t main_arena, bins_at;
    struct store mapped; /* stretches that look like chunks with mappings of their own */
    uint64_t mapped_bytes;
    bool mapped_bytes_confirmed;
};

static uint64_t word(struct glibc *glibc, uint64_t address)
{
    return effort_word(glibc->effort, address);
}

static bool closes_ring(struct glibc *glibc, uint64_t arena, uint64_t bins_at)
{
    uint64_t next = word(glibc, arena + bins_at + NEXT_ARENA_AT);
    for (int count = 0; next != arena; count++) {
        if (count == MOST_ARENAS || next % HEAP_BYTES != HEAP_HEADER ||
            word(glibc, next - HEAP_HEADER) != next)
            return false;
        next = word(glibc, next + bins_at + NEXT_ARENA_AT);
    }
    return true;
}

static void seek_arena(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    static const uint64_t offsets[] = {BINS_AFTER_FAST_BINS, BINS_ALONE};
    struct glibc *glibc = context;
    for (size_t i = 0; i < count; i++, address += 8) {
        for (size_t j = 0; words[i] == address - HEADER && j < COUNT_OF(offsets); j++) {
            uint64_t arena = address - LAST_BIN_AT - offsets[j];
            /* A second copy of libc, as from dlmopen, does not get the [heap]. */
            const struct mapping *top = subject_mapping(
                glibc->effort->subject, word(glibc, arena + offsets[j] - TOP_BEFORE));
            if (top && (!glibc->main_arena || equals(top->path, "[heap]")) &&
                closes_ring(glibc, arena, offsets[j])) {
                glibc->main_arena = arena;
                glibc->bins_at = offsets[j];
            }
        }
    }
}

/* `last` is the header that ends the heap: the top chunk's, or a fence. */
static void walk(struct glibc *glibc, uint64_t chunk, uint64_t last)
{
    uint64_t head = word(glibc, chunk + 8);
    while (chunk < last && !glibc->effort->failure) {
        uint64_t size = head & ~(uint64_t)FLAGS;
        /* While it cuts a chunk from the top, the top moves before either header is written. */
        if (size > last - chunk && size < UINT64_C(1) << 40 && (chunk + size) % SUBJECT_PAGE == 0 &&
            head & PREVIOUS_IN_USE && subject_mapping(glibc->effort->subject, chunk + size - 1)) {
            atlas_add(glibc->atlas, chunk + HEADER, last - chunk - 8);
            return;
        }
        if (size < HEADER || size % HEADER || size > last - chunk || head & IS_MAPPED) {
            glibc->atlas->flaws++;
            return;
        }
        head = word(glibc, chunk + size + 8);
        /* A free chunk never borders the top. */
        if (size >= LEAST_CHUNK && (head & PREVIOUS_IN_USE || chunk + size == last))
            atlas_add(glibc->atlas, chunk + HEADER, size - 8);
        chunk += size;
    }
}

static uint64_t aligned(uint64_t address)
{
    return (address + HEADER - 1) / HEADER * HEADER;
}

static void list_main_heap(struct glibc *glibc)
{
    uint64_t bins = glibc->main_arena + glibc->bins_at;
    uint64_t top = word(glibc, bins - TOP_BEFORE), size = word(glibc, bins + SYSTEM_BYTES_AT);
    if (!size)
        return;
    uint64_t start = top + (word(glibc, top + 8) & ~(uint64_t)FLAGS) - size;
    /* The top's size may be about to be written. */
    FOR_EACH(mapping, glibc->effort->subject->mappings.all) {
        if (!equals(mapping->path, "[heap]"))
            continue;
        if (word(glibc, mapping->start) == 0 &&
            word(glibc, mapping->start + 8) % HEADER == PREVIOUS_IN_USE)
            start = mapping->start;
        break;
    }
    glibc->atlas->flaws += top < start || top - start > size;
    walk(glibc, aligned(start), top);
    atlas_disown(glibc->atlas, start, size);
}

static void list_heaps(struct glibc *glibc, uint64_t arena)
{
    uint64_t top = word(glibc, arena + glibc->bins_at - TOP_BEFORE);
    uint64_t heaps_left = MOST_HEAPS;
    for (uint64_t heap = top - top % HEAP_BYTES; heap;
         heap = word(glibc, heap + HEAP_PREVIOUS_AT)) {
        uint64_t size = word(glibc, heap + HEAP_SIZE_AT);
        glibc->atlas->flaws += heap % HEAP_BYTES || word(glibc, heap) != arena ||
                               size > HEAP_BYTES || size < SUBJECT_PAGE;
        if (glibc->atlas->flaws || glibc->effort->failure)
            return;
        uint64_t first = heap + HEAP_HEADER == arena
                             ? aligned(arena + glibc->bins_at + ARENA_END_AT)
                             : heap + HEAP_HEADER;
        walk(glibc, first, top - heap < HEAP_BYTES ? top : heap + size - HEADER);
        /* What it has shrunk by may still have freed blocks in it. */
        uint64_t greatest = word(glibc, heap + HEAP_GREATEST_AT);
        atlas_disown(glibc->atlas, heap,
                     greatest > size && greatest <= HEAP_BYTES ? greatest : size);
        glibc->atlas->flaws += !heaps_left--;
    }
}

/* A link is stored mixed with its own address. */
static uint64_t next_free(struct glibc *glibc, uint64_t block)
{
    return word(glibc, block) ^ block >> 12;
}

/*
 * Only if the list is whole, since the program's own data could pass for its start. `offset` leads
 * from a link to its block, and `size` is 0 if they may differ.
 */
static void withdraw_list(struct glibc *glibc, uint64_t first, uint64_t offset, uint64_t size)
{
    /* A loop comes back to the link that was seen at the last power of two. */
    uint64_t lap = 1, seen = 0;
    for (uint64_t link = first, count = 1; link; link = next_free(glibc, link + offset), count++) {
        uint64_t found = atlas_size_at(glibc->atlas, link + offset);
        if (!found || (size && found != size) || link == seen || glibc->effort->failure)
            return;
        if (count == lap) {
            seen = link;
            lap *= 2;
        }
    }
    for (uint64_t link = first; link && atlas_withdraw(glibc->atlas, link + offset);)
        link = next_free(glibc, link + offset);
}

static uint64_t size_of_bin(uint64_t bin)
{
    return LEAST_CHUNK + bin * HEADER - 8;
}

/* A cache has a 16-bit count for each bin, and then their lists. */
static void seek_caches(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    static const uint64_t bin_counts[] = {SMALL_CACHE_BINS, SMALL_CACHE_BINS + LARGE_CACHE_BINS};
    struct glibc *glibc = context;
    (void)address;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = atlas_size_at(glibc->atlas, words[i]);
        for (size_t j = 0; j < COUNT_OF(bin_counts); j++) {
            uint64_t bins = bin_counts[j], lists = words[i] + 2 * bins;
            for (uint64_t bin = 0; size - 10 * bins < LEAST_CHUNK && bin < bins; bin++)
                withdraw_list(glibc, word(glibc, lists + 8 * bin), 0,
                              bin < SMALL_CACHE_BINS ? size_of_bin(bin) : 0);
        }
    }
}

/* Nothing lists these, and the kernel merges their mappings, so any written page may start one. */
static uint64_t seek_mapped(void *context, uint64_t start)
{
    struct glibc *glibc = context;
    const struct stretch *heap = stretch_find(&glibc->atlas->disowned, start);
    if (heap)
        return heap->end - start;
    uint64_t header[2];
    if (glibc->effort->failure ||
        !subject_read(glibc->effort->subject, start, header, sizeof header))
        return 0;
    /* From 2.43 the size leaves out a header's worth at the end, and the word before it has a flag.
     */
    uint64_t size = header[1] - IS_MAPPED, whole = size % SUBJECT_PAGE ? size + HEADER : size;
    if (header[0] > 1 || !whole || whole % SUBJECT_PAGE || whole >> ATLAS_ADDRESS_BITS ||
        !subject_mapping(glibc->effort->subject, start + whole - 1))
        return 0;
    STORE_PUSH(glibc->effort, glibc->mapped, struct stretch,
               (struct stretch){start, start + whole - (whole == size ? 0 : 8)});
    glibc->mapped_bytes += whole;
    return whole;
}

/* glibc counts the mapped bytes, next to the most that there ever were. */
static void seek_total(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct glibc *glibc = context;
    for (size_t i = 0; i < count; i++) {
        uint64_t most = words[i] == glibc->mapped_bytes ? word(glibc, address + 8 * i + 8) : 0;
        glibc->mapped_bytes_confirmed |= most && most >= words[i] && most % SUBJECT_PAGE == 0;
    }
}

static void add_mapped(struct glibc *glibc, const struct stretch *chunk)
{
    if (chunk && !atlas_find(glibc->atlas, chunk->start + HEADER))
        atlas_add(glibc->atlas, chunk->start + HEADER, chunk->end - chunk->start - HEADER);
}

/* Other data can look like a header. Unless the total is right, only samples are believed. */
static void list_mapped(struct glibc *glibc)
{
    const struct subject *subject = glibc->effort->subject;
    stretch_sort(&glibc->atlas->disowned);
    layout_probe(glibc->effort, SUBJECT_PAGE, seek_mapped, glibc);
    if (!glibc->mapped.used)
        return;
    const struct mapping *data = subject_mapping(subject, glibc->main_arena);
    if (data)
        effort_sweep(glibc->effort, (struct stretch){data->start, data->end}, seek_total, glibc);
    FOR_EACH_STORED(struct stretch, chunk, glibc->mapped)
        if (glibc->mapped_bytes_confirmed)
            add_mapped(glibc, chunk);
    FOR_EACH(sample, subject->samples)
        add_mapped(glibc, stretch_find(&glibc->mapped, sample->address));
}

static bool list(struct atlas *atlas)
{
    struct glibc glibc = {atlas, atlas->effort};
    roots_sweep_globals(glibc.effort, seek_arena, &glibc);
    uint64_t arena = glibc.main_arena;
    for (int count = 0; arena && count < MOST_ARENAS && !atlas->flaws; count++) {
        if (count)
            list_heaps(&glibc, arena);
        else
            list_main_heap(&glibc);
        for (int bin = 0; glibc.bins_at == BINS_AFTER_FAST_BINS && bin < FAST_BINS; bin++)
            withdraw_list(&glibc, word(&glibc, arena + FAST_BINS_AT + 8 * bin), HEADER,
                          size_of_bin(bin));
        arena = word(&glibc, arena + glibc.bins_at + NEXT_ARENA_AT);
        arena = arena == glibc.main_arena ? 0 : arena;
    }
    if (!glibc.main_arena || atlas->flaws)
        return glibc.main_arena;
    FOR_EACH(thread, glibc.effort->subject->threads)
        effort_sweep(glibc.effort, roots_tls(glibc.effort, thread), seek_caches, &glibc);
    list_mapped(&glibc);
    store_release(glibc.effort, &glibc.mapped);
    atlas_disown(atlas, glibc.main_arena, glibc.bins_at + ARENA_END_AT);
    return true;
}

const struct layout glibc_layout = {"glibc", HEADER, list};
