/*
 * gperftools' tcmalloc, with pages of 8 kB. Its central lists are a global array whose entries
 * count up. They lead to a span, and the global that leads to the same span by its page is in the
 * root of the page map. A span is free, one large block, or a row of blocks of one class. Free
 * blocks are on lists: the span's own, those in transit at the central list, and each thread's.
 */
#include "scan/allocators/layout.h"

#include "scan/roots.h"

enum {
    PAGE_BYTES = 8192,
    LEAF_ENTRIES = 1 << 18,
    ROOT_ENTRIES = 1 << 17,
    CLASSES = 128,
    MOST_ROW_PAGES = 256,
    NEARBY = 8 << 20, /* all its globals lie within this of each other */
    SPAN_PAGES_AT = 8,
    SPAN_NEXT_AT = 16,
    SPAN_FREE_AT = 32,
    SPAN_CLASS_AT = 42,
    SPAN_PLACE_AT = 43, /* its low two bits are 0 if it is in use */
    /* A central list, which has two rings of spans, each headed by a span of its own. */
    CENTRAL_BYTES = 1216,
    CENTRAL_CLASS_AT = 8,
    CENTRAL_FULL_AT = 16,
    CENTRAL_PARTIAL_AT = 64,
    CENTRAL_BATCHES_AT = 128, /* each is a first and a last block */
    CENTRAL_BATCH_COUNT_AT = 1152,
    MOST_BATCHES = 64,
    /* A thread's cache starts with a list for each class. */
    LIST_BYTES = 32,
    LIST_SIZE_AT = 24,
};

struct tcmalloc {
    struct block_map *map;
    struct scan_state *scan;
    uint64_t centrals, some_span, root, some_cache;
    uint32_t sizes[CLASSES];
    uint64_t leaf, first_page; /* of the leaf at hand */
    uint64_t next_page;        /* after the last span */
};

static uint64_t word(struct tcmalloc *tcmalloc, uint64_t address)
{
    return scan_word(tcmalloc->scan, address);
}

static bool is_central(struct tcmalloc *tcmalloc, uint64_t centrals, uint64_t class)
{
    uint64_t central = centrals + class * CENTRAL_BYTES;
    return word(tcmalloc, central + CENTRAL_CLASS_AT) == class &&
           word(tcmalloc, central + CENTRAL_FULL_AT + SPAN_NEXT_AT) &&
           !word(tcmalloc, central + CENTRAL_FULL_AT);
}

static void seek_centrals(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    enum { ENOUGH = 32 };
    struct tcmalloc *tcmalloc = context;
    for (size_t i = 0; i < count && !tcmalloc->centrals; i++) {
        uint64_t centrals = address + 8 * i - CENTRAL_CLASS_AT - CENTRAL_BYTES, class = 1;
        while (words[i] == 1 && class < ENOUGH && is_central(tcmalloc, centrals, class))
            class ++;
        tcmalloc->centrals = class == ENOUGH ? centrals : 0;
    }
}

static uint64_t any_span(struct tcmalloc *tcmalloc)
{
    for (uint64_t class = 1; class < CLASSES && is_central(tcmalloc, tcmalloc->centrals, class);
         class ++) {
        uint64_t central = tcmalloc->centrals + class * CENTRAL_BYTES;
        uint64_t rings[] = {central + CENTRAL_FULL_AT, central + CENTRAL_PARTIAL_AT};
        for (size_t i = 0; i < COUNT_OF(rings); i++)
            if (word(tcmalloc, rings[i] + SPAN_NEXT_AT) != rings[i])
                return word(tcmalloc, rings[i] + SPAN_NEXT_AT);
    }
    return 0;
}

static uint32_t size_in_cache(struct tcmalloc *tcmalloc, uint64_t cache, uint64_t class)
{
    return scan_field(tcmalloc->scan, cache + class * LIST_BYTES + LIST_SIZE_AT, 4);
}

static bool is_cache(struct tcmalloc *tcmalloc, uint64_t address)
{
    static const uint32_t first_sizes[] = {0, 8, 16, 32, 48, 64, 80, 96};
    for (size_t class = COUNT_OF(first_sizes); class --;)
        if (address % 8 || size_in_cache(tcmalloc, address, class) != first_sizes[class])
            return false;
    return true;
}

static void seek_root_and_cache(void *context, uint64_t address, const uint64_t *words,
                                size_t count)
{
    struct tcmalloc *tcmalloc = context;
    uint64_t page = word(tcmalloc, tcmalloc->some_span);
    for (size_t i = 0; i < count; i++) {
        /* Other modules' globals have many pointers, each of which would cost a read. */
        if (!words[i] || address + 8 * i - tcmalloc->centrals + NEARBY > 2 * NEARBY)
            continue;
        if (!tcmalloc->root &&
            word(tcmalloc, words[i] + page % LEAF_ENTRIES * 8) == tcmalloc->some_span)
            tcmalloc->root = address + 8 * i - page / LEAF_ENTRIES * 8;
        if (!tcmalloc->some_cache && is_cache(tcmalloc, words[i]))
            tcmalloc->some_cache = words[i];
    }
}

static void add_span(struct tcmalloc *tcmalloc, uint64_t span, uint64_t page)
{
    uint64_t pages = word(tcmalloc, span + SPAN_PAGES_AT), start = page * PAGE_BYTES;
    uint32_t class = scan_field(tcmalloc->scan, span + SPAN_CLASS_AT, 1);
    bool in_use = !(scan_field(tcmalloc->scan, span + SPAN_PLACE_AT, 1) & 3);
    if (!pages || pages >> 32 ||
        (class && (class >= CLASSES || !tcmalloc->sizes[class] || pages > MOST_ROW_PAGES))) {
        tcmalloc->map->flaws++;
        return;
    }
    uint64_t size = class ? tcmalloc->sizes[class] : pages * PAGE_BYTES;
    if (in_use)
        layout_add_row(tcmalloc->map, start, size, pages * PAGE_BYTES / size);
    if (in_use && class)
        layout_remove_list(tcmalloc->map, span + SPAN_FREE_AT, size);
    block_map_add_internal(tcmalloc->map, start, pages * PAGE_BYTES);
    tcmalloc->next_page = page + pages;
}

/* Only the entries at a span's ends are kept up to date. */
static void read_leaf(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct tcmalloc *tcmalloc = context;
    uint64_t page = tcmalloc->first_page + (address - tcmalloc->leaf) / 8;
    for (size_t i = 0; i < count && !tcmalloc->map->flaws; i++, page++)
        if (words[i] && page >= tcmalloc->next_page && word(tcmalloc, words[i]) == page)
            add_span(tcmalloc, words[i], page);
}

static void read_root(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct tcmalloc *tcmalloc = context;
    for (size_t i = 0; i < count; i++) {
        if (!words[i])
            continue;
        tcmalloc->leaf = words[i];
        tcmalloc->first_page = ((address - tcmalloc->root) / 8 + i) * LEAF_ENTRIES;
        scan_sweep(tcmalloc->scan, (struct stretch){words[i], words[i] + 8 * LEAF_ENTRIES},
                   read_leaf, tcmalloc);
    }
}

static void remove_batches(struct tcmalloc *tcmalloc)
{
    uint64_t class = 1;
    for (; class < CLASSES && is_central(tcmalloc, tcmalloc->centrals, class); class ++) {
        uint64_t central = tcmalloc->centrals + class * CENTRAL_BYTES;
        uint32_t batches = scan_field(tcmalloc->scan, central + CENTRAL_BATCH_COUNT_AT, 4);
        /* Under the lock, the last batch may be counted while its slot is still stale. */
        batches -= batches && scan_field(tcmalloc->scan, central, 4);
        for (uint32_t i = 0; i < batches && i < MOST_BATCHES; i++)
            layout_remove_list(tcmalloc->map, central + CENTRAL_BATCHES_AT + 16 * i,
                               tcmalloc->sizes[class]);
    }
    block_map_add_internal(tcmalloc->map, tcmalloc->centrals, class * CENTRAL_BYTES);
}

static void seek_cache(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct tcmalloc *tcmalloc = context;
    (void)address;
    for (size_t i = 0; i < count; i++)
        if (is_cache(tcmalloc, words[i]))
            for (uint64_t class = 1; class < CLASSES; class ++)
                layout_remove_list(tcmalloc->map, words[i] + class * LIST_BYTES,
                                   tcmalloc->sizes[class]);
}

static bool list(struct block_map *map)
{
    struct tcmalloc tcmalloc = {map, map->scan};
    roots_sweep_globals(tcmalloc.scan, seek_centrals, &tcmalloc);
    if (tcmalloc.centrals && (tcmalloc.some_span = any_span(&tcmalloc)))
        roots_sweep_globals(tcmalloc.scan, seek_root_and_cache, &tcmalloc);
    if (!tcmalloc.root || !tcmalloc.some_cache)
        return false;
    for (uint64_t class = 1; class < CLASSES && is_central(&tcmalloc, tcmalloc.centrals, class);
         class ++)
        tcmalloc.sizes[class] = size_in_cache(&tcmalloc, tcmalloc.some_cache, class);
    scan_sweep(tcmalloc.scan, (struct stretch){tcmalloc.root, tcmalloc.root + 8 * ROOT_ENTRIES},
               read_root, &tcmalloc);
    remove_batches(&tcmalloc);
    FOR_EACH(thread, tcmalloc.scan->scanned->threads)
        scan_sweep(tcmalloc.scan, roots_tls(tcmalloc.scan, thread), seek_cache, &tcmalloc);
    return true;
}

const struct layout tcmalloc_layout = {"tcmalloc", 0, list};
