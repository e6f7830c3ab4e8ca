#include "scan/allocators/layout.h"

static bool is_anonymous(const struct mapping *mapping)
{
    static const char *const names[] = {"[anon:", "[heap]", "/anon_hugepage", NULL};
    return mapping->writable && !mapping->shared &&
           (!mapping->path[0] || matches_any(starts_with, mapping->path, names));
}

void layout_seek(struct scan_state *scan, uint64_t alignment,
                 uint64_t (*visit)(void *context, uint64_t address), void *context)
{
    enum { PAGES = 512 };
    bool written[PAGES];
    uint64_t at = 0;
    FOR_EACH(mapping, scan->scanned->mappings.all) {
        struct stretch known = {0};
        for (at = at > mapping->start ? at : mapping->start; is_anonymous(mapping);) {
            at = (at + alignment - 1) / alignment * alignment;
            if (at >= mapping->end || scan->failure)
                break;
            /* A program may reserve terabytes, which take minutes to go through page by page. */
            if (at >= known.end && alignment == SCANNED_PAGE)
                at = scanned_skip_absent(scan->scanned, at, mapping->end);
            if (at >= known.end) {
                uint64_t pages = alignment > SCANNED_PAGE ? 1 : (mapping->end - at) / SCANNED_PAGE;
                known = (struct stretch){at, at + (pages < PAGES ? pages : PAGES) * SCANNED_PAGE};
                if (scan->failure ||
                    !scanned_written(scan->scanned, at, (known.end - at) / SCANNED_PAGE, written))
                    break;
            }
            uint64_t size = written[(at - known.start) / SCANNED_PAGE] ? visit(context, at) : 0;
            at += size && !(size >> BLOCK_MAP_ADDRESS_BITS) ? size : alignment;
        }
    }
}

void layout_add_row(struct block_map *map, uint64_t start, uint64_t size, uint64_t count)
{
    for (uint64_t i = 0; i < count && !map->flaws && !map->scan->failure; i++)
        block_map_add(map, start + i * size, size);
}

void layout_remove_list(struct block_map *map, uint64_t head, uint64_t size)
{
    struct scan_state *scan = map->scan;
    bool frozen = scan->scanned->frozen;
    if (!size || !(scan_word(scan, head) & ~3UL))
        return;
    if (!frozen)
        scan_empty_cache(scan);
    uint64_t first = scan_word(scan, head);
    for (uint64_t link = first & ~3UL; block_map_size_at(map, link) == size;
         link = scan_word(scan, link)) {
        block_map_remove(map, link);
        if (!frozen)
            STORE_PUSH(scan, map->removed, uint64_t, link);
    }
    /* If a block was handed out meanwhile, its link may have led into a list of the program's. */
    if (!frozen && scanned_word(scan->scanned, head) != first) {
        FOR_EACH_STORED(uint64_t, block, map->removed)
            block_map_add(map, *block, size);
    }
    map->removed.used = 0;
}
