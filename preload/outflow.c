#include "outflow.h"

#include <sys/mman.h>

#include "allocator.h"
#include "session.h"
#include "tracker.h"

enum {
    GRAIN_BITS = 4,
    /* A leaf has the bits of this much address space. */
    SPAN_BITS = 26,
    LEAF_WORDS = 1 << (SPAN_BITS - GRAIN_BITS - 6),
    /* Enough for a heap that is spread over 512 GB. */
    LEAVES = 1 << 13,
    SPARE_LEAVES = 32,
};

/* An address with these bits set is its leaf's key. Blocks of 8 bytes may share a grain, so those
 * at odd places have leaves of their own. */
#define KEY_BITS ((((uintptr_t)1 << SPAN_BITS) - 1) & ~(uintptr_t)8)

struct leaf {
    _Atomic uintptr_t key; /* stored after the words */
    _Atomic(_Atomic uint64_t *) words;
};

static struct {
    /*
     * A set bit means that the block there is not as old as those at the beginning. These are all
     * ones or all zeros: the bit of an old block, and the opposite of a newborn's.
     */
    uint64_t old_bits;
    _Atomic uint64_t unborn_bits;
    struct segment *segment;
    _Atomic bool begun;
    bool is_inherited; /* the kernel would not clear the bits for a child */
    entry_function *real[ENTRY_COUNT];
    _Atomic uint64_t *spares;
    _Atomic size_t spares_taken;
    struct leaf leaves[LEAVES];
} outflow;

/* `probe` is 0 for the place that the fast paths look at. */
static inline struct leaf *leaf_for(uintptr_t block, size_t probe)
{
    return &outflow.leaves[((block >> SPAN_BITS) + probe * 1021) % LEAVES];
}

static inline _Atomic uint64_t *word_in(struct leaf *leaf, uintptr_t block)
{
    return load_relaxed(&leaf->words) + (block >> (GRAIN_BITS + 6)) % LEAF_WORDS;
}

static inline bool has_bit(uint64_t word, uintptr_t block)
{
    return word & UINT64_C(1) << (block >> GRAIN_BITS) % 64;
}

/* The fast test that the block's bit differs from `bits`. False may also mean "look further". */
static inline bool surely_differs(uintptr_t block, uint64_t bits)
{
    struct leaf *leaf = leaf_for(block, 0);
    return likely(load_acquire(&leaf->key) == (block | KEY_BITS)) &&
           likely(has_bit(load_relaxed(word_in(leaf, block)) ^ bits, block));
}

static _Atomic uint64_t *map_leaves(size_t count)
{
    long size = (long)count * LEAF_WORDS * 8;
    long words = raw_syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (words < 0)
        return NULL;
    /* To a forked child, every block is old. */
    if (raw_syscall(SYS_madvise, words, size, MADV_WIPEONFORK, 0, 0, 0))
        outflow.is_inherited = true;
    return (_Atomic uint64_t *)words;
}

void outflow_stock_up(void)
{
    if (outflow_has_begun() && !outflow.spares && !session_is_sandboxed())
        outflow.spares = map_leaves(SPARE_LEAVES);
}

static _Atomic uint64_t *take_spare(void)
{
    size_t number = outflow.spares ? add_relaxed(&outflow.spares_taken, 1) : SPARE_LEAVES;
    return number < SPARE_LEAVES ? outflow.spares + number * LEAF_WORDS : NULL;
}

static bool fill(struct leaf *leaf, uintptr_t key)
{
    SHIELDED;
    /* A seccomp filter may punish the calls for a new one. */
    bool is_spare = session_is_sandboxed();
    _Atomic uint64_t *words = is_spare ? take_spare() : map_leaves(1), *vacant = NULL;
    if (!words)
        return false;
    if (atomic_compare_exchange_strong(&leaf->words, &vacant, words))
        store_release(&leaf->key, key);
    else if (!is_spare)
        raw_syscall(SYS_munmap, (long)words, LEAF_WORDS * 8L, 0, 0, 0, 0);
    return true;
}

/*
 * Returns NULL if there is none, or no room for one. Nobody waits for a key, so two threads may
 * each add a leaf for one span; a single block is then taken for the wrong age.
 */
static _Atomic uint64_t *find_word(uintptr_t block, bool adding)
{
    for (size_t probe = 0; probe < LEAVES; probe++) {
        struct leaf *leaf = leaf_for(block, probe);
        if (!load_relaxed(&leaf->words) && !(adding && fill(leaf, block | KEY_BITS)))
            break;
        if (load_acquire(&leaf->key) == (block | KEY_BITS))
            return word_in(leaf, block);
    }
    return NULL;
}

static bool matches(uintptr_t block, uint64_t bits)
{
    _Atomic uint64_t *word = find_word(block, false);
    return !has_bit((word ? load_relaxed(word) : 0) ^ bits, block);
}

static void wipe(void)
{
    for (size_t i = 0; !session_is_sandboxed() && i < LEAVES; i++) {
        _Atomic uint64_t *words = load_relaxed(&outflow.leaves[i].words);
        /* A thread may still be reading it, so it stays mapped. Locked pages have to be cleared. */
        if (words && raw_syscall(SYS_madvise, (long)words, LEAF_WORDS * 8L, MADV_DONTNEED, 0, 0, 0))
            for (size_t word = 0; word < LEAF_WORDS; word++)
                store_relaxed(words + word, 0);
    }
}

static void step_aside(void)
{
    if (!outflow.segment)
        return;
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++)
        if (outflow.real[entry])
            __atomic_store_n(&allocator_entries[entry], outflow.real[entry], __ATOMIC_RELAXED);
    wipe();
}

static void flip(uintptr_t block)
{
    _Atomic uint64_t *word = find_word(block, true);
    if (word) {
        atomic_fetch_xor_explicit(word, UINT64_C(1) << (block >> GRAIN_BITS) % 64,
                                  memory_order_relaxed);
        return;
    }
    /* Without the count, a cache's turnover would read as a leak. */
    SHIELDED;
    if (tracker_segment())
        store_relaxed(&outflow.segment->counts_outflow, 0);
    tracker_overflow();
    step_aside();
}

static void make_young(uintptr_t block)
{
    if (matches(block, load_relaxed(&outflow.unborn_bits)))
        flip(block);
}

static __attribute__((noinline)) uintptr_t note_birth_slowly(uintptr_t block)
{
    if (!block)
        return 0;
    make_young(block);
    /* A pointer to free that the program stored before an attach goes past the wrappers. */
    uint32_t stale = live_may_hold(&tracker_live, (void *)block) ? tracker_find((void *)block) : 0;
    if (stale)
        tracker_retire(stale);
    return block;
}

/* A free leaves the bit alone, so an address that is used again and again is only ever read. */
static inline uintptr_t note_birth(uintptr_t block)
{
    if (surely_differs(block, load_relaxed(&outflow.unborn_bits)) &&
        likely(!live_may_hold(&tracker_live, (void *)block)))
        return block;
    return note_birth_slowly(block);
}

static inline bool is_old(uintptr_t block)
{
    return block && !surely_differs(block, outflow.old_bits) && matches(block, outflow.old_bits);
}

/* A pause is no part of any span, so what goes during one is not counted. */
static uint64_t countable_size(enum entry entry, uintptr_t block, uint64_t said)
{
    return load_relaxed(&outflow.segment->paused)
               ? 0
               : allocator_usable_size(entry, (void *)block, said);
}

static void count(uint64_t size)
{
    if (size && tracker_segment())
        add_relaxed(&outflow.segment->outflow[segment_size_class(size)], size);
}

#define ARGUMENTS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d

static inline uintptr_t count_ALLOCATE(enum entry entry, ARGUMENTS)
{
    return note_birth(outflow.real[entry](a, b, c, d));
}

static uintptr_t count_ALIGN(enum entry entry, ARGUMENTS)
{
    uintptr_t error = outflow.real[entry](a, b, c, d);
    note_birth((int)error ? 0 : *(uintptr_t *)a);
    return error;
}

static inline uintptr_t count_resize(enum entry entry, ARGUMENTS, uintptr_t old, bool to_nothing)
{
    uint64_t old_size = is_old(old) ? countable_size(entry, old, 0) : 0;
    uintptr_t block = outflow.real[entry](a, b, c, d);
    count(block || to_nothing ? old_size : 0);
    if (!block || block != old)
        return note_birth(block);
    /* A sample at this address is the block's own. */
    make_young(block);
    return block;
}

#define count_RESIZE(entry, a, b, c, d) count_resize(entry, a, b, c, d, a, !(b))
#define count_RESIZE_B(entry, a, b, c, d) count_resize(entry, a, b, c, d, b, !(c))

static uintptr_t count_EXPAND(enum entry entry, ARGUMENTS)
{
    uint64_t old_size = is_old(a) ? countable_size(entry, a, 0) : 0;
    uintptr_t size = outflow.real[entry](a, b, c, d);
    if (size >= b) {
        count(old_size);
        make_young(a);
    }
    return size;
}

static __attribute__((noinline)) uintptr_t release_slowly(ARGUMENTS, enum entry entry)
{
    count(is_old(a) ? countable_size(entry, a, entry == ENTRY_sdallocx ? b : 0) : 0);
    return outflow.real[entry](a, b, c, d);
}

/* Both ways out are jumps, so that the usual one saves no register. */
static inline uintptr_t count_RELEASE(enum entry entry, ARGUMENTS)
{
    if (surely_differs(a, outflow.old_bits))
        return outflow.real[entry](a, b, c, d);
    return release_slowly(a, b, c, d, entry);
}

#define DEFINE_COUNTER(name, shape, size)                                                          \
    static uintptr_t counted_##name(ARGUMENTS)                                                     \
    {                                                                                              \
        return count_##shape(ENTRY_##name, a, b, c, d);                                            \
    }
LIBC_ENTRIES(DEFINE_COUNTER)
DOOR_ENTRIES(DEFINE_COUNTER)

static entry_function *const counters[ENTRY_COUNT] = {
#define X(name, shape, size) counted_##name,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
};

static void follow_pause(void)
{
    uint64_t bits = load_relaxed(&outflow.segment->paused) ? ~outflow.old_bits : outflow.old_bits;
    if (load_relaxed(&outflow.unborn_bits) != bits)
        store_relaxed(&outflow.unborn_bits, bits);
}

void outflow_follow_pause(struct segment *segment)
{
    if (load_relaxed(&segment->counts_outflow) && outflow.segment)
        follow_pause();
    else if (unlikely(load_relaxed(&segment->paused)))
        outflow_begin(segment, false);
}

void outflow_begin(struct segment *segment, bool all_old)
{
    if (!allocator_knows_sizes() || outflow_has_begun())
        return;
    SHIELDED;
    if (atomic_exchange(&outflow.begun, true))
        return;
    outflow.segment = segment;
    outflow.old_bits = all_old ? 0 : UINT64_MAX;
    follow_pause();
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++) {
        if (!allocator_owns[entry] || allocator_entries[entry] == counters[entry])
            continue;
        outflow.real[entry] = allocator_entries[entry];
        __atomic_store_n(&allocator_entries[entry], counters[entry], __ATOMIC_RELEASE);
    }
    store_relaxed(&segment->counts_outflow, 1);
}

void outflow_after_fork(void)
{
    /* A store would cost most children a page. */
    if (outflow_has_begun())
        store_relaxed(&outflow.begun, false);
    if (outflow.is_inherited)
        wipe();
}

void outflow_reset(void)
{
    step_aside();
    store_relaxed(&outflow.begun, false);
}

bool outflow_has_begun(void)
{
    return load_relaxed(&outflow.begun);
}

void *outflow_note_birth(void *block)
{
    return (void *)note_birth((uintptr_t)block);
}

bool outflow_is_old(const void *block)
{
    return is_old((uintptr_t)block);
}

void outflow_count(uint64_t size)
{
    count(load_relaxed(&outflow.segment->paused) ? 0 : size);
}
