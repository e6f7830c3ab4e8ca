/*
 * During an unsafe call nothing is collected, and rbp is the stack pointer. During a safe one the
 * stack may move, and another thread's may take its place. So it is looked up in the runtime's
 * record of the call, and the walk stands only if that still says the same afterwards.
 */
#include "stg.h"

#include "../modules.h"
#include "peek.h"
#include "runtime.h"

enum {
    /* Arguments and spills of the running function may lie above the first frame. */
    MAX_LOOSE_WORDS = 32,
    MAX_FRAMES = 512,
    /*
     * Words of the runtime's Task, one for each native thread, and of its InCall. They are private,
     * so they are taken only if the two point to each other.
     */
    TASK_WORDS = 32,
    PLAIN_TASK_CALL = 1,
    CALL_SUSPENDED = 1,
    CALL_TASK = 5,
};

/* The plain runtime has one Task, and the threaded one's all have the same shape. */
static _Atomic uintptr_t plain_task;
static _Atomic uint32_t call_word;

struct reader {
    struct segment *segment;
    struct module_span module;
    struct peeker peeker;
};

static uint64_t call_of(struct peeker *peeker, uint64_t task, uint32_t word)
{
    uint64_t call = task ? peek_word(peeker, task + sizeof task * word) : 0;
    return call && peek_word(peeker, call + sizeof call * CALL_TASK) == task ? call : 0;
}

static uint64_t find_threaded_call(struct peeker *peeker)
{
    const char *self = __builtin_thread_pointer();
    const uint64_t *variables = (const uint64_t *)(self + ghc_runtime.is.tls_offset);
    for (size_t i = ghc_runtime.is.tls_size / 8; i--;) {
        /* A Task starts with its thread's pthread_t. */
        if (peek_word(peeker, variables[i]) != (uintptr_t)self)
            continue;
        uint32_t known = load_relaxed(&call_word);
        for (uint32_t word = known ?: 1; word <= (known ?: TASK_WORDS); word++) {
            uint64_t call = call_of(peeker, variables[i], word);
            if (call) {
                store_relaxed(&call_word, word);
                return call;
            }
        }
    }
    return 0;
}

static uint64_t find_plain_call(struct peeker *peeker)
{
    enum { NOT_FOUND = 1 };
    uintptr_t task = load_relaxed(&plain_task);
    for (uintptr_t at = ghc_runtime.is.data_end; !task && at > ghc_runtime.is.data_start; at -= 8) {
        uint64_t candidate = ((const uint64_t *)at)[-1];
        task = call_of(peeker, candidate, PLAIN_TASK_CALL) ? candidate : 0;
    }
    store_relaxed(&plain_task, task ?: NOT_FOUND);
    return call_of(peeker, task, PLAIN_TASK_CALL);
}

static bool read_info(struct reader *reader, uint64_t code, struct ghc_info *info)
{
    return (code - reader->module.start < reader->module.end - reader->module.start ||
            modules_find(reader->segment, code, &reader->module)) &&
           peek(&reader->peeker, code - sizeof *info, info, sizeof *info);
}

static bool has_type(struct reader *reader, uint64_t closure, enum ghc_type type)
{
    struct ghc_info info;
    struct ghc_block block;
    return ghc_in_heap(closure) && read_info(reader, peek_word(&reader->peeker, closure), &info) &&
           info.type == type &&
           peek(&reader->peeker, ghc_descriptor_of(closure), &block, sizeof block) &&
           (block.flags & (GHC_MARKED | GHC_LARGE)) != GHC_MARKED;
}

/* 0 while a collection is moving the thread or its stack. */
static uint64_t saved_sp(struct reader *reader, uint64_t thread)
{
    uint64_t stack = peek_word(&reader->peeker, thread + sizeof thread * GHC_THREAD_STACK);
    if (!has_type(reader, thread, GHC_TSO) || !has_type(reader, stack, GHC_STACK))
        return 0;
    uint64_t sp = peek_word(&reader->peeker, stack + sizeof stack * GHC_STACK_POINTER);
    uint32_t words = (uint32_t)peek_word(&reader->peeker, stack + sizeof stack);
    return sp - stack < sizeof stack * (words + 3) ? sp : 0;
}

/* A chain that holds for MAX_FRAMES is no accident either. */
static bool follow(struct reader *reader, uint64_t sp, struct call_stack *stack)
{
    struct call_stack_mark before = call_stack_mark(stack);
    stack->cut = SEGMENT_CUT_NOT;
    struct ghc_info info = {0};
    for (int count = 0; count < MAX_FRAMES && info.type != GHC_STOP_FRAME; count++) {
        uint64_t code = ghc_in_heap(sp) ? peek_word(&reader->peeker, sp) : 0, words;
        if (!read_info(reader, code, &info) ||
            !(words = ghc_frame_words(peek, &reader->peeker, sp, code, &info))) {
            call_stack_rewind(stack, before);
            return false;
        }
        /* A reader subtracts 1, as from a return address, and must not land in the info table. */
        uint64_t shown = SEGMENT_FRAME(reader->module.slot, code + 1 - reader->module.bias);
        if (info.type <= GHC_RET_BIG)
            call_stack_add(stack, shown);
        if (info.type == GHC_UNDERFLOW_FRAME) {
            uint64_t chunk = peek_word(&reader->peeker, sp + sizeof sp);
            sp = peek_word(&reader->peeker, chunk + sizeof chunk * GHC_STACK_POINTER);
        } else {
            sp += sizeof sp * words;
        }
    }
    return true;
}

static void follow_suspended(struct reader *reader, const uint64_t *suspended,
                             struct call_stack *stack)
{
    uint64_t collections = load_acquire(&ghc_runtime.collections);
    uint64_t thread = __atomic_load_n(suspended, __ATOMIC_ACQUIRE), sp = saved_sp(reader, thread);
    struct call_stack_mark before = call_stack_mark(stack);
    follow(reader, sp, stack);
    atomic_thread_fence(memory_order_acquire);
    if (saved_sp(reader, thread) != sp || __atomic_load_n(suspended, __ATOMIC_ACQUIRE) != thread ||
        load_acquire(&ghc_runtime.collections) != collections)
        call_stack_rewind(stack, before);
}

void stg_continue(struct segment *segment, const struct walk_end *end, struct call_stack *stack)
{
    if (!end->lacks_rule || !ghc_in_heap(end->fp) || !stack->depth || !ghc_runtime.is.data_end)
        return;
    struct reader reader = {.segment = segment};
    uint64_t call = find_threaded_call(&reader.peeker) ?: find_plain_call(&reader.peeker);
    if (!call)
        return;
    const uint64_t *suspended = (const uint64_t *)call + CALL_SUSPENDED;
    if (__atomic_load_n(suspended, __ATOMIC_RELAXED)) {
        follow_suspended(&reader, suspended, stack);
        return;
    }
    for (uintptr_t loose = 0; loose < MAX_LOOSE_WORDS; loose++)
        if (follow(&reader, end->fp + 8 * loose, stack))
            return;
}
