/*
 * How GHC's runtime lays out its heap on x86-64, for the tracker and the supervisor alike. The
 * facts are those of its public headers: RtsAPI.h, and Block.h, GC.h, ClosureTypes.h, Closures.h,
 * InfoTables.h and TSO.h in rts/storage/.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a table of -finfo-table-map holds its entries or points to them, if that is known. */
enum ghc_provenance { GHC_PROVENANCE_UNKNOWN, GHC_PROVENANCE_INLINE, GHC_PROVENANCE_APART };

/* All that differs between the releases whose layout is known. A new one is a new row. */
static const struct ghc_release {
    const char *series;
    uint32_t thread_words;  /* sizeof(StgTSO) */
    uint32_t thread_reason; /* offsetof(StgTSO, why_blocked) */
    bool has_labels;        /* in StgTSO */
    enum ghc_provenance provenance;
} ghc_releases[] = {
    {"8.10.", 15, 34},
    {"9.0.", 15, 34},
    {"9.2.", 15, 34},
    {"9.4.", 15, 34},
    {"9.6.", 16, 34, true, GHC_PROVENANCE_INLINE},
    {"9.8.", 16, 34, true},
    {"9.10.", 17, 40, true, GHC_PROVENANCE_APART},
};

#define GHC_RELEASES (sizeof ghc_releases / sizeof *ghc_releases)

/* The runtime reserves this terabyte for its heap, or as much of it as it may. */
#define GHC_HEAP_START UINT64_C(0x4200000000)
#define GHC_HEAP_BYTES (UINT64_C(1) << 40)

static inline bool ghc_in_heap(uint64_t address)
{
    return address - GHC_HEAP_START < GHC_HEAP_BYTES;
}

/* The heap is made of megablocks. The first few blocks of each describe the rest. */
#define GHC_BLOCK UINT64_C(4096)
#define GHC_MEGABLOCK (UINT64_C(1) << 20)
enum { GHC_BLOCKS = 256, GHC_FIRST_BLOCK = 4 };

enum ghc_block_flag {
    GHC_EVACUATED = 1, /* after a collection: it holds what survived */
    GHC_LARGE = 2,
    GHC_PINNED = 4,
    GHC_MARKED = 8, /* it is being compacted */
    GHC_COMPACT = 512,
    GHC_NONMOVING = 1024,
};

/* Only that of a group's first block is kept up. A free group has no generation. */
struct ghc_block {
    uint64_t start, free, link, back, generation;
    uint16_t generation_number, destination, node, flags;
    uint32_t blocks, padding[3];
};

static inline uint64_t ghc_descriptor_of(uint64_t address)
{
    return (address & -GHC_MEGABLOCK) +
           address % GHC_MEGABLOCK / GHC_BLOCK * sizeof(struct ghc_block);
}

static inline bool ghc_block_heads_group(const struct ghc_block *block, uint64_t address)
{
    return block->start == (address & -GHC_BLOCK) && block->generation && block->blocks &&
           block->free - block->start <= block->blocks * GHC_BLOCK;
}

/* The part that both the threaded and the plain runtime have. */
struct ghc_generation {
    uint32_t number;
    uint64_t small_list, blocks, words;
    uint64_t large_list, large_blocks, large_words[2];
    uint64_t compact_list, compact_blocks, imported[2];
    uint64_t max_blocks; /* it is collected once it holds more */
    uint64_t threads, weak_pointers;
    uint64_t next; /* where its survivors go; the oldest has itself */
    uint32_t collections;
};

enum { GHC_MAX_GENERATIONS = 8 };

/* Copies from the process, or is false if there is nothing to read at the address. */
typedef bool ghc_reader(void *context, uint64_t address, void *copy, size_t size);

/* The generations' addresses, youngest first. Returns their number, or 0 if there are none yet. */
static inline uint32_t ghc_find_generations(ghc_reader *read, void *context,
                                            uint64_t found[GHC_MAX_GENERATIONS])
{
    /* The nursery is among the first things that the runtime allocates. */
    for (uint64_t at = GHC_HEAP_START; at < GHC_HEAP_START + 4 * GHC_MEGABLOCK; at += GHC_BLOCK) {
        struct ghc_block block;
        struct ghc_generation generation;
        if (!read(context, ghc_descriptor_of(at), &block, sizeof block))
            return 0;
        if (block.start != at || !block.generation || block.generation_number)
            continue;
        for (uint32_t i = 0; i < GHC_MAX_GENERATIONS; i++) {
            found[i] = i ? generation.next : block.generation;
            if (!read(context, found[i], &generation, sizeof generation) || generation.number != i)
                break;
            if (generation.next == found[i])
                return i + 1;
        }
    }
    return 0;
}

/* Each run of numbers is named by its first and last. */
enum ghc_type {
    GHC_CONSTR = 1,
    GHC_CONSTR_0_1 = 3,
    GHC_CONSTR_NOCAF = 7,
    GHC_FUN,
    GHC_FUN_STATIC = 14,
    GHC_THUNK,
    GHC_THUNK_0_2 = 20,
    GHC_THUNK_STATIC,
    GHC_THUNK_SELECTOR,
    GHC_BCO,
    GHC_AP,
    GHC_PAP,
    GHC_AP_STACK,
    GHC_IND,
    GHC_IND_STATIC,
    GHC_RET_BCO,
    GHC_RET_SMALL,
    GHC_RET_BIG,
    GHC_RET_FUN,
    GHC_UPDATE_FRAME,
    GHC_CATCH_FRAME,
    GHC_UNDERFLOW_FRAME,
    GHC_STOP_FRAME,
    GHC_BLOCKING_QUEUE,
    GHC_BLACKHOLE,
    GHC_MVAR_CLEAN,
    GHC_MVAR_DIRTY,
    GHC_TVAR,
    GHC_ARR_WORDS,
    GHC_MUT_ARR_PTRS,
    GHC_MUT_ARR_PTRS_FROZEN = 46,
    GHC_MUT_VAR_CLEAN,
    GHC_MUT_VAR_DIRTY,
    GHC_WEAK,
    GHC_PRIM,
    GHC_MUT_PRIM,
    GHC_TSO,
    GHC_STACK,
    GHC_TREC_CHUNK,
    GHC_ATOMICALLY_FRAME,
    GHC_CATCH_RETRY_FRAME,
    GHC_CATCH_STM_FRAME,
    GHC_WHITEHOLE,
    GHC_SMALL_ARR_PTRS,
    GHC_SMALL_ARR_PTRS_FROZEN = 62,
    GHC_COMPACT_NFDATA,
    GHC_CONTINUATION,
};

/* A closure, like a stack frame, starts with the address of its code. This comes just before it. */
struct ghc_info {
    union {
        struct {
            uint32_t pointers, others; /* words of a closure's payload, pointers first */
        };
        uint64_t bitmap;       /* of a small frame: its size in 6 bits, then a 0 for each pointer */
        uint64_t selected;     /* the field that a selector takes */
        int32_t bitmap_offset; /* of a big frame, from its code to its size and its bitmap */
    };
    uint32_t type;
    int32_t statics; /* from the code to the static closure that keeps its top-level values alive */
};

/* The low bits of a pointer to a closure say something of its value. */
#define GHC_UNTAG(pointer) ((pointer) & ~UINT64_C(7))

/* Which word holds a thread's stack, a stack's pointer, and the function of an application. */
enum { GHC_THREAD_STACK = 3, GHC_STACK_POINTER = 2, GHC_PAP_FUNCTION = 2, GHC_THUNK_PAYLOAD = 2 };

struct ghc_weak {
    uint64_t code, c_finalizers, key, value, finalizer, next;
};

/* What a closure counts as. */
enum ghc_sort {
    GHC_SORT_CONSTRUCTOR,
    GHC_SORT_FUNCTION,
    GHC_SORT_THUNK,
    GHC_SORT_PARTIAL,
    /* For these, the code says nothing more. */
    GHC_SORT_PINNED,
    GHC_SORT_BYTES,
    GHC_SORT_ARRAY,
    GHC_SORT_VARIABLE,
    GHC_SORT_THREAD,
    GHC_SORT_STACK,
    GHC_SORT_WEAK,
    GHC_SORT_COMPACT,
    GHC_SORT_OTHER,
    GHC_SORT_DEAD_WEAK,       /* garbage, whose finalizer waits for a major collection */
    GHC_SORT_YOUNG_DEAD_WEAK, /* the same for the next collection of any kind */
    GHC_SORTS,                /* no closure in the heap has this type */
};

static inline enum ghc_sort ghc_sort_of(uint32_t type)
{
    switch (type) {
    case GHC_CONSTR ... GHC_CONSTR_NOCAF:
        return GHC_SORT_CONSTRUCTOR;
    case GHC_FUN ... GHC_FUN_STATIC - 1:
        return GHC_SORT_FUNCTION;
    case GHC_THUNK ... GHC_THUNK_0_2:
    case GHC_THUNK_SELECTOR:
        return GHC_SORT_THUNK;
    case GHC_PAP:
        return GHC_SORT_PARTIAL;
    case GHC_ARR_WORDS:
        return GHC_SORT_BYTES;
    case GHC_MUT_ARR_PTRS ... GHC_MUT_ARR_PTRS_FROZEN:
    case GHC_SMALL_ARR_PTRS ... GHC_SMALL_ARR_PTRS_FROZEN:
        return GHC_SORT_ARRAY;
    case GHC_MVAR_CLEAN ... GHC_TVAR:
    case GHC_MUT_VAR_CLEAN ... GHC_MUT_VAR_DIRTY:
        return GHC_SORT_VARIABLE;
    case GHC_TSO:
        return GHC_SORT_THREAD;
    case GHC_STACK:
        return GHC_SORT_STACK;
    case GHC_WEAK:
        return GHC_SORT_WEAK;
    case GHC_BCO ... GHC_AP:
    case GHC_AP_STACK ... GHC_IND:
    case GHC_BLOCKING_QUEUE ... GHC_BLACKHOLE:
    case GHC_PRIM ... GHC_MUT_PRIM:
    case GHC_TREC_CHUNK:
    case GHC_CONTINUATION:
        return GHC_SORT_OTHER;
    default:
        return GHC_SORTS;
    }
}

/* No closure needs more of its words than this to tell its size, and none has fewer than two. */
enum { GHC_HEAD_WORDS = 5 };

static inline uint64_t ghc_closure_words(const struct ghc_release *release, bool threaded,
                                         const struct ghc_info *info, const uint64_t *head)
{
    switch (info->type) {
    case GHC_THUNK ... GHC_THUNK_0_2:
        return 2 + (uint64_t)info->pointers + info->others;
    case GHC_THUNK_SELECTOR:
        return 3;
    case GHC_BCO:
        return head[4] >> 32;
    case GHC_AP:
        return 4 + (head[2] >> 32);
    case GHC_PAP:
        return 3 + (head[1] >> 32);
    case GHC_AP_STACK:
        return 4 + head[2];
    case GHC_ARR_WORDS:
        return 2 + (head[1] + 7) / 8;
    case GHC_MUT_ARR_PTRS ... GHC_MUT_ARR_PTRS_FROZEN:
        return 3 + head[2];
    case GHC_SMALL_ARR_PTRS ... GHC_SMALL_ARR_PTRS_FROZEN:
        return 2 + head[1];
    case GHC_TSO:
        return release->thread_words;
    case GHC_STACK:
        return 3 + (uint64_t)(uint32_t)head[1];
    case GHC_TREC_CHUNK:
        return 3 + 16 * (threaded ? 4 : 3);
    case GHC_CONTINUATION:
        return 4 + head[3];
    default:
        return 1 + (uint64_t)info->pointers + info->others;
    }
}

/*
 * The word that may point to the function which a closure applies, or 0. Most applications share
 * the runtime's code, and only that function says whose they are.
 */
static inline uint32_t ghc_function_word(const struct ghc_info *info)
{
    if (info->type == GHC_PAP)
        return GHC_PAP_FUNCTION;
    return info->type >= GHC_THUNK && info->type <= GHC_THUNK_0_2 && info->pointers
               ? GHC_THUNK_PAYLOAD
               : 0;
}

static inline bool ghc_is_function(uint32_t type)
{
    return type >= GHC_FUN && type <= GHC_FUN_STATIC;
}

/* The words of a stack frame, its first included, or 0 if there is no such frame at `sp`. */
static inline uint64_t ghc_frame_words(ghc_reader *read, void *context, uint64_t sp, uint64_t code,
                                       const struct ghc_info *info)
{
    enum { MOST_WORDS = 1 << 16 };
    uint64_t words = MOST_WORDS;
    switch (info->type) {
    case GHC_RET_BIG:
        read(context, code + (uint64_t)info->bitmap_offset, &words, sizeof words);
        return words < MOST_WORDS ? 1 + words : 0;
    case GHC_RET_FUN:
        read(context, sp + 8, &words, sizeof words);
        return words < MOST_WORDS ? 3 + words : 0;
    case GHC_RET_SMALL:
    case GHC_UPDATE_FRAME ... GHC_STOP_FRAME:
    case GHC_ATOMICALLY_FRAME ... GHC_CATCH_STM_FRAME:
        return 1 + info->bitmap % 64;
    default:
        return 0;
    }
}
