#include "frames.h"

#include <link.h>
#include <string.h>

#include "../modules.h"
#include "../tracker.h"
#include "texts.h"

enum {
    CACHE_BITS = 14,
    PLACE_BITS = SEGMENT_PYTHON_PLACE_BITS,
    /* Counting folded frames. It bounds the cost of a sample in deep recursion. */
    MAX_STEPS = 1024,
    MOST_NAPS = 1000,
};

_Static_assert((uint64_t)SEGMENT_PYTHON_TEXT_BYTES / SEGMENT_PYTHON_TEXT_STEP
                       << SEGMENT_PYTHON_LINE_BITS <=
                   UINT64_C(1) << PLACE_BITS,
               "a function and a line fit below a tag");

/* Each entry is part of an instruction's hash above its frame's offset, to be read in one piece. */
static _Atomic uint64_t cache[1 << CACHE_BITS];

/* Threads that are reading their frames, and may not have the GIL. */
static _Atomic uint32_t readers;

static uint8_t entry_byte(uintptr_t frame)
{
    return python.layout.frame_entry ? *(const uint8_t *)(frame + python.layout.frame_entry) : 0;
}

static bool only_marks_call(uintptr_t frame)
{
    return python.layout.minor >= 12 && entry_byte(frame) >= PYTHON_OWNED_BY_C;
}

static uintptr_t code_of(uintptr_t frame)
{
    return python_word(frame + python.layout.frame_code) & ~PYTHON_REFERENCE_FLAGS;
}

static bool is_code(uintptr_t object)
{
    return object && python_word(object + PYTHON_OBJECT_TYPE) == python.code_type;
}

static bool can_read(uintptr_t start, size_t size)
{
    return start >= PAGE_BYTES && start % 8 == 0 && is_readable(start) &&
           is_readable(start + size - 8);
}

enum frames_check python_check_frames(uintptr_t thread)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t first = thread ? python_word(thread + layout->thread_frame) : 0;
    if (first && !can_read(first, layout->c_frame_frame + 8))
        return FRAMES_UNKNOWN;
    uintptr_t frame = first ? python_top_frame(thread) : 0;
    if (frame && !can_read(frame, layout->frame_locals))
        return FRAMES_UNKNOWN;
    if (!frame || only_marks_call(frame))
        return FRAMES_NONE_YET;
    uintptr_t caller = python_word(frame + layout->frame_previous);
    return can_read(code_of(frame), layout->code_lines) && is_code(code_of(frame)) &&
                   (!caller || can_read(caller, layout->frame_locals))
               ? FRAMES_AS_EXPECTED
               : FRAMES_UNKNOWN;
}

/* In bytes from the start of the bytecode. It is negative before the first instruction. */
static int instruction_of(uintptr_t frame, uintptr_t code)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t word = python_word(frame + layout->frame_instruction);
    if (layout->minor < 11)
        return (int)word * (layout->minor == 10 ? 2 : 1);
    uintptr_t offset = word - (code + layout->code_bytecode);
    return offset / 2 < python_word(code + PYTHON_OBJECT_SIZE) ? (int)offset : -1;
}

static COLD uint64_t look_up(struct segment_python *shared, uintptr_t code, int instruction)
{
    const struct python_layout *layout = &python.layout;
    uint32_t file = python_share_string(shared, python_word(code + layout->code_file), 0);
    uint64_t function =
        file ? python_share_string(shared, python_word(code + layout->code_name), file) : 0;
    int line = python.line_at(code, instruction);
    line = line > 0 ? line : *(const int *)(code + layout->code_first_line);
    return function << SEGMENT_PYTHON_LINE_BITS |
           (function && (unsigned)line >> SEGMENT_PYTHON_LINE_BITS == 0 ? (unsigned)line : 0);
}

/* Returns 0 for a frame that runs no code of the program's. */
static uint64_t name_frame(struct segment_python *shared, uintptr_t frame, bool is_innermost)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t code = only_marks_call(frame) ? 0 : code_of(frame);
    if (!is_code(code))
        return 0;
    uintptr_t name = python_word(code + layout->code_name);
    uintptr_t file = python_word(code + layout->code_file);
    /* From 3.13, the interpreter puts such a frame of its own beneath __init__. */
    if (name == file && layout->minor >= 13)
        return 0;
    /* Other code may come to have this address, and the numbers of texts are one segment's. */
    int instruction = instruction_of(frame, code);
    uint64_t hash = hash_mix(code + (name << 16), (uint64_t)tracker_live.incarnation << 48);
    hash = hash_mix(hash + file, python_word(code + layout->code_lines) << 16);
    hash =
        hash_mix(hash, python_word(code + layout->code_first_line) << 32 | (uint32_t)instruction);
    _Atomic uint64_t *entry = &cache[hash % COUNT_OF(cache)];
    uint64_t tag = (hash >> PLACE_BITS | 1) << PLACE_BITS, place = load_relaxed(entry) ^ tag;
    if (unlikely(place >> PLACE_BITS)) {
        place = look_up(shared, code, instruction);
        store_release(entry, tag | place);
    }
    place |= is_innermost ? SEGMENT_FRAME_OFFSET((uint64_t)instruction / 2 << PLACE_BITS) : 0;
    return SEGMENT_FRAME(SEGMENT_RUNTIME_MODULE(SEGMENT_RUNTIME_PYTHON), place);
}

/* Merges two stacks. Each call of the interpreter's loop runs a batch of the Python frames. */
struct splicer {
    struct call_stack *stack;
    uint32_t module;
    uint32_t depth, next; /* of the native frames */
    const uint32_t *sps;
    uint64_t native[SEGMENT_DEPTH];
    uintptr_t c_frame;
};

static void pass_native(struct splicer *splicer)
{
    uint64_t frame = splicer->native[splicer->next++];
    if (SEGMENT_FRAME_MODULE(frame) != splicer->module)
        call_stack_add(splicer->stack, frame);
}

static bool is_in_loop(const struct splicer *splicer)
{
    uint64_t frame = splicer->native[splicer->next];
    return SEGMENT_FRAME_MODULE(frame) == splicer->module &&
           SEGMENT_FRAME_OFFSET(frame) - python.loop_start <= python.loop_end - python.loop_start;
}

/*
 * Passes the native frames up to the call of the loop whose batch starts at this frame. That call
 * keeps a record on the C stack, except in 3.9, where only the loop's symbol shows it.
 */
static void reach_loop(struct splicer *splicer, uintptr_t frame)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t record = splicer->c_frame;
    if (layout->minor == 9) {
        for (bool found = false; !found && splicer->next < splicer->depth; pass_native(splicer))
            found = is_in_loop(splicer);
        return;
    }
    if (layout->minor >= 12)
        for (record = frame; record && !only_marks_call(record);)
            record = python_word(record + layout->frame_previous);
    else if (record)
        splicer->c_frame = python_word(record + layout->c_frame_previous);
    while (record && splicer->next < splicer->depth &&
           (int32_t)(splicer->sps[splicer->next] - (uint32_t)record) <= 0)
        pass_native(splicer);
}

static bool ends_batch(uintptr_t frame)
{
    return python.layout.minor < 11 ||
           (python.layout.minor == 11 ? entry_byte(frame) : only_marks_call(frame));
}

static void splice(struct segment_python *shared, struct splicer *splicer, uintptr_t frame)
{
    struct call_stack *stack = splicer->stack;
    /* Python's frames go on where the native walk had no room for more. */
    enum segment_cut native_cut = stack->cut == SEGMENT_CUT_DEPTH ? SEGMENT_CUT_NOT : stack->cut;
    memcpy(splicer->native, stack->frames, stack->depth * sizeof *stack->frames);
    splicer->depth = stack->depth;
    splicer->next = 0;
    call_stack_rewind(stack, (struct call_stack_mark){0});
    bool starts_batch = true;
    for (int step = 0; frame && step < MAX_STEPS && !stack->cut; step++) {
        if (starts_batch)
            reach_loop(splicer, frame);
        uint64_t named = name_frame(shared, frame, !stack->depth);
        if (named)
            call_stack_add(stack, named);
        starts_batch = ends_batch(frame);
        frame = python_word(frame + python.layout.frame_previous);
    }
    while (!frame && splicer->next < splicer->depth)
        pass_native(splicer);
    stack->cut = frame ? SEGMENT_CUT_DEPTH : stack->cut ?: native_cut;
}

/*
 * Whether the interpreter is among the callers. Not if the loader is allocating for it, since that
 * may be for the thread-local storage that a look at its thread's state would ask for again.
 */
static bool is_called_by(struct segment *segment, uint32_t module, const struct call_stack *stack)
{
    struct module_span loader = {0};
    modules_find(segment, _r_debug.r_brk, &loader);
    for (uint32_t at = 0; at < stack->depth; at++) {
        uint32_t slot = SEGMENT_FRAME_MODULE(stack->frames[at]);
        if (slot == module || slot == loader.slot)
            return slot == module;
    }
    return false;
}

void python_splice(struct segment *segment, uint32_t module, const struct walk_end *end,
                   struct call_stack *stack)
{
    bool has_gil = stack->kind == SEGMENT_PYTHON;
    if (!has_gil && !is_called_by(segment, module, stack))
        return;
    if (!has_gil)
        atomic_fetch_add(&readers, 1);
    uintptr_t thread = has_gil                  ? python.running_thread()
                       : python.is_finalizing() ? 0
                                                : python.own_thread();
    struct splicer splicer;
    splicer.c_frame = thread ? python_word(thread + python.layout.thread_c_frame) : 0;
    uintptr_t frame = thread && (has_gil || !python.is_finalizing()) ? python_top_frame(thread) : 0;
    /* The state is freed only after finalization has begun, so what was read of it was whole. */
    if (frame && (has_gil || !python.is_finalizing())) {
        splicer.stack = stack;
        splicer.module = module;
        splicer.sps = end->sps;
        splice(&segment->python, &splicer, frame);
    }
    if (!has_gil)
        atomic_fetch_sub(&readers, 1);
}

void python_await_readers(void)
{
    for (int naps = 0; naps < MOST_NAPS && atomic_load(&readers) && python.is_finalizing(); naps++)
        raw_syscall(SYS_nanosleep, (long)&(struct timespec){.tv_nsec = 100000}, 0, 0, 0, 0, 0);
}
