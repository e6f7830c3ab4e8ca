#include "rules.h"

#include "libc/bound.h"

enum { ROW_CACHE_BITS = 10 };

_Atomic uint64_t rules_cache[1 << RULES_CACHE_BITS];

/* Only a stack that has an unusual frame needs these, so most programs never touch the pages. */
static struct cached_row {
    _Atomic uint32_t version; /* odd while it is being written */
    struct cfi_row row;
    uint64_t frame;
} rows[1 << ROW_CACHE_BITS];

/* In words below the CFA; 0 if the register is untouched, and -1 if it is anywhere else. */
static long slot_of(struct cfi_rule rule)
{
    bool is_slot = rule.how == CFI_AT_OFFSET && rule.operand < 0 && rule.operand % 8 == 0;
    return rule.how == CFI_UNTOUCHED ? 0 : is_slot ? -rule.operand / 8 : -1;
}

static uint32_t condense(const struct cfi_row *row)
{
    if (row->columns[row->return_column].how == CFI_UNDEFINED)
        return RULE_OUTERMOST;
    long cfa_words = row->cfa_offset / 8;
    bool cfa_fits = row->cfa.how == CFI_IN_REGISTER &&
                    (row->cfa.operand == DWARF_SP || row->cfa.operand == DWARF_FP) &&
                    row->cfa_offset % 8 == 0 && cfa_words > 0 && cfa_words < RULE_CFA_WORDS;
    struct slots slots = {slot_of(row->columns[row->return_column]),
                          slot_of(row->columns[DWARF_FP])};
    bool fits = cfa_fits && slots.pc > 0 && slots.fp >= 0 && !row->is_signal &&
                row->columns[DWARF_SP].how == CFI_UNTOUCHED;
    int packed = fits ? machine_pack_slots(slots, cfa_words) : -1;
    if (packed < 0)
        return RULE_NEEDS_ROW;
    return (uint32_t)(cfa_words << RULE_CFA_SHIFT | packed) |
           (row->cfa.operand == DWARF_FP ? RULE_FROM_FP : 0);
}

COLD uint32_t rules_read(uintptr_t return_address)
{
    uintptr_t pc = return_address - 1;
    struct bound_object object;
    struct cfi_row row;
    if (bound_object_at((void *)pc, &object) != 0 || !cfi_find(object.eh_frame_header, pc, &row))
        return RULE_NO_TABLES;
    /* A test may link this file into its executable, which is the first object. */
    bool in_tracker = object.map->l_prev && object.map->l_ld == _DYNAMIC;
    return condense(&row) | (in_tracker ? RULE_IN_TRACKER : 0);
}

const void *rules_find_row(uint64_t frame, uintptr_t return_address, struct cfi_row *row)
{
    struct bound_object object;
    if (bound_object_at((void *)(return_address - 1), &object) != 0)
        return NULL;
    struct cached_row *cached = &rows[rules_hash(frame) >> (64 - ROW_CACHE_BITS)];
    uint32_t version = load_acquire(&cached->version);
    bool matches = cached->frame == frame && version % 2 == 0;
    *row = cached->row;
    atomic_thread_fence(memory_order_acquire);
    if (matches && load_relaxed(&cached->version) == version)
        return object.eh_frame_header;
    if (!cfi_find(object.eh_frame_header, return_address - 1, row))
        return NULL;
    if (version % 2 == 0 &&
        atomic_compare_exchange_strong(&cached->version, &version, version + 1)) {
        cached->frame = frame;
        cached->row = *row;
        store_release(&cached->version, version + 2);
    }
    return object.eh_frame_header;
}
