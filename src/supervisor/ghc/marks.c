#include "supervisor/ghc/marks.h"

#define MAX_MODULE_BYTES (UINT64_C(1) << 32)

static struct megablock *megablock_of(struct marks *marks, uint64_t address)
{
    uint64_t number = (address - GHC_HEAP_START) / GHC_MEGABLOCK;
    EXTEND(marks->megablocks, number + 1);
    struct megablock **megablock = &marks->megablocks.items[number];
    return *megablock ?: (*megablock = xcalloc(1, sizeof **megablock));
}

bool marks_read_group(struct marks *marks, uint64_t address, uint32_t stamp,
                      struct ghc_block *group)
{
    const void *view = mirror_view(marks->mirror, ghc_descriptor_of(address), stamp);
    if (view)
        memcpy(group, view, sizeof *group);
    return view && group->start == (address & -GHC_BLOCK) &&
           group->generation_number < marks->image->generation_count &&
           group->generation == marks->image->generations[group->generation_number];
}

const struct block *marks_learn_block(struct marks *marks, uint64_t address, uint32_t stamp)
{
    struct ghc_block group;
    if (!marks_read_group(marks, address, stamp, &group))
        return NULL;
    bool is_old =
        group.generation_number && group.generation_number == marks->image->generation_count - 1;
    marks->collecting |= is_old && !(group.flags & (GHC_EVACUATED | GHC_NONMOVING));
    marks->nonmoving |= group.flags & GHC_NONMOVING;
    if (!is_old)
        PUSH(marks->young_blocks, group.start);
    struct block *block =
        &megablock_of(marks, address)->blocks[address % GHC_MEGABLOCK / GHC_BLOCK];
    *block = (struct block){true, is_old,
                            group.flags & GHC_COMPACT  ? GHC_SORT_COMPACT
                            : group.flags & GHC_PINNED ? GHC_SORT_PINNED
                                                       : 0};
    return block;
}

struct mark_bit marks_in_module(struct marks *marks, uint64_t address)
{
    const struct segment_span *span = image_span(marks->image, address);
    if (!span || span->end - span->start > MAX_MODULE_BYTES)
        return (struct mark_bit){0};
    uint64_t **words = &marks->statics[span - marks->image->spans.items];
    *words = *words ?: xcalloc((span->end - span->start) / 8 / 64 + 1, sizeof **words);
    uint64_t number = (address - span->start) / 8;
    return (struct mark_bit){*words + number / 64, UINT64_C(1) << number % 64};
}

void marks_settle(struct marks *marks, uint64_t address)
{
    struct megablock *megablock = megablock_of(marks, address);
    struct mark_bit mark = marks_in_heap(marks, address);
    megablock->settled = megablock->settled ?: xcalloc(1, sizeof megablock->marks);
    megablock->settled[mark.word - megablock->marks] |= mark.bit;
}

void marks_forget_young(struct marks *marks)
{
    FOR_EACH(address, marks->young_blocks) {
        megablock_of(marks, *address)->blocks[*address % GHC_MEGABLOCK / GHC_BLOCK].known = false;
        memset(marks_in_heap(marks, *address).word, 0, GHC_BLOCK / 16 / 8);
    }
    marks->young_blocks.count = 0;
}

void marks_forget_unsettled(struct marks *marks)
{
    marks_forget_young(marks);
    FOR_EACH(each, marks->megablocks) {
        struct megablock *megablock = *each;
        if (megablock && megablock->settled) {
            memcpy(megablock->marks, megablock->settled, sizeof megablock->marks);
        } else {
            free(megablock);
            *each = NULL;
        }
    }
    for (size_t i = 0; i < COUNT_OF(marks->statics); i++) {
        free(marks->statics[i]);
        marks->statics[i] = NULL;
    }
}

void marks_forget_all(struct marks *marks)
{
    FOR_EACH(megablock, marks->megablocks) {
        if (*megablock) {
            free((*megablock)->settled);
            (*megablock)->settled = NULL;
        }
    }
    marks_forget_unsettled(marks);
    free(marks->megablocks.items);
    free(marks->young_blocks.items);
    *marks = (struct marks){marks->image, marks->mirror, .nonmoving = marks->nonmoving};
}
