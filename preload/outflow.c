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
    /* Enough for a heap that is spread over a terabyte. */
    LEAVES = 1 << 14,
    /* An entry is a key above its leaf's address in units of 4 KiB. */
    KEY_SHIFT = 40,
    UNIT_BITS = 12,
    /* Above the keys of 48-bit addresses, and no multiple of LEAVES. */
    ODD_KEYS = (1 << 22) + 4096,
};

static struct {
    /* A set bit means that the block there is not of the same age as those at the beginning. */
    bool all_old;
    struct segment *segment;
    _Atomic bool begun;
    entry_function *real[ENTRY_COUNT];
    _Atomic uint64_t leaves[LEAVES];
} outflow;

/* A block of 8 bytes may share its grain with another, so those at odd places have own leaves. */
static inline uint64_t key_of(uintptr_t block)
{
    return ((block >> SPAN_BITS) + (block & 8) * (ODD_KEYS / 8) + 1) & 0xffffff;
}

static inline _Atomic uint64_t *leaf_in(uint64_t entry)
{
    return (_Atomic uint64_t *)(entry << (64 - KEY_SHIFT) >> (64 - KEY_SHIFT - UNIT_BITS));
}

static inline _Atomic uint64_t *word_in(uint64_t entry, uintptr_t block)
{
    return leaf_in(entry) + (block >> (GRAIN_BITS + 6)) % LEAF_WORDS;
}

static inline uint64_t bit_of(uintptr_t block)
{
    return UINT64_C(1) << (block >> GRAIN_BITS) % 64;
}

static uint64_t new_entry(uint64_t key)
{
    /* A seccomp filter may punish these calls. The analysis then falls back on the samples. */
    if (session_is_sandboxed())
        return 0;
    long leaf = raw_syscall(SYS_mmap, 0, LEAF_WORDS * 8L, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (leaf < 0)
        return 0;
    /* To a forked child, every block is old. */
    raw_syscall(SYS_madvise, leaf, LEAF_WORDS * 8L, MADV_WIPEONFORK, 0, 0, 0);
    return key << KEY_SHIFT | (uint64_t)leaf >> UNIT_BITS;
}

/* Returns 0 if there is none, or no room for one. */
static __attribute__((noinline)) uint64_t search(uint64_t key, bool adding)
{
    for (size_t probe = 0; probe < LEAVES; probe++) {
        _Atomic uint64_t *slot = &outflow.leaves[(key + probe) % LEAVES];
        uint64_t entry = load_relaxed(slot), fresh = !entry && adding ? new_entry(key) : 0;
        if (!entry && (!fresh || atomic_compare_exchange_strong(slot, &entry, fresh)))
            return fresh;
        if (fresh)
            raw_syscall(SYS_munmap, (long)leaf_in(fresh), LEAF_WORDS * 8L, 0, 0, 0, 0);
        if (entry >> KEY_SHIFT == key)
            return entry;
    }
    return 0;
}

static inline bool is_marked(uintptr_t block)
{
    uint64_t key = key_of(block), entry = load_relaxed(&outflow.leaves[key % LEAVES]);
    if (unlikely(entry >> KEY_SHIFT != key) && !(entry && (entry = search(key, false))))
        return false;
    return load_relaxed(word_in(entry, block)) & bit_of(block);
}

static void wipe(void)
{
    for (size_t i = 0; !session_is_sandboxed() && i < LEAVES; i++) {
        uint64_t entry = load_relaxed(&outflow.leaves[i]);
        /* A thread may still be reading it, so it stays mapped. */
        if (entry && raw_syscall(SYS_madvise, (long)leaf_in(entry), LEAF_WORDS * 8L, MADV_DONTNEED,
                                 0, 0, 0) != 0)
            for (size_t word = 0; word < LEAF_WORDS; word++)
                store_relaxed(leaf_in(entry) + word, 0);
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

static __attribute__((noinline)) void flip(uintptr_t block)
{
    uint64_t entry = search(key_of(block), true);
    if (entry) {
        atomic_fetch_xor_explicit(word_in(entry, block), bit_of(block), memory_order_relaxed);
    } else {
        if (tracker_segment())
            store_relaxed(&outflow.segment->counts_outflow, 0);
        step_aside();
    }
}

static __attribute__((noinline)) void drop_stale_sample(uintptr_t block)
{
    uint32_t slot = tracker_claim((void *)block);
    if (slot)
        tracker_retire(slot);
}

/* A free leaves the bit alone, so an address that is used again and again is only ever read. */
static inline uintptr_t note_birth(uintptr_t block)
{
    if (unlikely(!block))
        return 0;
    bool old = load_relaxed(&outflow.segment->paused);
    if (unlikely(is_marked(block) != (old != outflow.all_old)))
        flip(block);
    /* A pointer to free that the program stored before an attach goes past the wrappers. */
    if (unlikely(live_may_hold(&tracker_live, (void *)block)))
        drop_stale_sample(block);
    return block;
}

static inline bool is_old(uintptr_t block)
{
    return block && is_marked(block) != outflow.all_old;
}

/* A pause is no part of any span, so what goes during one is not counted. */
static uint64_t countable_size(uintptr_t block)
{
    return load_relaxed(&outflow.segment->paused) ? 0 : allocator_usable_size((void *)block, 1);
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

static uintptr_t count_RESIZE(enum entry entry, ARGUMENTS)
{
    uint64_t old_size = is_old(a) ? countable_size(a) : 0;
    uintptr_t block = outflow.real[entry](a, b, c, d);
    count(block || !b ? old_size : 0);
    return note_birth(block);
}

static uintptr_t count_EXPAND(enum entry entry, ARGUMENTS)
{
    uint64_t old_size = is_old(a) ? countable_size(a) : 0;
    uintptr_t size = outflow.real[entry](a, b, c, d);
    if (size >= b) {
        count(old_size);
        note_birth(a);
    }
    return size;
}

static __attribute__((noinline)) uintptr_t release_slowly(ARGUMENTS, enum entry entry)
{
    count(is_old(a) ? countable_size(a) : 0);
    return outflow.real[entry](a, b, c, d);
}

/* Both ways out are jumps, so that the usual one saves no register. */
static inline uintptr_t count_RELEASE(enum entry entry, ARGUMENTS)
{
    uint64_t key = key_of(a), found = load_relaxed(&outflow.leaves[key % LEAVES]);
    if (likely(found >> KEY_SHIFT == key &&
               !(load_relaxed(word_in(found, a)) & bit_of(a)) != outflow.all_old))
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

void outflow_begin(struct segment *segment, bool all_old)
{
    if (!allocator_knows_sizes() || atomic_exchange(&outflow.begun, true))
        return;
    outflow.segment = segment;
    outflow.all_old = all_old;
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
    store_relaxed(&outflow.begun, false);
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
