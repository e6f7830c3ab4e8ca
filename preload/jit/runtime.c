#include "runtime.h"

#include "../modules.h"
#include "../rules.h"
#include "../symbols.h"
#include "heaptrend/jit.h"

#define NODE_SYMBOL "node_module_register"
#define JVM_SYMBOL "JNI_CreateJavaVM"

/* Some address in Node's module, once that has been seen. It is never unloaded. */
static _Atomic uintptr_t in_node;

static bool is_nodes(uintptr_t pc)
{
    bool is = symbols_defined_around(pc, NODE_SYMBOL);
    if (is && !load_relaxed(&in_node))
        store_relaxed(&in_node, pc);
    return is;
}

static uint64_t frame_of(enum jit_label label)
{
    return SEGMENT_FRAME(SEGMENT_RUNTIME_MODULE(SEGMENT_RUNTIME_JIT), label);
}

/*
 * V8's interpreter and built-in functions were generated too, though they lie in Node's module.
 * They have no unwind tables, and no symbols once it is stripped.
 */
static void mark_javascript(struct segment *segment, struct call_stack *stack)
{
    struct module_span node;
    if (!modules_find(segment, load_relaxed(&in_node), &node))
        return;
    bool wants_addresses = load_relaxed(&segment->names_generated);
    uint32_t depth = stack->depth;
    call_stack_rewind(stack, (struct call_stack_mark){.cut = stack->cut});
    for (uint32_t i = 0; i < depth; i++) {
        uint64_t frame = stack->frames[i], address = SEGMENT_FRAME_OFFSET(frame) + node.bias;
        if (SEGMENT_FRAME_MODULE(frame) == node.slot &&
            rules_find(frame, address) == RULE_NO_TABLES)
            frame = wants_addresses ? address : 0;
        call_stack_add(stack, frame ?: frame_of(JIT_NODE_CODE));
    }
}

static void continue_stack(struct segment *segment, const struct walk_end *end,
                           struct call_stack *stack)
{
    bool is_mapping = stack->kind == SEGMENT_MMAP;
    if (is_mapping && is_nodes(end->caller))
        call_stack_replace(stack, frame_of(JIT_NODE_HEAP));
    else if (is_mapping && symbols_defined_around(end->caller, JVM_SYMBOL))
        call_stack_replace(stack, frame_of(JIT_JVM_HEAP));
    else if (end->pc && (load_relaxed(&in_node) || is_nodes(end->pc)))
        mark_javascript(segment, stack);
    else if (!end->pc || end->lacks_rule)
        return;
    if (!(load_relaxed(&segment->runtimes) >> SEGMENT_RUNTIME_JIT & 1))
        atomic_fetch_or(&segment->runtimes, 1U << SEGMENT_RUNTIME_JIT);
}

const struct runtime jit_row = {.continue_stack = continue_stack};
