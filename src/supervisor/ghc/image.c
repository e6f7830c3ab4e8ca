#include "supervisor/ghc/image.h"

enum {
    FIRST_SHAPES = 1 << 10,
    /* Beyond any real program's, which bounds what a hostile one can cost. */
    MAX_SHAPES = 1 << 21,
    MAX_DATA_BYTES = 64 << 20,
    MAX_STABLE_POINTERS = 1 << 26,
    MAX_NAME_BYTES = 512,
};

bool image_init(struct image *image, pid_t pid, const struct segment_ghc *shared)
{
    uint32_t release = shared->release;
    if (release >= GHC_RELEASES)
        return false;
    *image = (struct image){.pid = pid,
                            .shared = shared,
                            .release = &ghc_releases[release],
                            .threaded = shared->threaded,
                            .shapes = xcalloc(FIRST_SHAPES, sizeof(struct shape)),
                            .shape_mask = FIRST_SHAPES - 1};
    return true;
}

void image_release(struct image *image)
{
    free(image->spans.items);
    free(image->shapes);
}

static bool holds(const struct segment_span *span, uint64_t address)
{
    return address >= span->start && address < span->end;
}

const struct segment_span *image_span(struct image *image, uint64_t address)
{
    if (image->spans.count && holds(&image->spans.items[image->last_span], address))
        return &image->spans.items[image->last_span];
    uint32_t count = atomic_load(&image->shared->span_count);
    while (image->spans.count < count && image->spans.count < SEGMENT_GHC_SPANS)
        PUSH(image->spans, image->shared->spans[image->spans.count]);
    for (uint32_t i = 0; i < image->spans.count; i++)
        if (holds(&image->spans.items[i], address))
            return &image->spans.items[image->last_span = i];
    return NULL;
}

static struct shape *place_of(const struct image *image, uint64_t code)
{
    uint32_t slot = image_shape_slot(image, code);
    while (image->shapes[slot].code && image->shapes[slot].code != code)
        slot = (slot + 1) & image->shape_mask;
    return &image->shapes[slot];
}

static void grow_shapes(struct image *image)
{
    AUTO_FREE struct shape *old = image->shapes;
    uint32_t room = image->shape_mask + 1;
    image->shapes = xcalloc(2 * (size_t)room, sizeof *old);
    image->shape_mask = 2 * room - 1;
    for (uint32_t i = 0; i < room; i++)
        if (old[i].code)
            *place_of(image, old[i].code) = old[i];
}

const struct shape *image_learn_shape(struct image *image, uint64_t code)
{
    struct shape *known = place_of(image, code), shape = {.code = code};
    if (known->code)
        return known;
    if (code % 8 || image->shape_count == MAX_SHAPES || !image_span(image, code) ||
        !mirror_read(&image->pid, code - sizeof shape.info, &shape.info, sizeof shape.info) ||
        !shape.info.type || shape.info.type > GHC_CONTINUATION)
        return NULL;
    shape.sort = (uint8_t)ghc_sort_of(shape.info.type);
    image->shape_count++;
    AUTO_FREE char *name =
        shape.sort == GHC_SORT_CONSTRUCTOR ? image_constructor_name(image, code) : NULL;
    shape.part = part_of(shape.info.type, name);
    shape.shared_when_small =
        name && (ends_with(name, ".Types.C#") || ends_with(name, ".Types.I#"));
    if (image->shape_count > image->shape_mask / 4)
        grow_shapes(image);
    return memcpy(place_of(image, code), &shape, sizeof shape);
}

bool image_is_own(struct image *image, uint64_t code)
{
    struct shape *shape = place_of(image, code);
    if (!shape->own)
        shape->own = image->is_own(image->context, code) ? 1 : -1;
    return shape->own > 0;
}

char *image_text(struct image *image, uint64_t address)
{
    /* It may be the last thing in its mapping. */
    char text[MAX_NAME_BYTES] = {0};
    uint64_t rest = GHC_BLOCK - address % GHC_BLOCK;
    if (image_span(image, address) && !mirror_read(&image->pid, address, text, sizeof text - 1) &&
        rest < sizeof text)
        mirror_read(&image->pid, address, text, rest);
    return xstrdup(text);
}

char *image_constructor_name(struct image *image, uint64_t code)
{
    int32_t offset;
    if (!mirror_read(&image->pid, code - sizeof(struct ghc_info) - 8, &offset, sizeof offset))
        return NULL;
    AUTO_FREE char *name = image_text(image, code + (uint64_t)offset);
    return strchr(name, ':') ? xstrdup(name) : NULL;
}

static bool is_static_closure(struct image *image, uint64_t pointer)
{
    uint64_t code;
    const struct shape *shape =
        image_span(image, pointer) && mirror_read(&image->pid, GHC_UNTAG(pointer), &code, 8)
            ? image_shape(image, code)
            : NULL;
    return shape && shape->info.type <= GHC_IND_STATIC;
}

/* The runtime's first stable pointers are to a score of functions and exceptions of its own. */
static bool is_stable_table(struct image *image, uint64_t table)
{
    enum { LOOKED_AT = 16, LEAST_STATIC = 12 };
    uint64_t entries[LOOKED_AT];
    if (table < GHC_BLOCK || table % 16 || table >> 47 || ghc_in_heap(table) ||
        image_span(image, table) || !mirror_read(&image->pid, table, entries, sizeof entries))
        return false;
    unsigned others = 0;
    for (size_t i = 0; i < LOOKED_AT && others <= LOOKED_AT - LEAST_STATIC; i++)
        others += !is_static_closure(image, entries[i]);
    return others <= LOOKED_AT - LEAST_STATIC;
}

/*
 * An entry is in use, or links to a free one, and only the last of those is null. The table's size
 * is private, so anything else ends it.
 */
static void read_stable_table(struct image *image, uint64_t table, address_list *targets)
{
    enum { MOST_NULLS = 2 };
    uint64_t entries[GHC_BLOCK / 8], most = sizeof *entries * MAX_STABLE_POINTERS;
    unsigned nulls = 0;
    for (uint64_t at = table, size; at - table < most; at += size) {
        size = GHC_BLOCK - at % GHC_BLOCK;
        if (!mirror_read(&image->pid, at, entries, size))
            return;
        for (const uint64_t *entry = entries; entry < entries + size / 8; entry++) {
            if (ghc_in_heap(*entry) || image_span(image, *entry))
                PUSH(*targets, *entry);
            else if (*entry ? *entry % 8 || *entry - table >= most : ++nulls > MOST_NULLS)
                return;
        }
    }
}

address_list image_variables(struct image *image)
{
    uint64_t start = image->shared->data_start,
             size = (image->shared->data_end - start) & ~UINT64_C(7);
    address_list words = {0};
    if (!size || size > MAX_DATA_BYTES)
        return words;
    SET_ROOM(words, size / 8);
    words.count = mirror_read(&image->pid, start, words.items, size) ? words.room : 0;
    return words;
}

/* Tables that it has outgrown look the same, but are shorter. */
static void find_stable_table(struct image *image)
{
    AUTO_FREE address_list words = image_variables(image);
    uint32_t most = 0;
    for (size_t i = 0; i < words.count; i++) {
        AUTO_FREE address_list targets = {0};
        if (is_stable_table(image, words.items[i]))
            read_stable_table(image, words.items[i], &targets);
        if (targets.count > most) {
            most = targets.count;
            image->stable_table = image->shared->data_start + 8 * i;
        }
    }
}

bool image_find_roots(struct image *image)
{
    if (!image->generation_count)
        image->generation_count =
            ghc_find_generations(mirror_read, &image->pid, image->generations);
    if (image->generation_count && !image->stable_table)
        find_stable_table(image);
    return image->stable_table;
}

bool image_stable_pointers(struct image *image, address_list *targets)
{
    uint64_t table;
    if (!mirror_read(&image->pid, image->stable_table, &table, sizeof table) ||
        !is_stable_table(image, table)) {
        image->stable_table = 0;
        return false;
    }
    read_stable_table(image, table, targets);
    return true;
}
