/*
 * A goroutine's stack does not move while it is in C, and Go never unmaps one. What is read here
 * is what runtime.asmcgocall has saved, and the first two words of the goroutine's own record.
 */
#include "runtime.h"

#include "../bounds.h"
#include "../modules.h"
#include "../symbols.h"
#include "heaptrend/go.h"

enum {
    MAX_FRAMES = 512,
    MAX_STACK_BYTES = 1 << 30,
    /* The runtime maps its heap through one C function of its own, and from no goroutine. */
    HEAP_MAPPING_FRAMES = 3,
};

/* Where asmcgocall's frame has the goroutine, and the bytes of that one's stack that are in use. */
static const struct saved_words {
    uint8_t goroutine, used;
} layouts[] = {
#ifdef __x86_64__
    {1, 0}, /* from Go 1.22 */
    {6, 5},
#else
    {0, 1},
#endif
};

/* 0 if it cannot be read. */
static uintptr_t word_at(struct bounds *checked, uintptr_t address)
{
    if (!bounds_hold(*checked, address))
        *checked = (struct bounds){address & -PAGE_BYTES, address & -PAGE_BYTES};
    return address && address % 8 == 0 && bounds_reach_up(checked, address)
               ? *(const uintptr_t *)address
               : 0;
}

/* From the innermost frame pointer to the top of the goroutine's stack; empty if there is none. */
static struct bounds find_goroutine(const struct walk_end *end)
{
    struct bounds frame = {0}, record = {0};
    for (const struct saved_words *saved = layouts; saved < layouts + COUNT_OF(layouts); saved++) {
        uintptr_t used = word_at(&frame, end->sp + sizeof used * saved->used);
        uintptr_t goroutine = word_at(&frame, end->sp + sizeof used * saved->goroutine);
        if (!used || used > MAX_STACK_BYTES)
            continue;
        uintptr_t low = word_at(&record, goroutine), high = word_at(&record, goroutine + 8);
        /* On aarch64 the register has been changed, and Go keeps a frame's record just below it. */
        uintptr_t fp = MACHINE_RECORD_ON_TOP ? end->fp : high - used - 8;
        if (high - low <= MAX_STACK_BYTES && used < high - low && high - fp <= used + 8)
            return (struct bounds){fp, high};
    }
    return (struct bounds){0};
}

static void follow(struct segment *segment, struct bounds rest, struct call_stack *stack)
{
    struct bounds checked = {0};
    struct module_span module = {0};
    uintptr_t fp = rest.low;
    for (int count = 0; bounds_hold(rest, fp); count++) {
        uintptr_t pc = word_at(&checked, fp + 8);
        if (pc - module.start >= module.end - module.start && !modules_find(segment, pc, &module))
            return;
        if (count == MAX_FRAMES ||
            !call_stack_add(stack, SEGMENT_FRAME(module.slot, pc - module.bias))) {
            stack->cut = SEGMENT_CUT_DEPTH;
            return;
        }
        rest.low = fp + 8;
        fp = word_at(&checked, fp);
        if (!fp)
            stack->cut = SEGMENT_CUT_NOT;
    }
}

static void continue_stack(struct segment *segment, const struct walk_end *end,
                           struct call_stack *stack)
{
    if (!end->lacks_rule || !end->stack.depth || !symbols_defined_around(end->pc, GO_CGO_SYMBOL))
        return;
    struct bounds goroutine = find_goroutine(end);
    if (goroutine.high) {
        call_stack_rewind(stack, end->stack);
        follow(segment, goroutine, stack);
    } else if (stack->kind == SEGMENT_MMAP && end->stack.depth <= HEAP_MAPPING_FRAMES) {
        call_stack_replace(stack, SEGMENT_FRAME(SEGMENT_RUNTIME_MODULE(SEGMENT_RUNTIME_GO), 0));
    }
}

const struct runtime go_row = {.continue_stack = continue_stack};
