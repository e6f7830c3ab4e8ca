/* Which closures a trace has met, and what it knows of the blocks that they lie in. */
#pragma once

#include "supervisor/ghc/image.h"

/* SETTLED closures are old ones that one trace hands on to the next. */
enum age { YOUNG, OLD, SETTLED, AGES };

struct block {
    uint8_t known, age;
    uint8_t whole; /* its sort, if the group counts as one piece; else 0 */
};

struct megablock {
    /* One bit for two words, which is the least that a closure takes. */
    uint64_t marks[GHC_MEGABLOCK / 16 / 64];
    uint64_t *settled; /* likewise, or NULL */
    struct block blocks[GHC_BLOCKS];
};

/* With an image and a mirror, all zero is none. */
struct marks {
    struct image *image;
    struct mirror *mirror;
    ARRAY(struct megablock *) megablocks;
    address_list young_blocks;
    uint64_t *statics[SEGMENT_GHC_SPANS]; /* by span: one bit for each word */
    bool collecting;                      /* a block shows that a major collection is under way */
    bool nonmoving; /* one has been the non-moving collector's; this is never forgotten */
};

struct mark_bit {
    uint64_t *word; /* NULL if no closure can lie there */
    uint64_t bit;
};

/* False if the block is not in use. */
bool marks_read_group(struct marks *marks, uint64_t address, uint32_t stamp,
                      struct ghc_block *group);
const struct block *marks_learn_block(struct marks *marks, uint64_t address, uint32_t stamp);

/* Of an address in the heap. NULL if no closure can start in that block. */
static inline const struct block *marks_block(struct marks *marks, uint64_t address, uint32_t stamp)
{
    uint64_t number = (address - GHC_HEAP_START) / GHC_MEGABLOCK;
    const struct megablock *megablock =
        number < marks->megablocks.count ? marks->megablocks.items[number] : NULL;
    size_t index = address % GHC_MEGABLOCK / GHC_BLOCK;
    return megablock && megablock->blocks[index].known ? &megablock->blocks[index]
                                                       : marks_learn_block(marks, address, stamp);
}

/* Its block must be known. */
static inline struct mark_bit marks_in_heap(struct marks *marks, uint64_t address)
{
    struct megablock *megablock =
        marks->megablocks.items[(address - GHC_HEAP_START) / GHC_MEGABLOCK];
    return (struct mark_bit){&megablock->marks[address % GHC_MEGABLOCK / 16 / 64],
                             UINT64_C(1) << (address / 16 % 64)};
}

struct mark_bit marks_in_module(struct marks *marks, uint64_t address);

/* Has a closure, whose block is known, start the next trace marked. */
void marks_settle(struct marks *marks, uint64_t address);

void marks_forget_young(struct marks *marks);
void marks_forget_unsettled(struct marks *marks);
void marks_forget_all(struct marks *marks);
