#include "scan/atlas.h"

enum {
    LINE_BYTES = 512,
    SHEET_BYTES = 1 << ATLAS_SHEET_BITS,
    SHEET_LINES = ATLAS_SHEET_WORDS / 64,
    LEAVES = 1 << (ATLAS_ADDRESS_BITS - ATLAS_LEAF_BITS),
};

bool atlas_open(struct atlas *atlas, struct effort *effort)
{
    *atlas = (struct atlas){effort};
    return store_add(effort, &atlas->top, LEAVES * sizeof(uint32_t)) &&
           store_add(effort, &atlas->lines, SHEET_LINES * sizeof(struct atlas_line)) &&
           store_add(effort, &atlas->bases, sizeof(uint64_t));
}

void atlas_close(struct atlas *atlas)
{
    struct store *stores[] = {&atlas->top,   &atlas->slots,    &atlas->lines,    &atlas->bases,
                              &atlas->order, &atlas->disowned, &atlas->withdrawn};
    for (size_t i = 0; atlas->effort && i < COUNT_OF(stores); i++)
        store_release(atlas->effort, stores[i]);
}

static struct atlas_slot *make_slot(struct atlas *atlas, uint64_t address)
{
    enum { LEAF_BYTES = ATLAS_LEAF_SLOTS * sizeof(struct atlas_slot) };
    struct atlas_slot *slot = atlas_slot(atlas, address);
    if (slot || address >> ATLAS_ADDRESS_BITS ||
        !store_add(atlas->effort, &atlas->slots, LEAF_BYTES))
        return slot;
    ((uint32_t *)atlas->top.items)[address >> ATLAS_LEAF_BITS] = atlas->slots.used / LEAF_BYTES;
    return atlas_slot(atlas, address);
}

uint32_t atlas_place(struct atlas *atlas, uint64_t address)
{
    struct atlas_slot *slot = make_slot(atlas, address);
    if (!slot)
        return 0;
    if (!slot->sheet) {
        uint32_t sheet = STORED(atlas->bases, uint64_t);
        if (sheet == UINT32_MAX / ATLAS_SHEET_WORDS)
            return effort_fail(atlas->effort, "it has over 32 GB of small blocks");
        struct atlas_line *lines =
            store_add(atlas->effort, &atlas->lines, SHEET_LINES * sizeof *lines);
        STORE_PUSH(atlas->effort, atlas->bases, uint64_t, address - address % SHEET_BYTES);
        if (!lines || atlas->effort->failure)
            return 0;
        for (int i = 0; i < SHEET_LINES; i++)
            lines[i].carried = slot->carried;
        slot->sheet = sheet;
    }
    return atlas_place_in(slot, address);
}

/* The start of the next line, or of the next sheet if this one has no lines. */
static uint64_t step_from(const struct atlas_slot *slot, uint64_t address)
{
    return (address | (slot && slot->sheet ? LINE_BYTES - 1 : SHEET_BYTES - 1)) + 1;
}

static bool is_vacant(const struct atlas *atlas, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end;) {
        const struct atlas_slot *slot = atlas_slot(atlas, at);
        if (slot && slot->sheet) {
            uint64_t later = atlas_line(atlas, atlas_place_in(slot, at))->starts >> at / 8 % 64;
            if (later)
                return at + 8 * (uint64_t)__builtin_ctzll(later) >= end;
        }
        at = step_from(slot, at);
    }
    return true;
}

static void carry(struct atlas *atlas, struct stretch bounds, uint32_t block)
{
    for (uint64_t at = (bounds.start | (LINE_BYTES - 1)) + 1; at < bounds.end;) {
        struct atlas_slot *slot = make_slot(atlas, at);
        if (!slot)
            return;
        if (slot->sheet)
            atlas_line(atlas, atlas_place_in(slot, at))->carried = block;
        else
            slot->carried = block;
        at = step_from(slot, at);
    }
}

void atlas_add(struct atlas *atlas, uint64_t start, uint64_t size)
{
    uint64_t end = start + size;
    if (atlas->effort->failure)
        return;
    if (!size || (start | size) % 8 || (start | size | end) >> ATLAS_ADDRESS_BITS ||
        (size > SHEET_BYTES && !subject_mapping(atlas->effort->subject, end - 1)) ||
        atlas_find(atlas, start) || !is_vacant(atlas, start, end)) {
        /* A running process may have put its memory to another use since the last read. */
        atlas->flaws += atlas->effort->subject->frozen;
        return;
    }
    uint32_t block = atlas_place(atlas, start), last = atlas_place(atlas, end - 8);
    if (!block || !last)
        return;
    atlas_line(atlas, block)->starts |= atlas_bit(block);
    atlas_line(atlas, last)->ends |= atlas_bit(last);
    carry(atlas, (struct stretch){start, end}, block);
    atlas->blocks++;
    atlas->bytes += size;
}

uint64_t atlas_size_at(const struct atlas *atlas, uint64_t start)
{
    uint32_t block = atlas->effort->failure ? 0 : atlas_find(atlas, start);
    return block && atlas_address(atlas, block) == start ? atlas_bounds(atlas, block).end - start
                                                         : 0;
}

bool atlas_withdraw(struct atlas *atlas, uint64_t start)
{
    uint64_t size = atlas_size_at(atlas, start);
    if (!size)
        return false;
    uint32_t block = atlas_find(atlas, start), last = atlas_last(atlas, block);
    atlas_line(atlas, block)->starts &= ~atlas_bit(block);
    atlas_line(atlas, last)->ends &= ~atlas_bit(last);
    carry(atlas, (struct stretch){start, start + size}, 0);
    atlas->blocks--;
    atlas->bytes -= size;
    return true;
}

void atlas_disown(struct atlas *atlas, uint64_t start, uint64_t size)
{
    struct stretch *all = atlas->disowned.items;
    size_t count = STORED(atlas->disowned, struct stretch);
    if ((start | size) >> ATLAS_ADDRESS_BITS)
        atlas->flaws++;
    else if (count && start >= all[count - 1].start && start <= all[count - 1].end)
        all[count - 1].end = start + size > all[count - 1].end ? start + size : all[count - 1].end;
    else
        STORE_PUSH(atlas->effort, atlas->disowned, struct stretch,
                   (struct stretch){start, start + size});
}

uint32_t atlas_far_last(const struct atlas *atlas, uint32_t block)
{
    /* Blocks never overlap, so the next end is its own. */
    for (uint64_t at = (atlas_address(atlas, block) | (LINE_BYTES - 1)) + 1;;) {
        const struct atlas_slot *slot = atlas_slot(atlas, at);
        if (slot->sheet) {
            uint32_t place = atlas_place_in(slot, at);
            for (const struct atlas_line *line = atlas_line(atlas, place);
                 place / ATLAS_SHEET_WORDS == slot->sheet; line++, place += 64)
                if (line->ends)
                    return place + (uint32_t)__builtin_ctzll(line->ends);
        }
        at = (at | (SHEET_BYTES - 1)) + 1;
    }
}

void atlas_number(struct atlas *atlas)
{
    uint32_t edges = 0;
    for (uint64_t leaf = 0; leaf < LEAVES; leaf++) {
        const struct atlas_slot *slots = atlas_slot(atlas, leaf << ATLAS_LEAF_BITS);
        for (int i = 0; slots && i < ATLAS_LEAF_SLOTS; i++) {
            if (!slots[i].sheet)
                continue;
            STORE_PUSH(atlas->effort, atlas->order, uint32_t, slots[i].sheet);
            struct atlas_line *lines = atlas_line(atlas, slots[i].sheet * ATLAS_SHEET_WORDS);
            for (int j = 0; j < SHEET_LINES; j++) {
                lines[j].first_edge = edges;
                edges += (uint32_t)__builtin_popcountll(lines[j].pointers);
            }
        }
    }
}

static uint32_t place_of_nth_line(const struct atlas *atlas, size_t number)
{
    return ((uint32_t *)atlas->order.items)[number / SHEET_LINES] * ATLAS_SHEET_WORDS +
           number % SHEET_LINES * 64;
}

uint64_t atlas_source(const struct atlas *atlas, uint32_t edge)
{
    size_t low = 0, high = STORED(atlas->order, uint32_t) * SHEET_LINES;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (atlas_line(atlas, place_of_nth_line(atlas, middle))->first_edge <= edge)
            low = middle;
        else
            high = middle;
    }
    uint32_t place = place_of_nth_line(atlas, low);
    uint64_t pointers = atlas_line(atlas, place)->pointers;
    for (uint32_t before = atlas_line(atlas, place)->first_edge; before < edge; before++)
        pointers &= pointers - 1;
    return atlas_address(atlas, place + (uint32_t)__builtin_ctzll(pointers));
}
