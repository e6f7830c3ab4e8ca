/*
 * libgcc, linked in privately, reads the DWARF unwind tables. Each return address is looked up
 * there once, and its rule is cached in one table that all threads share. docs/architecture.md
 * says why this is not libunwind.
 */
#include "walk.h"

#include "ghc/stg.h"
#include "modules.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RETURN = 16, DWARF_COLUMNS = 18 };
enum { LIBGCC_UNSAVED, LIBGCC_SAVED_AT_OFFSET };

/* libgcc has no header for these two. Their layout is frozen as part of its ABI. */
struct libgcc_frame_state {
    void *cfa, *eh_ptr;
    long cfa_offset, args_size, saved_at[DWARF_COLUMNS];
    unsigned short cfa_register, return_column;
    char saved[DWARF_COLUMNS];
};
struct libgcc_bases {
    void *text, *data, *function;
};
struct libgcc_frame_state *
libgcc_frame_state(void *pc, struct libgcc_frame_state *state) __asm__("__frame_state_for");
const void *libgcc_find_fde(void *pc, struct libgcc_bases *bases) __asm__("_Unwind_Find_FDE");

/*
 * A rule says where the caller's frame begins (the CFA), and how far below that its rbp was saved:
 * bits 0-7 hold that distance in words, or 0 if rbp is untouched; bit 8 is set if the CFA is
 * counted from rbp and not from rsp; the rest is the CFA's offset in words. 0 ends the walk.
 */
enum { RULE_FROM_RBP = 1 << 8, RULE_CFA_SHIFT = 9, RULE_CFA_WORDS = 1 << 20 };

enum {
    CACHE_BITS = 14,
    /* Counting folded frames. It bounds the cost of a sample in deep recursion. */
    MAX_STEPS = 1024,
    /* A stack pointer further than this from the known pages is on another stack. */
    NEAR_BYTES = 256 << 10,
};

/* Each entry is 32 bits of the frame's hash above its rule, so that it is read in one piece. */
static _Atomic uint64_t cache[1 << CACHE_BITS];

static COLD uint32_t read_rule(uintptr_t return_address)
{
    void *pc = (void *)(return_address - 1);
    struct libgcc_bases bases;
    struct libgcc_frame_state state;
    /* Without an FDE, libgcc would go on to guess by reading code and stack. */
    if (!libgcc_find_fde(pc, &bases) || !libgcc_frame_state(pc, &state))
        return 0;
    long cfa_words = state.cfa_offset / 8, rbp_words = -state.saved_at[DWARF_RBP] / 8;
    bool cfa_known = (state.cfa_register == DWARF_RSP || state.cfa_register == DWARF_RBP) &&
                     state.cfa_offset % 8 == 0 && cfa_words > 0 && cfa_words < RULE_CFA_WORDS;
    bool rbp_known = state.saved[DWARF_RBP] == LIBGCC_UNSAVED ||
                     (state.saved[DWARF_RBP] == LIBGCC_SAVED_AT_OFFSET && rbp_words > 0 &&
                      rbp_words < RULE_FROM_RBP);
    if (!cfa_known || !rbp_known || state.saved[DWARF_RETURN] != LIBGCC_SAVED_AT_OFFSET ||
        state.saved_at[DWARF_RETURN] != -8)
        return 0;
    return (uint32_t)(cfa_words << RULE_CFA_SHIFT | rbp_words) |
           (state.cfa_register == DWARF_RBP ? RULE_FROM_RBP : 0);
}

static inline uint32_t rule_for(uint64_t frame, uintptr_t return_address)
{
    uint64_t hash = frame * UINT64_C(0x9e3779b97f4a7c15), tag = (uint32_t)(hash >> 18);
    _Atomic uint64_t *pair = &cache[hash >> (64 - CACHE_BITS) & ~UINT64_C(1)];
    uint64_t first = load_relaxed(&pair[0]), second = load_relaxed(&pair[1]);
    if (likely(first >> 32 == tag))
        return (uint32_t)first;
    if (second >> 32 == tag)
        return (uint32_t)second;
    uint32_t rule = read_rule(return_address);
    store_relaxed(&pair[1], first);
    store_relaxed(&pair[0], tag << 32 | rule);
    return rule;
}

static COLD bool extend_up(struct walk_bounds *bounds, uintptr_t end)
{
    if (end - bounds->high > (uintptr_t)RULE_CFA_WORDS * 8)
        return false;
    while (bounds->high < end && is_readable(bounds->high))
        bounds->high += PAGE_BYTES;
    return bounds->high >= end;
}

static void enter_stack(struct walk_bounds *bounds, uintptr_t sp)
{
    uintptr_t page = sp & ~(PAGE_BYTES - 1);
    while (page < bounds->low && bounds->low - page <= NEAR_BYTES &&
           is_readable(bounds->low - PAGE_BYTES))
        bounds->low -= PAGE_BYTES;
    if (page < bounds->low || page >= bounds->high)
        *bounds = (struct walk_bounds){page, page + PAGE_BYTES};
}

__attribute__((noinline, no_sanitize("address"))) void walk_stack(struct segment *segment,
                                                                  struct walk_bounds *bounds,
                                                                  const void *first,
                                                                  struct call_stack *stack)
{
    uintptr_t pc, sp, bp;
    /* rbp comes first, because the compiler may choose it for another output. */
    __asm__ volatile("mov %%rbp, %0\n\tmov %%rsp, %1\n\tlea 1f(%%rip), %2\n1:"
                     : "=&r"(bp), "=&r"(sp), "=&r"(pc));
    enter_stack(bounds, sp);

    struct module_span module = {0};
    uint64_t hash = 0, previous = 0;
    uint32_t depth = 0;
    bool lacks_rule = false;
    for (int step = 0; step < MAX_STEPS && depth < SEGMENT_DEPTH && pc; step++) {
        bool known = likely(pc - module.start < module.end - module.start) ||
                     modules_find(segment, pc - 1, &module);
        /* Generated code has no lasting address, so all of it is one frame. */
        uint64_t frame = known ? SEGMENT_FRAME(module.slot, pc - module.bias) : 0;
        if (depth ? frame != previous : pc == (uintptr_t)first) {
            stack->frames[depth++] = previous = frame;
            hash = hash_mix(hash, frame + 1);
        }
        uint32_t rule = known ? rule_for(frame, pc) : 0;
        if (unlikely(!rule)) {
            lacks_rule = known;
            break;
        }
        uintptr_t cfa = (rule & RULE_FROM_RBP ? bp : sp) + (uintptr_t)(rule >> RULE_CFA_SHIFT) * 8;
        uintptr_t rbp_distance = (uintptr_t)(rule % RULE_FROM_RBP) * 8;
        if (cfa <= sp || cfa % 8 || cfa - sp < rbp_distance ||
            (unlikely(cfa > bounds->high) && !extend_up(bounds, cfa)))
            break;
        if (rbp_distance)
            bp = *(const uintptr_t *)(cfa - rbp_distance);
        pc = *(const uintptr_t *)(cfa - 8);
        sp = cfa;
    }
    stack->depth = depth;
    stack->hash = hash;
    if (lacks_rule)
        stg_continue(segment, bp, stack);
}
