/*
 * glibc 2.35 to 2.43. The main arena is found among the globals by its last bin, which is always
 * empty, and by the ring of arenas that leads back to it. Each heap is walked from header to
 * header. Chunks in a fast bin or a thread's cache look as if in use, and are removed afterwards.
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
    struct block_map *map;
    struct scan_state *scan;
    uint64_t main_arena, bins_at;
    struct store mapped; /* stretches that look like chunks with mappings of their own */
    uint64_t mapped_bytes;
    bool mapped_bytes_confirmed;
};

static uint64_t word(struct glibc *glibc, uint64_t address)
{
    return scan_word(glibc->scan, address);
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
            const struct mapping *top =
                scanned_mapping(glibc->scan->scanned, word(glibc, arena + offsets[j] - TOP_BEFORE));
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
    while (chunk < last && !glibc->scan->failure) {
        uint64_t size = head & ~(uint64_t)FLAGS;
        /* While it cuts a chunk from the top, the top moves before either header is written. */
        if (size > last - chunk && size < UINT64_C(1) << 40 && (chunk + size) % SCANNED_PAGE == 0 &&
            head & PREVIOUS_IN_USE && scanned_mapping(glibc->scan->scanned, chunk + size - 1)) {
            block_map_add(glibc->map, chunk + HEADER, last - chunk - 8);
            return;
        }
        if (size < HEADER || size % HEADER || size > last - chunk || head & IS_MAPPED) {
            glibc->map->flaws++;
            return;
        }
        head = word(glibc, chunk + size + 8);
        /* A free chunk never borders the top. */
        if (size >= LEAST_CHUNK && (head & PREVIOUS_IN_USE || chunk + size == last))
            block_map_add(glibc->map, chunk + HEADER, size - 8);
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
    FOR_EACH(mapping, glibc->scan->scanned->mappings.all) {
        if (!equals(mapping->path, "[heap]"))
            continue;
        if (word(glibc, mapping->start) == 0 &&
            word(glibc, mapping->start + 8) % HEADER == PREVIOUS_IN_USE)
            start = mapping->start;
        break;
    }
    glibc->map->flaws += top < start || top - start > size;
    walk(glibc, aligned(start), top);
    block_map_add_internal(glibc->map, start, size);
}

static void list_heaps(struct glibc *glibc, uint64_t arena)
{
    uint64_t top = word(glibc, arena + glibc->bins_at - TOP_BEFORE);
    uint64_t heaps_left = MOST_HEAPS;
    for (uint64_t heap = top - top % HEAP_BYTES; heap;
         heap = word(glibc, heap + HEAP_PREVIOUS_AT)) {
        uint64_t size = word(glibc, heap + HEAP_SIZE_AT);
        glibc->map->flaws += heap % HEAP_BYTES || word(glibc, heap) != arena || size > HEAP_BYTES ||
                             size < SCANNED_PAGE;
        if (glibc->map->flaws || glibc->scan->failure)
            return;
        uint64_t first = heap + HEAP_HEADER == arena
                             ? aligned(arena + glibc->bins_at + ARENA_END_AT)
                             : heap + HEAP_HEADER;
        walk(glibc, first, top - heap < HEAP_BYTES ? top : heap + size - HEADER);
        /* What it has shrunk by may still have freed blocks in it. */
        uint64_t greatest = word(glibc, heap + HEAP_GREATEST_AT);
        block_map_add_internal(glibc->map, heap,
                               greatest > size && greatest <= HEAP_BYTES ? greatest : size);
        glibc->map->flaws += !heaps_left--;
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
static void remove_list(struct glibc *glibc, uint64_t first, uint64_t offset, uint64_t size)
{
    /* A loop comes back to the link that was seen at the last power of two. */
    uint64_t lap = 1, seen = 0;
    for (uint64_t link = first, count = 1; link; link = next_free(glibc, link + offset), count++) {
        uint64_t found = block_map_size_at(glibc->map, link + offset);
        if (!found || (size && found != size) || link == seen || glibc->scan->failure)
            return;
        if (count == lap) {
            seen = link;
            lap *= 2;
        }
    }
    for (uint64_t link = first; link && block_map_remove(glibc->map, link + offset);)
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
        uint64_t size = block_map_size_at(glibc->map, words[i]);
        for (size_t j = 0; j < COUNT_OF(bin_counts); j++) {
            uint64_t bins = bin_counts[j], lists = words[i] + 2 * bins;
            for (uint64_t bin = 0; size - 10 * bins < LEAST_CHUNK && bin < bins; bin++)
                remove_list(glibc, word(glibc, lists + 8 * bin), 0,
                            bin < SMALL_CACHE_BINS ? size_of_bin(bin) : 0);
        }
    }
}

/* Nothing lists these, and the kernel merges their mappings, so any written page may start one. */
static uint64_t seek_mapped(void *context, uint64_t start)
{
    struct glibc *glibc = context;
    const struct stretch *heap = stretch_find(&glibc->map->internal, start);
    if (heap)
        return heap->end - start;
    uint64_t header[2];
    if (glibc->scan->failure || !scanned_read(glibc->scan->scanned, start, header, sizeof header))
        return 0;
    /* From 2.43 the size leaves out 16 bytes at the end, and the word before it may be 1. */
    uint64_t size = header[1] - IS_MAPPED, whole = size % SCANNED_PAGE ? size + HEADER : size;
    if (header[0] > 1 || !whole || whole % SCANNED_PAGE || whole >> BLOCK_MAP_ADDRESS_BITS ||
        !scanned_mapping(glibc->scan->scanned, start + whole - 1))
        return 0;
    STORE_PUSH(glibc->scan, glibc->mapped, struct stretch,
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
        glibc->mapped_bytes_confirmed |= most && most >= words[i] && most % SCANNED_PAGE == 0;
    }
}

static void add_mapped(struct glibc *glibc, const struct stretch *chunk)
{
    if (chunk && !block_map_find(glibc->map, chunk->start + HEADER))
        block_map_add(glibc->map, chunk->start + HEADER, chunk->end - chunk->start - HEADER);
}

/* Other data can look like a header. Unless the total is right, only samples are believed. */
static void list_mapped(struct glibc *glibc)
{
    const struct scanned_process *scanned = glibc->scan->scanned;
    stretch_sort(&glibc->map->internal);
    layout_seek(glibc->scan, SCANNED_PAGE, seek_mapped, glibc);
    if (!glibc->mapped.used)
        return;
    const struct mapping *data = scanned_mapping(scanned, glibc->main_arena);
    if (data)
        scan_sweep(glibc->scan, (struct stretch){data->start, data->end}, seek_total, glibc);
    FOR_EACH_STORED(struct stretch, chunk, glibc->mapped)
        if (glibc->mapped_bytes_confirmed)
            add_mapped(glibc, chunk);
    FOR_EACH(sample, scanned->samples)
        add_mapped(glibc, stretch_find(&glibc->mapped, sample->address));
}

static bool list(struct block_map *map)
{
    struct glibc glibc = {map, map->scan};
    roots_sweep_globals(glibc.scan, seek_arena, &glibc);
    uint64_t arena = glibc.main_arena;
    for (int count = 0; arena && count < MOST_ARENAS && !map->flaws; count++) {
        if (count)
            list_heaps(&glibc, arena);
        else
            list_main_heap(&glibc);
        for (int bin = 0; glibc.bins_at == BINS_AFTER_FAST_BINS && bin < FAST_BINS; bin++)
            remove_list(&glibc, word(&glibc, arena + FAST_BINS_AT + 8 * bin), HEADER,
                        size_of_bin(bin));
        arena = word(&glibc, arena + glibc.bins_at + NEXT_ARENA_AT);
        arena = arena == glibc.main_arena ? 0 : arena;
    }
    if (!glibc.main_arena || map->flaws)
        return glibc.main_arena;
    FOR_EACH(thread, glibc.scan->scanned->threads)
        scan_sweep(glibc.scan, roots_tls(glibc.scan, thread), seek_caches, &glibc);
    list_mapped(&glibc);
    store_release(glibc.scan, &glibc.mapped);
    block_map_add_internal(map, glibc.main_arena, glibc.bins_at + ARENA_END_AT);
    return true;
}

const struct layout glibc_layout = {"glibc", HEADER, list};
