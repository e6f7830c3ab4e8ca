/*
 * Each frame starts with the address of its code, which its info table precedes: the layout word 16
 * bytes before, and the type 8 before. The numbers are those of GHC's rts/storage/ClosureTypes.h.
 */
#include "stg.h"

#include "../modules.h"

enum frame_type {
    RET_SMALL = 30,
    RET_BIG,
    RET_FUN,
    UPDATE_FRAME,
    CATCH_FRAME,
    UNDERFLOW_FRAME,
    STOP_FRAME,
    ATOMICALLY_FRAME = 55,
    CATCH_RETRY_FRAME,
    CATCH_STM_FRAME,
};

enum {
    /* Arguments and spills of the running function may lie above the first frame. */
    MAX_LOOSE_WORDS = 32,
    MAX_FRAMES = 512,
    MAX_FRAME_WORDS = 1 << 16,
};

struct reader {
    struct segment *segment;
    struct module_span module;
    uintptr_t checked[2]; /* the last page of stack, and of code, that was found readable */
};

static bool peek(struct reader *reader, uintptr_t address, uint64_t *word)
{
    uintptr_t *checked = &reader->checked[!stg_in_heap(address)];
    if (address % 8 || (*checked != address / PAGE_BYTES + 1 && !is_readable(address)))
        return false;
    *checked = address / PAGE_BYTES + 1;
    *word = *(const uint64_t *)address;
    return true;
}

struct frame {
    uint64_t code;
    enum frame_type type;
    uintptr_t next;
};

static bool read_frame(struct reader *reader, uintptr_t sp, struct frame *frame)
{
    uint64_t layout, type, words, chunk;
    if (!stg_in_heap(sp) || !peek(reader, sp, &frame->code))
        return false;
    bool in_code = frame->code - reader->module.start < reader->module.end - reader->module.start ||
                   modules_find(reader->segment, frame->code, &reader->module);
    if (!in_code || !peek(reader, frame->code - 16, &layout) ||
        !peek(reader, frame->code - 8, &type))
        return false;
    frame->type = (enum frame_type)(uint32_t)type;
    switch (frame->type) {
    case STOP_FRAME:
        return true;
    case UNDERFLOW_FRAME:
        return peek(reader, sp + 8, &chunk) && peek(reader, chunk + 16, &frame->next);
    case RET_BIG:
        if (!peek(reader, frame->code + (uint64_t)(int32_t)layout, &words))
            return false;
        break;
    case RET_FUN:
        if (!peek(reader, sp + 8, &words))
            return false;
        words += 2;
        break;
    case RET_SMALL:
    case UPDATE_FRAME:
    case CATCH_FRAME:
    case ATOMICALLY_FRAME:
    case CATCH_RETRY_FRAME:
    case CATCH_STM_FRAME:
        words = layout % 64;
        break;
    default:
        return false;
    }
    frame->next = sp + 8 * (1 + words);
    return words < MAX_FRAME_WORDS;
}

/* A chain that holds for MAX_FRAMES is no accident either. */
static bool follow(struct reader *reader, uintptr_t sp, struct call_stack *stack)
{
    uint32_t depth = stack->depth;
    uint64_t hash = stack->hash;
    struct frame frame = {0};
    for (int count = 0; count < MAX_FRAMES && frame.type != STOP_FRAME; count++, sp = frame.next) {
        if (!read_frame(reader, sp, &frame))
            return false;
        /* A reader subtracts 1, as from a return address, and must not land in the info table. */
        uint64_t shown = SEGMENT_FRAME(reader->module.slot, frame.code + 1 - reader->module.bias);
        if (frame.type <= RET_BIG && depth < SEGMENT_DEPTH && shown != stack->frames[depth - 1]) {
            stack->frames[depth++] = shown;
            hash = hash_mix(hash, shown + 1);
        }
    }
    stack->depth = depth;
    stack->hash = hash;
    return true;
}

void stg_continue(struct segment *segment, uintptr_t rbp, struct call_stack *stack)
{
    struct reader reader = {.segment = segment};
    for (uintptr_t loose = 0; stg_in_heap(rbp) && stack->depth && loose < MAX_LOOSE_WORDS; loose++)
        if (follow(&reader, rbp + 8 * loose, stack))
            return;
}
