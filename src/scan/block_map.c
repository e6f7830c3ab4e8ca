#include "scan/block_map.h"

enum {
    LINE_BYTES = 512,
    SHEET_BYTES = 1 << BLOCK_MAP_SHEET_BITS,
    SHEET_LINES = BLOCK_MAP_SHEET_WORDS / 64,
    LEAVES = 1 << (BLOCK_MAP_ADDRESS_BITS - BLOCK_MAP_LEAF_BITS),
};

bool block_map_open(struct block_map *map, struct scan_state *scan)
{
    *map = (struct block_map){scan};
    return store_add(scan, &map->top, LEAVES * sizeof(uint32_t)) &&
           store_add(scan, &map->lines, SHEET_LINES * sizeof(struct block_map_line)) &&
           store_add(scan, &map->bases, sizeof(uint64_t));
}

void block_map_close(struct block_map *map)
{
    struct store *stores[] = {&map->top,   &map->slots,       &map->lines,    &map->bases,
                              &map->order, &map->sheet_edges, &map->internal, &map->removed};
    for (size_t i = 0; map->scan && i < COUNT_OF(stores); i++)
        store_release(map->scan, stores[i]);
}

static struct block_map_slot *make_slot(struct block_map *map, uint64_t address)
{
    enum { LEAF_BYTES = BLOCK_MAP_LEAF_SLOTS * sizeof(struct block_map_slot) };
    struct block_map_slot *slot = block_map_slot(map, address);
    if (slot || address >> BLOCK_MAP_ADDRESS_BITS || !store_add(map->scan, &map->slots, LEAF_BYTES))
        return slot;
    ((uint32_t *)map->top.items)[address >> BLOCK_MAP_LEAF_BITS] = map->slots.used / LEAF_BYTES;
    return block_map_slot(map, address);
}

uint32_t block_map_new_place(struct block_map *map, uint64_t address)
{
    struct block_map_slot *slot = make_slot(map, address);
    if (!slot)
        return 0;
    if (!slot->sheet) {
        uint32_t sheet = STORED(map->bases, uint64_t);
        if (sheet == UINT32_MAX / BLOCK_MAP_SHEET_WORDS)
            return scan_fail(map->scan, "it has over 32 GB of small blocks");
        struct block_map_line *lines =
            store_add(map->scan, &map->lines, SHEET_LINES * sizeof *lines);
        STORE_PUSH(map->scan, map->bases, uint64_t, address - address % SHEET_BYTES);
        if (!lines || map->scan->failure)
            return 0;
        for (int i = 0; i < SHEET_LINES; i++)
            lines[i].covering = slot->covering;
        slot->sheet = sheet;
    }
    return block_map_place_in(slot, address);
}

/* The start of the next line, or of the next sheet if this one has no lines. */
static uint64_t step_from(const struct block_map_slot *slot, uint64_t address)
{
    return (address | (slot && slot->sheet ? LINE_BYTES - 1 : SHEET_BYTES - 1)) + 1;
}

static bool is_vacant(const struct block_map *map, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end;) {
        const struct block_map_slot *slot = block_map_slot(map, at);
        if (slot && slot->sheet) {
            uint64_t later =
                block_map_line(map, block_map_place_in(slot, at))->starts >> at / 8 % 64;
            if (later)
                return at + 8 * (uint64_t)__builtin_ctzll(later) >= end;
        }
        at = step_from(slot, at);
    }
    return true;
}

/* Notes the block, or 0, in each line and each missing sheet that it reaches into. */
static void set_covering(struct block_map *map, struct stretch bounds, uint32_t block)
{
    for (uint64_t at = (bounds.start | (LINE_BYTES - 1)) + 1; at < bounds.end;) {
        struct block_map_slot *slot = make_slot(map, at);
        if (!slot)
            return;
        if (slot->sheet)
            block_map_line(map, block_map_place_in(slot, at))->covering = block;
        else
            slot->covering = block;
        at = step_from(slot, at);
    }
}

/* Most blocks lie within one line, above all that it has so far. False for any other. */
static bool append_to_line(struct block_map *map, uint64_t start, uint64_t size)
{
    const struct block_map_slot *slot = block_map_slot(map, start);
    if (!slot || !slot->sheet || (start | size) % 8 || size - 1 >= LINE_BYTES - start % LINE_BYTES)
        return false;
    uint32_t block = block_map_place_in(slot, start);
    struct block_map_line *line = block_map_line(map, block);
    /* The highest bit of all must be an end, and must lie below this block. */
    if (!line->ends || line->ends >> block % 64 ||
        line->starts >> (63 - __builtin_clzll(line->ends)) > 1)
        return false;
    line->starts |= block_map_bit(block);
    line->ends |= block_map_bit(block + size / 8 - 1);
    map->count++;
    map->bytes += size;
    return true;
}

void block_map_add(struct block_map *map, uint64_t start, uint64_t size)
{
    uint64_t end = start + size;
    if (map->scan->failure || append_to_line(map, start, size))
        return;
    if (!size || (start | size) % 8 || (start | size | end) >> BLOCK_MAP_ADDRESS_BITS ||
        (size > SHEET_BYTES && !scanned_mapping(map->scan->scanned, end - 1)) ||
        block_map_find(map, start) || !is_vacant(map, start, end)) {
        /* A running process may have put its memory to another use since the last read. */
        map->flaws += map->scan->scanned->frozen;
        return;
    }
    uint32_t block = block_map_place(map, start), last = block_map_place(map, end - 8);
    if (!block || !last)
        return;
    block_map_line(map, block)->starts |= block_map_bit(block);
    block_map_line(map, last)->ends |= block_map_bit(last);
    set_covering(map, (struct stretch){start, end}, block);
    map->count++;
    map->bytes += size;
}

uint64_t block_map_size_at(const struct block_map *map, uint64_t start)
{
    uint32_t block = map->scan->failure ? 0 : block_map_find(map, start);
    return block && block_map_address(map, block) == start
               ? block_map_bounds(map, block).end - start
               : 0;
}

bool block_map_remove(struct block_map *map, uint64_t start)
{
    uint64_t size = block_map_size_at(map, start);
    if (!size)
        return false;
    uint32_t block = block_map_find(map, start), last = block_map_last(map, block);
    block_map_line(map, block)->starts &= ~block_map_bit(block);
    block_map_line(map, last)->ends &= ~block_map_bit(last);
    set_covering(map, (struct stretch){start, start + size}, 0);
    map->count--;
    map->bytes -= size;
    return true;
}

void block_map_add_internal(struct block_map *map, uint64_t start, uint64_t size)
{
    struct stretch *all = map->internal.items;
    size_t count = STORED(map->internal, struct stretch);
    if ((start | size) >> BLOCK_MAP_ADDRESS_BITS)
        map->flaws++;
    else if (count && start >= all[count - 1].start && start <= all[count - 1].end)
        all[count - 1].end = start + size > all[count - 1].end ? start + size : all[count - 1].end;
    else
        STORE_PUSH(map->scan, map->internal, struct stretch, (struct stretch){start, start + size});
}

uint32_t block_map_far_last(const struct block_map *map, uint32_t block)
{
    /* Finds its last line, by steps that double and then halve. An array may have millions. */
    uint64_t inside = block_map_address(map, block) / LINE_BYTES * LINE_BYTES + LINE_BYTES,
             step = LINE_BYTES;
    for (; block_map_find(map, inside + step) == block; step *= 2)
        inside += step;
    while ((step /= 2) >= LINE_BYTES)
        inside += block_map_find(map, inside + step) == block ? step : 0;
    uint32_t place = block_map_place_in(block_map_slot(map, inside), inside);
    return place + (uint32_t)__builtin_ctzll(block_map_line(map, place)->ends);
}

void block_map_number_edges(struct block_map *map)
{
    uint32_t edges = 0;
    struct edge_range *by_sheet =
        store_add(map->scan, &map->sheet_edges, STORED(map->bases, uint64_t) * sizeof *by_sheet);
    for (uint64_t leaf = 0; by_sheet && leaf < LEAVES; leaf++) {
        const struct block_map_slot *slots = block_map_slot(map, leaf << BLOCK_MAP_LEAF_BITS);
        for (int i = 0; slots && i < BLOCK_MAP_LEAF_SLOTS; i++) {
            if (!slots[i].sheet)
                continue;
            STORE_PUSH(map->scan, map->order, uint32_t, slots[i].sheet);
            struct block_map_line *lines =
                block_map_line(map, slots[i].sheet * BLOCK_MAP_SHEET_WORDS);
            for (int j = 0; j < SHEET_LINES; j++) {
                lines[j].first_edge = edges;
                edges += count_bits(lines[j].pointers);
            }
            by_sheet[slots[i].sheet] = (struct edge_range){lines->first_edge, edges};
        }
    }
}

static uint32_t place_of_nth_line(const struct block_map *map, size_t number)
{
    return ((uint32_t *)map->order.items)[number / SHEET_LINES] * BLOCK_MAP_SHEET_WORDS +
           number % SHEET_LINES * 64;
}

uint64_t block_map_source(const struct block_map *map, uint32_t edge)
{
    size_t low = 0, high = STORED(map->order, uint32_t) * SHEET_LINES;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (block_map_line(map, place_of_nth_line(map, middle))->first_edge <= edge)
            low = middle;
        else
            high = middle;
    }
    uint32_t place = place_of_nth_line(map, low);
    uint64_t pointers = block_map_line(map, place)->pointers;
    for (uint32_t before = block_map_line(map, place)->first_edge; before < edge; before++)
        pointers &= pointers - 1;
    return block_map_address(map, place + (uint32_t)__builtin_ctzll(pointers));
}
