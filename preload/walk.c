/*
 * Each return address is looked up in the unwind tables once, and its rule is cached in one table
 * that all threads share. docs/architecture.md says why this is neither libunwind nor libgcc.
 */
#include "walk.h"

#include "cfi.h"
#include "libc/bound.h"
#include "modules.h"
#include "runtimes.h"

/*
 * A rule says where the caller's frame begins (the CFA), and where its registers were saved. From
 * the lowest bit: the machine's packed slots; whether the CFA is counted from the frame pointer and
 * not from the stack pointer; and the CFA's offset in words. 0 ends the walk.
 */
enum {
    RULE_FROM_FP = 1 << MACHINE_SLOT_BITS,
    RULE_CFA_SHIFT = MACHINE_SLOT_BITS + 1,
    RULE_CFA_WORDS = 1 << (32 - RULE_CFA_SHIFT),
};

enum {
    CACHE_BITS = 14,
    /* Counting folded frames. It bounds the cost of a sample in deep recursion. */
    MAX_STEPS = 1024,
    /* A stack pointer further than this from the known pages is on another stack. */
    NEAR_BYTES = 256 << 10,
};

/* Each entry is 32 bits of the frame's hash above its rule, so that it is read in one piece. */
static _Atomic uint64_t cache[1 << CACHE_BITS];

/* In words below the CFA; 0 if the register is untouched, and -1 if it is anywhere else. */
static long slot_of(int32_t where)
{
    return where == CFI_UNTOUCHED ? 0 : where < 0 && where % 8 == 0 ? -where / 8 : -1;
}

static COLD uint32_t read_rule(uintptr_t return_address)
{
    uintptr_t pc = return_address - 1;
    struct bound_object object;
    struct cfi_row row;
    if (bound_object_at((void *)pc, &object) != 0 || !cfi_find(object.eh_frame_header, pc, &row))
        return 0;
    long cfa_words = row.cfa_offset / 8;
    bool cfa_known = (row.cfa_register == DWARF_SP || row.cfa_register == DWARF_FP) &&
                     row.cfa_offset % 8 == 0 && cfa_words > 0 && cfa_words < RULE_CFA_WORDS;
    struct slots slots = {slot_of(row.pc_at), slot_of(row.fp_at)};
    int packed =
        cfa_known && slots.pc > 0 && slots.fp >= 0 ? machine_pack_slots(slots, cfa_words) : -1;
    if (packed < 0)
        return 0;
    return (uint32_t)(cfa_words << RULE_CFA_SHIFT | packed) |
           (row.cfa_register == DWARF_FP ? RULE_FROM_FP : 0);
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

/* Moves to the caller's frame, unless the rule points outside the stack. */
ALWAYS_INLINE __attribute__((no_sanitize("address"))) bool
step_out(struct registers *at, uint32_t rule, struct walk_bounds *bounds)
{
    long cfa_words = rule >> RULE_CFA_SHIFT;
    struct slots slots = machine_unpack_slots(rule % RULE_FROM_FP, cfa_words);
    uintptr_t cfa = (rule & RULE_FROM_FP ? at->fp : at->sp) + (uintptr_t)cfa_words * 8;
    if (cfa <= at->sp || cfa % 8 || cfa - at->sp < (uintptr_t)(slots.fp ?: slots.pc) * 8 ||
        (unlikely(cfa > bounds->high) && !extend_up(bounds, cfa)))
        return false;
    const uintptr_t *top = (const uintptr_t *)cfa;
    *at = (struct registers){machine_saved_pc(top[-slots.pc]), cfa,
                             slots.fp ? top[-slots.fp] : at->fp};
    return true;
}

__attribute__((noinline, no_sanitize("address"))) void walk_stack(struct segment *segment,
                                                                  struct walk_bounds *bounds,
                                                                  const void *first,
                                                                  struct call_stack *stack)
{
    struct registers at = machine_registers();
    enter_stack(bounds, at.sp);

    struct module_span module = {0};
    uint64_t hash = 0, previous = 0;
    uint32_t depth = 0;
    bool lacks_rule = false;
    for (int step = 0; step < MAX_STEPS && depth < SEGMENT_DEPTH && at.pc; step++) {
        uintptr_t pc = at.pc;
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
        if (!step_out(&at, rule, bounds))
            break;
    }
    stack->depth = depth;
    stack->hash = hash;
    runtimes_continue_stack(segment, &(struct walk_end){at.pc, at.sp, at.fp, lacks_rule}, stack);
}
