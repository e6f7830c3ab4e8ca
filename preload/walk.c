/*
 * There are three ways out of a frame. Nearly all take a cached rule, which needs only the stack
 * and frame pointers. An unusual one takes its whole row of the unwind table, and may need any
 * register. Code without tables is left by its frame pointer. docs/architecture.md says why this is
 * neither libunwind nor libgcc.
 */
#include "walk.h"

#include "modules.h"
#include "rules.h"
#include "runtimes.h"

enum {
    /* Counting folded frames. It bounds the cost of a sample in deep recursion. */
    MAX_STEPS = 1024,
    /* What the kernel saves at a signal, with the longest vector registers. */
    MAX_CONTEXT_BYTES = 256 << 10,
};

#define READS_STACK __attribute__((no_sanitize("address")))

struct walk {
    struct segment *segment;
    struct call_stack *stack;
    uintptr_t first; /* 0 once that frame has been reached */
    struct module_span module;
    struct bounds *own, here; /* `here` is of the stack that the walk is on */
    bool is_on_own;
    int steps;
    /* Keeping these up at each step would be slow, so they lag behind until they are needed. */
    struct all_registers all;
    int steps_of_all;
    struct walk_end end;
    uint32_t sps[SEGMENT_DEPTH + 1];
};

/* A return address, as a stack holds it and as the tables describe it. */
struct sighting {
    uint64_t frame;
    uint32_t rule;
};

ALWAYS_INLINE struct sighting look_at(struct walk *walk, uintptr_t pc)
{
    struct module_span *module = &walk->module;
    if (likely(pc - module->start < module->end - module->start) ||
        modules_find(walk->segment, pc - 1, module)) {
        uint64_t frame = SEGMENT_FRAME(module->slot, pc - module->bias);
        return (struct sighting){frame, rules_find(frame, pc)};
    }
    /* Addresses that have no name would only split one stack into many. */
    bool is_wanted = load_relaxed(&walk->segment->names_generated);
    module->end = module->start;
    return (struct sighting){is_wanted ? SEGMENT_FRAME_OFFSET(pc) : 0, RULE_NO_TABLES};
}

/* Returns false if the walk has gone as far as it may. */
ALWAYS_INLINE bool visit(struct walk *walk, struct registers at, struct sighting seen)
{
    if (unlikely(++walk->steps > MAX_STEPS)) {
        walk->stack->cut = SEGMENT_CUT_DEPTH;
        return false;
    }
    if (walk->first && at.pc != walk->first)
        return true;
    walk->first = 0;
    walk->sps[walk->stack->depth] = (uint32_t)at.sp;
    return unlikely(seen.rule & RULE_IN_TRACKER) || call_stack_add(walk->stack, seen.frame);
}

static void enter_stack(struct walk *walk, uintptr_t sp)
{
    walk->is_on_own = likely(bounds_hold(*walk->own, sp)) || bounds_reach_down(walk->own, sp);
    if (walk->is_on_own)
        walk->here = *walk->own;
    else if (!bounds_hold(walk->here, sp))
        walk->here = (struct bounds){sp & -PAGE_BYTES, sp & -PAGE_BYTES};
}

/* Whether the stack that the walk is on goes up to this address. */
static COLD bool reach(struct walk *walk, uintptr_t address)
{
    return !walk->is_on_own && bounds_reach_up(&walk->here, address);
}

/* Moves to the caller's frame, unless the rule is unusual or points outside the stack. */
ALWAYS_INLINE READS_STACK bool step_by_rule(struct walk *walk, struct registers *at, uint32_t rule)
{
    long cfa_words = rule >> RULE_CFA_SHIFT;
    struct slots slots = machine_unpack_slots(rule % RULE_FROM_FP, cfa_words);
    uintptr_t cfa = (rule & RULE_FROM_FP ? at->fp : at->sp) + (uintptr_t)cfa_words * 8;
    if (unlikely(cfa <= at->sp || cfa % 8 || cfa - at->sp < (uintptr_t)(slots.fp ?: slots.pc) * 8 ||
                 (cfa > walk->here.high && !reach(walk, cfa - 8))))
        return false;
    const uintptr_t *top = (const uintptr_t *)cfa;
    *at = (struct registers){machine_saved_pc(top[-slots.pc]), cfa,
                             slots.fp ? top[-slots.fp] : at->fp};
    return true;
}

/* A function that has moved to a stack of its own may lead back to the thread's. */
static READS_STACK bool read_word(void *context, uintptr_t address, uintptr_t *word)
{
    struct walk *walk = context;
    if (address % 8 || !(bounds_hold(walk->here, address) || bounds_hold(*walk->own, address) ||
                         bounds_reach_down(walk->own, address) || reach(walk, address)))
        return false;
    *word = *(const uintptr_t *)address;
    return true;
}

static void restart_all(struct walk *walk, struct registers at)
{
    walk->all.pc = at.pc;
    walk->all.columns[DWARF_SP] = at.sp;
    walk->all.columns[DWARF_FP] = at.fp;
    walk->steps_of_all = walk->steps;
}

/* Goes on from where the slow steps have left all the registers. */
static void resume(struct walk *walk, struct registers *at)
{
    const struct all_registers *all = &walk->all;
    *at = (struct registers){all->pc, all->columns[DWARF_SP], all->columns[DWARF_FP]};
    walk->steps_of_all = walk->steps;
    enter_stack(walk, at->sp);
}

/* Takes the steps since the last unusual frame again, with all registers, and then this one. */
static COLD bool step_by_row(struct walk *walk, struct registers *at)
{
    struct all_registers *all = &walk->all;
    for (; walk->steps_of_all < walk->steps; walk->steps_of_all++) {
        struct cfi_row row;
        const void *header = rules_find_row(look_at(walk, all->pc).frame, all->pc, &row);
        if (!header || !cfi_step(header, &row, (struct cfi_reader){read_word, walk}, all)) {
            walk->stack->cut = SEGMENT_CUT_DAMAGED;
            return false;
        }
        /* Every reader takes 1 from a frame, to get from a return address into its call. */
        all->pc += row.is_signal;
    }
    resume(walk, at);
    return true;
}

/* A signal's frame without tables is known by its record, which repeats two saved registers. */
static COLD bool step_by_context(struct walk *walk, struct registers *at)
{
    uintptr_t saved = at->sp + MACHINE_SIGNAL_COLUMNS, record[2];
    struct all_registers all;
    bool is_context = MACHINE_SIGNAL_COLUMNS && at->fp - saved - sizeof all < MAX_CONTEXT_BYTES &&
                      read_word(walk, saved + sizeof all.columns, &all.pc) &&
                      read_word(walk, at->fp, &record[0]) &&
                      read_word(walk, at->fp + 8, &record[1]);
    for (size_t i = 0; is_context && i < DWARF_COLUMNS; i++)
        is_context = read_word(walk, saved + 8 * i, &all.columns[i]);
    if (!is_context || record[0] != all.columns[DWARF_FP] || record[1] != all.columns[DWARF_FP + 1])
        return false;
    all.pc++;
    walk->all = all;
    resume(walk, at);
    return true;
}

/* Where frames do not end in their record, the caller's own record shows where it begins. */
static uintptr_t sp_after_record(uintptr_t record, uintptr_t fp, uint32_t rule)
{
    long cfa_words = rule >> RULE_CFA_SHIFT;
    long fp_slot = machine_unpack_slots(rule % RULE_FROM_FP, cfa_words).fp;
    if (!cfa_words || !fp_slot || (rule & RULE_FROM_FP) || MACHINE_RECORD_ON_TOP)
        return record + 16;
    return fp - (uintptr_t)(cfa_words - fp_slot) * 8;
}

/*
 * Follows the records, each a saved frame pointer and a return address, up to code that has tables.
 * The register may hold anything, so this reads only the thread's own stack, and a chain that ends
 * anywhere else is dropped.
 */
static COLD READS_STACK bool step_by_records(struct walk *walk, struct registers *at,
                                             struct sighting seen)
{
    struct call_stack *stack = walk->stack;
    struct walk_end start = {at->pc,    at->sp,
                             at->fp,    SEGMENT_FRAME_MODULE(seen.frame),
                             walk->sps, call_stack_mark(stack)};
    start.stack.cut = SEGMENT_CUT_NO_TABLES;
    if (!walk->end.pc)
        walk->end = start;
    while (walk->is_on_own && at->fp >= at->sp && at->fp % 8 == 0 &&
           at->fp <= walk->here.high - 16) {
        const uintptr_t *record = (const uintptr_t *)at->fp;
        uintptr_t pc = machine_saved_pc(record[1]);
        if (pc < PAGE_BYTES || pc != SEGMENT_FRAME_OFFSET(pc))
            break;
        seen = look_at(walk, pc);
        *at = (struct registers){pc, sp_after_record(at->fp, record[0], seen.rule), record[0]};
        if (!bounds_hold(walk->here, at->sp))
            break;
        if (seen.rule != RULE_NO_TABLES) {
            walk->all = (struct all_registers){0};
            restart_all(walk, *at);
            return true;
        }
        if (!visit(walk, *at, seen))
            return false;
    }
    call_stack_rewind(stack, start.stack);
    return false;
}

/* Returns the caller's registers, with a `pc` of 0 if the walk is over. */
static COLD struct registers step_otherwise(struct walk *walk, struct registers at,
                                            struct sighting seen)
{
    bool goes_on = seen.rule == RULE_NO_TABLES
                       ? step_by_context(walk, &at) || step_by_records(walk, &at, seen)
                       : step_by_row(walk, &at);
    return goes_on ? at : (struct registers){0};
}

__attribute__((noinline)) READS_STACK void walk_stack(struct segment *segment, struct bounds *own,
                                                      const void *called, const void *first,
                                                      struct call_stack *stack)
{
    struct walk walk;
    struct registers at = machine_registers(&walk.all.columns);
    walk.segment = segment;
    walk.stack = stack;
    walk.first = (uintptr_t)first;
    walk.module = (struct module_span){0};
    walk.own = own;
    walk.here = (struct bounds){0};
    walk.steps = 0;
    walk.end = (struct walk_end){.sps = walk.sps};
    restart_all(&walk, at);
    enter_stack(&walk, at.sp);

    stack->depth = 0;
    stack->hash = 0;
    stack->cut = SEGMENT_CUT_NOT;
    walk.sps[0] = (uint32_t)at.sp;
    if (called)
        call_stack_add(stack, look_at(&walk, (uintptr_t)called + 1).frame);
    while (at.pc) {
        struct sighting seen = look_at(&walk, at.pc);
        if (!visit(&walk, at, seen) || seen.rule == RULE_OUTERMOST)
            break;
        if (!step_by_rule(&walk, &at, seen.rule))
            at = step_otherwise(&walk, at, seen);
    }
    walk.end.caller = (uintptr_t)first;
    runtimes_continue_stack(segment, &walk.end, stack);
}
