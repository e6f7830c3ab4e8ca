/*
 * jemalloc 5, with pages of 4 kB and a quantum of 16 bytes, or of 8 as in Redis and Valkey. Its
 * records lie in "base" blocks, which describe themselves. Among them are the leaves of a radix
 * tree from pages to extents, and the root is a global. A leaf needs no other proof than that its
 * entries lead to extents which start at their pages. An extent is free, one large block, or a slab
 * with a bit for each free region.
 */
#include "scan/allocators/layout.h"

#include "scan/roots.h"

enum {
    BASE_ALIGNMENT = 2 << 20,
    BASE_REST_AT = 24, /* the address and size of what it has yet to hand out */
    /* For addresses of 48 bits: two levels, and entries with an extent's address in the middle. */
    LEAF_ENTRIES = 1 << 18,
    /* For 57 bits, if the machine that built it had them: three levels, and the address apart. */
    WIDE_ENTRIES = 1 << 15,
    WIDE_CLASS_SHIFT = 5,
    ENTRY_CLASS_SHIFT = 48,
    EXTENT_ALIGNMENT = 64,
    EXTENT_ADDRESS_AT = 8,
    EXTENT_SIZE_AT = 16,
    EXTENT_BITMAP_AT = 64,
    EXTENT_IS_SLAB = 1 << 12,
    /* Set if it is free. 5.3 says so in the entry, which keeps its class, and 5.2 in the extent. */
    ENTRY_STATE = 7 << 2,
    EXTENT_STATE = 3 << 16,
    SMALL_CLASSES = 36,
    CLASSES = 232,
    /* A quantum of 8 adds the sizes 24, 40 and 56. */
    FINER_CLASSES = 3,
    MOST_REGIONS = 512,
    /* A bin of a thread's cache, from 5.3: a stack's head, and the low 16 bits of its bounds. */
    BIN_BYTES = 24,
    BIN_FULL_AT = 18,
    BIN_EMPTY_AT = 20,
    MOST_BINS = 80,
};

#define BEFORE_FIRST_STACK UINT64_C(0x7a7a7a7a7a7a7a7a)

struct jemalloc {
    struct block_map *map;
    struct scan_state *scan;
    struct store bases, leaves; /* stretches */
    uint64_t leaf;
    bool wide, is_node;
    uint64_t finer; /* FINER_CLASSES or 0 */
    uint64_t inode; /* of its module, or 0 */
    const struct scanned_thread *thread;
    struct stretch tls;
};

static uint64_t word(struct jemalloc *jemalloc, uint64_t address)
{
    return scan_word(jemalloc->scan, address);
}

/* 8, the multiples of the quantum up to 64, and then four to each doubling. */
static uint64_t class_size(const struct jemalloc *jemalloc, uint64_t class)
{
    if (class < 5 + jemalloc->finer)
        return jemalloc->finer ? 8 * (class + 1) : 16 * class ?: 8;
    class -= 5 + jemalloc->finer;
    return (5 + class % 4) << (4 + class / 4);
}

static uint64_t seek_base(void *context, uint64_t address)
{
    struct jemalloc *jemalloc = context;
    uint64_t size = word(jemalloc, address), rest = word(jemalloc, address + BASE_REST_AT);
    if (!size || size % BASE_ALIGNMENT || size >> 40 || rest <= address || rest > address + size ||
        rest + word(jemalloc, address + BASE_REST_AT + 8) != address + size)
        return 0;
    STORE_PUSH(jemalloc->scan, jemalloc->bases, struct stretch,
               (struct stretch){address, address + size});
    block_map_add_internal(jemalloc->map, address, size);
    return size;
}

static void add_slab(struct jemalloc *jemalloc, uint64_t extent, uint64_t start, uint64_t bytes,
                     uint64_t class)
{
    uint64_t size = class_size(jemalloc, class), vacant = 0;
    if (class >= SMALL_CLASSES + jemalloc->finer || bytes % size || bytes / size > MOST_REGIONS) {
        jemalloc->map->flaws++;
        return;
    }
    for (uint64_t i = 0; i < bytes / size; i++, vacant >>= 1) {
        if (i % 64 == 0)
            vacant = word(jemalloc, extent + EXTENT_BITMAP_AT + i / 8);
        if (!(vacant & 1))
            block_map_add(jemalloc->map, start + i * size, size);
    }
    block_map_add_internal(jemalloc->map, start, bytes);
}

static void add_large(struct jemalloc *jemalloc, uint64_t start, uint64_t bytes, uint64_t class)
{
    /* By default it has a page to spare, within which it starts at random. */
    bool padded = start % SCANNED_PAGE || bytes - SCANNED_PAGE == class_size(jemalloc, class);
    block_map_add(jemalloc->map, start, bytes - (padded ? SCANNED_PAGE : 0));
    block_map_add_internal(jemalloc->map, start - start % SCANNED_PAGE, bytes);
}

static void add_extent(struct jemalloc *jemalloc, uint64_t extent, uint64_t page, uint64_t class,
                       uint64_t flags)
{
    if (!stretch_find(&jemalloc->bases, extent))
        return;
    uint64_t bits = word(jemalloc, extent), start = word(jemalloc, extent + EXTENT_ADDRESS_AT);
    uint64_t bytes = word(jemalloc, extent + EXTENT_SIZE_AT) / SCANNED_PAGE * SCANNED_PAGE;
    if (!start || start / SCANNED_PAGE % (jemalloc->wide ? WIDE_ENTRIES : LEAF_ENTRIES) != page)
        return;
    /* A block that is being resized has no class for a moment, and is then left as a root. */
    if (flags & ENTRY_STATE || (class >= CLASSES + jemalloc->finer && bits & EXTENT_STATE))
        block_map_add_internal(jemalloc->map, start, bytes);
    else if (class < CLASSES + jemalloc->finer && flags & 1 && bits & EXTENT_IS_SLAB)
        add_slab(jemalloc, extent, start, bytes, class);
    else if (class < CLASSES + jemalloc->finer && class >= SMALL_CLASSES + jemalloc->finer)
        add_large(jemalloc, start, bytes, class);
}

static void read_entries(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct jemalloc *jemalloc = context;
    uint64_t first = (address - jemalloc->leaf) / 8;
    for (size_t i = 0; jemalloc->wide && i + 1 < count; i += 2)
        add_extent(jemalloc, words[i], (first + i) / 2, (uint32_t)words[i + 1] >> WIDE_CLASS_SHIFT,
                   words[i + 1]);
    for (size_t i = 0; !jemalloc->wide && i < count; i++) {
        uint64_t class = words[i] >> ENTRY_CLASS_SHIFT,
                 extent = words[i] - (class << ENTRY_CLASS_SHIFT);
        add_extent(jemalloc, extent - extent % EXTENT_ALIGNMENT, first + i, class, words[i]);
    }
}

static bool fits_base(const struct jemalloc *jemalloc, uint64_t address, uint64_t bytes)
{
    const struct stretch *base = stretch_find(&jemalloc->bases, address);
    return base && base->end - address >= bytes && address % EXTENT_ALIGNMENT == 0;
}

static void seek_leaves(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct jemalloc *jemalloc = context;
    uint64_t bytes = jemalloc->wide ? 16 * WIDE_ENTRIES : 8 * LEAF_ENTRIES;
    (void)address;
    for (size_t i = 0; i < count; i++) {
        if (fits_base(jemalloc, words[i], bytes))
            STORE_PUSH(jemalloc->scan, jemalloc->leaves, struct stretch,
                       (struct stretch){words[i], words[i] + bytes});
        else if (words[i])
            jemalloc->is_node = false;
    }
}

/* A node of the middle level has nothing in it but leaves. */
static void seek_nodes(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct jemalloc *jemalloc = context;
    (void)address;
    for (size_t i = 0; i < count; i++) {
        if (!fits_base(jemalloc, words[i], 8 * WIDE_ENTRIES))
            continue;
        size_t used = jemalloc->leaves.used;
        jemalloc->is_node = true;
        scan_sweep(jemalloc->scan, (struct stretch){words[i], words[i] + 8 * WIDE_ENTRIES},
                   seek_leaves, jemalloc);
        if (!jemalloc->is_node)
            jemalloc->leaves.used = used;
    }
}

static void seek_module(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct jemalloc *jemalloc = context;
    const struct scanned_process *scanned = jemalloc->scan->scanned;
    for (size_t i = 0; i < count && !jemalloc->inode; i++) {
        /* Only jemalloc itself points to the header of a base block. */
        const struct stretch *base = stretch_find(&jemalloc->bases, words[i]);
        const struct mapping *data = base && words[i] - base->start < SCANNED_PAGE
                                         ? scanned_mapping(scanned, address)
                                         : NULL;
        data = data && !data->inode ? scanned_mapping(scanned, data->start - 1) : data;
        jemalloc->inode = data ? data->inode : 0;
    }
}

static void read_tree(struct jemalloc *jemalloc, bool wide)
{
    jemalloc->wide = wide;
    jemalloc->leaf = 0;
    roots_sweep_globals(jemalloc->scan, wide ? seek_nodes : seek_leaves, jemalloc);
    stretch_sort(&jemalloc->leaves);
    FOR_EACH_STORED(struct stretch, leaf, jemalloc->leaves) {
        if (leaf->start == jemalloc->leaf || jemalloc->map->flaws)
            continue;
        jemalloc->leaf = leaf->start;
        scan_sweep(jemalloc->scan, *leaf, read_entries, jemalloc);
    }
    store_release(jemalloc->scan, &jemalloc->leaves);
}

static bool is_its_code(const struct jemalloc *jemalloc, uint64_t address)
{
    const struct mapping *mapping = scanned_mapping(jemalloc->scan->scanned, address);
    return mapping && mapping->executable &&
           (!jemalloc->inode || mapping->inode == jemalloc->inode);
}

/* Or in one of the shallow functions of libc that it calls. */
static bool may_be_inside(struct jemalloc *jemalloc)
{
    enum { PC = 16, LIBC_FRAMES_BYTES = 128 };
    for (uint64_t offset = 0; offset < LIBC_FRAMES_BYTES; offset += 8)
        if (is_its_code(jemalloc, word(jemalloc, jemalloc->thread->stack_pointer + offset)))
            return true;
    return is_its_code(jemalloc, jemalloc->thread->registers[PC]);
}

/*
 * A flush gives blocks back before it takes them off the stack, so another thread may have them by
 * now. All that time the flushing thread is in jemalloc, and has a pointer into the stack.
 */
static bool may_be_flushing(struct jemalloc *jemalloc, uint64_t head, uint64_t empty)
{
    enum { FRAMES_BYTES = 8192 };
    if (jemalloc->scan->scanned->threads.count == 1 || !may_be_inside(jemalloc))
        return false;
    for (size_t i = 0; i < SCANNED_REGISTERS; i++)
        if (jemalloc->thread->registers[i] - head < empty - head)
            return true;
    for (uint64_t offset = 0; offset < FRAMES_BYTES; offset += 8) {
        uint64_t at = jemalloc->thread->stack_pointer + offset;
        if (at >= jemalloc->tls.start && at < jemalloc->tls.end)
            break;
        if (word(jemalloc, at) - head < empty - head)
            return true;
    }
    return false;
}

/* The address at or above `near` that has these low bits. */
static uint64_t completed(uint64_t near, uint32_t low_bits)
{
    return near + (uint16_t)(low_bits - near);
}

static void remove_cached(struct jemalloc *jemalloc, uint64_t bins, uint64_t stacks)
{
    uint64_t full = stacks + 8;
    for (uint64_t bin = bins, class = 0; class < MOST_BINS; class ++, bin += BIN_BYTES) {
        uint64_t head = word(jemalloc, bin);
        uint64_t empty = completed(full, scan_field(jemalloc->scan, bin + BIN_EMPTY_AT, 2));
        if (head < full || head > empty)
            break;
        if (head < empty && !may_be_flushing(jemalloc, head, empty))
            for (; head < empty; head += 8)
                if (block_map_size_at(jemalloc->map, word(jemalloc, head)) ==
                    class_size(jemalloc, class))
                    block_map_remove(jemalloc->map, word(jemalloc, head));
        full = empty;
    }
    /* The stacks are a block too, and full of stale pointers. */
    block_map_remove(jemalloc->map, stacks);
}

static void seek_cache(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct jemalloc *jemalloc = context;
    for (size_t i = 0; i < count; i++, address += 8) {
        uint32_t full = scan_field(jemalloc->scan, address + BIN_FULL_AT, 2);
        uint64_t stacks = words[i] - (uint16_t)(words[i] - full) - 8;
        if (full && full % 8 == 0 && word(jemalloc, stacks) == BEFORE_FIRST_STACK)
            remove_cached(jemalloc, address, stacks);
    }
}

static bool list_with(struct block_map *map, uint64_t finer)
{
    struct jemalloc jemalloc = {map, map->scan, .finer = finer};
    layout_seek(jemalloc.scan, BASE_ALIGNMENT, seek_base, &jemalloc);
    for (int wide = 0; wide <= 1 && jemalloc.bases.used && !map->count; wide++)
        read_tree(&jemalloc, wide);
    if (map->count)
        roots_sweep_globals(jemalloc.scan, seek_module, &jemalloc);
    store_release(jemalloc.scan, &jemalloc.bases);
    if (!map->count)
        return false;
    FOR_EACH(thread, jemalloc.scan->scanned->threads) {
        jemalloc.thread = thread;
        jemalloc.tls = roots_tls(jemalloc.scan, thread);
        scan_sweep(jemalloc.scan, jemalloc.tls, seek_cache, &jemalloc);
    }
    return true;
}

static bool list(struct block_map *map)
{
    return list_with(map, 0);
}

static bool list_finer(struct block_map *map)
{
    return list_with(map, FINER_CLASSES);
}

const struct layout jemalloc_layout = {"jemalloc", 0, list};
const struct layout finer_jemalloc_layout = {"jemalloc", 0, list_finer};
