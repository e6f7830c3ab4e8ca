/*
 * The segment: the memory that one tracked process shares with its supervisor.
 *
 * It holds state, not events, so the supervisor may read it at any time, or never, or after the
 * process has died. Neither side trusts it. The supervisor checks every index and length that it
 * reads, and the tracker keeps its addresses and links in private memory.
 *
 * Fields are relaxed atomics or plain data unless a comment names an order. A record that can be
 * reused has a serial: the tracker zeroes it, fills the record, and stores the new serial with
 * release order. A reader keeps its copy only if the serial was the same before and after.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "heaptrend/ghc_shared.h"
#include "heaptrend/python.h"

enum {
    SEGMENT_VERSION = 1,
    SEGMENT_LANES = 1024,
    SEGMENT_MODULES = 1024,
    SEGMENT_SAMPLES = 19456,
    /* As many as samples, so that a sample which has a slot always gets one for its stack. */
    SEGMENT_STACKS = SEGMENT_SAMPLES,
    SEGMENT_REGIONS = 4096,
    SEGMENT_MARKS = 64,
    SEGMENT_SIZES = 120,
    SEGMENT_DEPTH = 64,
    SEGMENT_COUNTDOWNS = 256,
    SEGMENT_BUILD_ID_BYTES = 32,
    /* The stack, with no frames, of blocks inherited at a fork or allocated during a pause. */
    SEGMENT_UNWATCHED_STACK = 0,
};

enum segment_kind {
    SEGMENT_MALLOC,
    SEGMENT_MMAP,
    SEGMENT_THREAD_STACK,
    SEGMENT_POOL,
    SEGMENT_PYTHON,
    SEGMENT_ARENA, /* a mapping that the allocator made for itself; it has no stack */
};

/*
 * A frame is a module's slot above the offset of a return address within that module. Generated
 * code has no module, and its offset is 0 unless the supervisor has asked for its addresses.
 */
#define SEGMENT_OFFSET_BITS 48
#define SEGMENT_NO_MODULE 0
/* The offset of a frame in this module means what its runtime says. */
#define SEGMENT_RUNTIME_MODULE(runtime) (SEGMENT_MODULES + (runtime))
#define SEGMENT_FRAME(module, offset) ((uint64_t)(module) << SEGMENT_OFFSET_BITS | (offset))
#define SEGMENT_FRAME_MODULE(frame) ((uint32_t)((frame) >> SEGMENT_OFFSET_BITS))
#define SEGMENT_FRAME_OFFSET(frame) ((frame) & ((UINT64_C(1) << SEGMENT_OFFSET_BITS) - 1))

/* A countdown below zero has yet to be drawn. This one stays so whatever is charged to it. */
#define SEGMENT_UNDRAWN (INT64_MIN / 2)

/* The countdowns of one thread. Threads beyond SEGMENT_LANES share. */
struct segment_lane {
    _Alignas(64) int64_t countdown[SEGMENT_COUNTDOWNS];
    uint32_t salt;
    uint32_t generation;
    /*
     * So that a long countdown cannot outlive its burst, the supervisor sets this flag and then
     * stores SEGMENT_UNDRAWN in every countdown. The thread clears it.
     */
    _Atomic uint32_t poked;
    uint8_t rung[SEGMENT_COUNTDOWNS]; /* of the interval that each was drawn from */
};

struct segment_module {
    _Atomic uint32_t ready; /* release */
    uint32_t build_id_size;
    uint64_t start; /* where it was mapped when first seen */
    uint8_t build_id[SEGMENT_BUILD_ID_BYTES];
    char path[464]; /* as given to the loader, perhaps cut; empty for the executable */
};

/* Estimated live bytes, and their extremes since the supervisor last reset them. */
struct segment_level {
    _Atomic int64_t live, low, high;
};

/* Why a stack's outermost frame is not the first of its thread. */
enum segment_cut {
    SEGMENT_CUT_NOT,
    SEGMENT_CUT_DEPTH,
    SEGMENT_CUT_NO_TABLES, /* that frame has neither unwind tables nor a frame pointer */
    SEGMENT_CUT_DAMAGED,   /* its tables lead out of the stack */
    SEGMENT_CUTS,
};

struct segment_stack {
    _Atomic uint64_t serial;
    struct segment_level level;
    /* Totals since the serial was stored. Bytes and blocks are estimates. */
    _Atomic uint64_t allocated_bytes, allocated_blocks, samples;
    uint16_t depth;
    uint16_t cut; /* a segment_cut */
    uint32_t kind;
    uint64_t frames[SEGMENT_DEPTH]; /* innermost first */
};

/* How the last sample that the supervisor saw in a slot left it. */
enum segment_fate { SEGMENT_FREED, SEGMENT_SEEN, SEGMENT_THINNED };

struct segment_sample {
    _Atomic uint64_t birth_ns; /* CLOCK_MONOTONIC; the serial */
    _Atomic uint64_t weight;   /* the bytes that it stands for; thinning raises it */
    float size;                /* usable bytes */
    uint32_t stack;
    int32_t tid;
    _Atomic uint32_t fate;
};

/* A range of mapped memory. The supervisor finds out how much of it is resident. */
struct segment_region {
    _Atomic uint64_t serial;
    _Atomic uint64_t start, end;
    uint64_t birth_ns;
    /* The supervisor stores the serial in these: on sight, and once libc has unmapped it. */
    _Atomic uint64_t seen, gone;
    _Atomic uint64_t thinned; /* the serial of the last region that was seen, then thinned out */
    _Atomic float multiple;   /* the regions that it stands for */
    uint32_t stack;
    uint32_t kind;
    int32_t tid;
    uint64_t thread; /* for a thread's stack, its pthread_t, which points to itself */
};

struct segment_mark {
    _Atomic uint64_t time_ns; /* the serial */
    char text[56];
};

/* Reasons why some or all of a process's heap is out of sight. */
enum segment_blind {
    SEGMENT_BLIND_OWN_ALLOCATOR = 1 << 0, /* malloc is defined ahead of the tracker */
    SEGMENT_BLIND_SIDE_DOORS = 1 << 1,    /* the allocator's own interface could not be wrapped */
    SEGMENT_BLIND_UNKNOWN_ENTRY = 1 << 3, /* blocks come or go by a call that has no wrapper */
    SEGMENT_BLIND_REDIRECTED = 1 << 4,    /* calls to malloc are sent elsewhere, as by valgrind */
    SEGMENT_BLIND_NO_SEGMENT = 1 << 5,    /* the segment could not be created or mapped */
    SEGMENT_BLIND_KERNEL = 1 << 6,        /* the kernel refuses a call that the tracker needs */
    SEGMENT_BLIND_OLD_LIBC = 1 << 7,      /* glibc is older than 2.35 */
    SEGMENT_BLIND_FULL = 1 << 8,          /* a table was full, and what it could not hold is lost */
    /* An allocator in the executable has no symbols; was inlined; could not be patched in time. */
    SEGMENT_BLIND_STRIPPED = 1 << 9,
    SEGMENT_BLIND_INLINED = 1 << 10,
    SEGMENT_BLIND_UNPATCHED = 1 << 11,
};

/* The language runtimes that have a row on each side of the segment. */
enum segment_runtime {
    SEGMENT_RUNTIME_GO,
    SEGMENT_RUNTIME_JIT,
    SEGMENT_RUNTIME_GHC,
    SEGMENT_RUNTIME_PYTHON,
    SEGMENT_RUNTIMES,
};

/* A process that starts paused follows the run, which may have been resumed before it began. */
enum segment_pause { SEGMENT_COLLECTING, SEGMENT_PAUSED, SEGMENT_STARTED_PAUSED };

/* Four classes to each doubling, from 4 bytes up. */
static inline uint32_t segment_size_class(uint64_t size)
{
    uint32_t held = size < 4 ? 4 : size > UINT32_MAX ? UINT32_MAX : (uint32_t)size;
    uint32_t shift = 29 - (uint32_t)__builtin_clz(held);
    return 4 * shift + (held >> shift) % 4;
}

static inline uint32_t segment_least_size(uint32_t size_class)
{
    return (4 + size_class % 4) << size_class / 4;
}

struct segment {
    /* Written by the tracker. */
    uint32_t version;
    _Atomic uint32_t blind;
    _Atomic uint32_t runtimes; /* a bit for each segment_runtime that it has met */
    _Atomic uint32_t lanes_used, stacks_used, samples_used, regions_used; /* high-water marks */
    _Atomic uint32_t marks_made;
    _Atomic uint32_t paused; /* a segment_pause; the supervisor writes it too */
    _Atomic uint32_t attached, counts_outflow;
    _Atomic uint32_t adopts_orphans; /* it has asked to be a subreaper */
    _Atomic uint64_t samples_taken, samples_lost, spent_ns;
    struct segment_level level;
    char name[256]; /* the file name that it was started by */

    /* Written by the supervisor. */
    _Alignas(64) _Atomic uint32_t budget_ppm; /* of one core, for sampling; 0 for the default */
    _Atomic uint32_t sandboxed;               /* a seccomp filter has appeared */
    _Atomic uint32_t names_generated;         /* it can name generated code by its address */
    _Atomic uint32_t released;                /* an attach has ended */
    _Atomic int32_t scanner; /* a pid that asks to trace the process; the tracker clears it */

    /* Last of what a check-in touches, so that all of that usually lies in one page. */
    char program[4096]; /* the executable's path */

    /* By size class: bytes freed of the blocks whose birth no site saw. See preload/outflow.h. */
    _Alignas(64) _Atomic uint64_t outflow[SEGMENT_SIZES];

    struct segment_mark marks[SEGMENT_MARKS]; /* a ring */
    struct segment_ghc ghc;
    struct segment_python python;
    struct segment_lane lanes[SEGMENT_LANES];
    struct segment_module modules[SEGMENT_MODULES];
    struct segment_sample samples[SEGMENT_SAMPLES];
    struct segment_region regions[SEGMENT_REGIONS];
    struct segment_stack stacks[SEGMENT_STACKS];
};

_Static_assert(sizeof(struct segment_lane) <= 4096, "a thread costs at most 4 kB");
_Static_assert(sizeof(struct segment_sample) == 32, "two samples to a cache line");
_Static_assert(sizeof(struct segment) - sizeof(struct segment_lane[SEGMENT_LANES]) < 13500000,
               "with the private tables, a process costs under 16 MB");
