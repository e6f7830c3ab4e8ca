#include "supervisor/linked/patches.h"

#include "supervisor/linked/libc.h"

enum { JUMP = 0xe9, JUMP_BYTES = LINKED_PATCH_BYTES, DISTANCE_BYTES = 4, ALIGNMENT = 16 };

/* An entry, and where its first instructions go. */
struct move {
    const struct function *function;
    uint64_t start, end; /* of the instructions that are moved */
    uint64_t stub, trampoline;
};

struct writer {
    const struct code *code;
    struct linked_plan *plan;
    ARRAY(struct move) moves;
    uint32_t used; /* of the plan's code */
    bool overflowed;
};

static uint64_t here(const struct writer *writer)
{
    return writer->plan->code_address + writer->used;
}

static void emit(struct writer *writer, const void *bytes, size_t size)
{
    if ((writer->overflowed |= size > LINKED_CODE_BYTES - writer->used))
        return;
    memcpy(writer->plan->code + writer->used, bytes, size);
    writer->used += (uint32_t)size;
}

#define EMIT(writer, ...) emit(writer, (uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

/* `from` is the end of the instruction that holds the distance. */
static void store_distance(struct writer *writer, uint8_t *field, uint64_t from, uint64_t to)
{
    int32_t distance = (int32_t)(to - from);
    writer->overflowed |= from + (uint64_t)distance != to;
    memcpy(field, &distance, sizeof distance);
}

/* As the last field of an instruction. */
static void emit_distance(struct writer *writer, uint64_t target)
{
    uint8_t field[DISTANCE_BYTES];
    store_distance(writer, field, here(writer) + sizeof field, target);
    emit(writer, field, sizeof field);
}

static void emit_jump(struct writer *writer, uint64_t target)
{
    EMIT(writer, JUMP);
    emit_distance(writer, target);
}

static const struct move *move_of(const struct writer *writer, uint64_t address)
{
    FOR_EACH(move, writer->moves)
        if (address >= move->function->start && address < move->end)
            return move;
    return NULL;
}

/* The allocator's calls to its own entries pass the wrappers by, so that each block counts once. */
static uint64_t destination(const struct writer *writer, uint64_t target)
{
    const struct move *move = move_of(writer, target);
    return move && target <= move->start ? move->trampoline : target;
}

/* A return address in the trampoline would end any walk of the stack, and so any exception. */
static void emit_call(struct writer *writer, const struct instruction *call)
{
    EMIT(writer, 0x50, 0x50, 0x48, 0x8d, 0x05); /* push %rax; push %rax; lea ...(%rip), %rax */
    emit_distance(writer, call->address + call->length);
    EMIT(writer, 0x48, 0x89, 0x44, 0x24, 0x08, 0x58); /* mov %rax, 8(%rsp); pop %rax */
    emit_jump(writer, destination(writer, call->target));
    writer->plan->forges_calls = true;
}

static void emit_moved(struct writer *writer, const struct instruction *instruction)
{
    if (instruction->flow == FLOW_CALL) {
        emit_call(writer, instruction);
    } else if (instruction->flow == FLOW_JUMP) {
        emit_jump(writer, destination(writer, instruction->target));
    } else if (instruction->flow == FLOW_BRANCH) {
        EMIT(writer, 0x0f, 0x80 | instruction->condition);
        emit_distance(writer, destination(writer, instruction->target));
    } else {
        uint8_t bytes[UINT8_MAX];
        memcpy(bytes, writer->code->bytes + (instruction->address - writer->code->start),
               instruction->length);
        if (instruction->distance_bytes)
            store_distance(writer, bytes + instruction->distance_at,
                           here(writer) + instruction->length, instruction->target);
        emit(writer, bytes, instruction->length);
    }
}

static void emit_entry(struct writer *writer, struct move *move, struct linked_entry *entry)
{
    while (writer->used % ALIGNMENT)
        writer->used++;
    move->stub = here(writer);
    EMIT(writer, 0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc); /* jmp *2(%rip), through the word after it */
    entry->wrapper_at = writer->used;
    emit(writer, &(uint64_t){0}, sizeof(uint64_t));
    entry->real_at = writer->used;
    move->trampoline = here(writer);
    struct instruction instruction;
    for (uint64_t at = move->start; at < move->end && code_decode(writer->code, at, &instruction);
         at += instruction.length)
        emit_moved(writer, &instruction);
    emit_jump(writer, move->end);
}

static bool is_padding(const struct code *code, uint64_t start, uint64_t end)
{
    struct instruction instruction;
    for (uint64_t at = start; at < end; at += instruction.length)
        if (code_function_at(code, at) || !code_decode(code, at, &instruction) ||
            !instruction.is_padding || code_function_at(code, at + instruction.length - 1))
            return false;
    return true;
}

/* A jump through a table or a return could land behind an instruction that does not lead onward. */
static bool choose_instructions(const struct code *code, struct move *move)
{
    const struct function *function = move->function;
    struct instruction instruction;
    bool has_landing = code_decode(code, function->start, &instruction) && instruction.is_landing;
    move->start = move->end = function->start + (has_landing ? instruction.length : 0);
    while (move->end < move->start + JUMP_BYTES) {
        if (!code_decode(code, move->end, &instruction) || instruction.flow == FLOW_BOUND ||
            (move->end += instruction.length) > function->end)
            return false;
        if (instruction.flow != FLOW_ONWARD && instruction.flow != FLOW_BRANCH)
            return is_padding(code, move->end, move->start + JUMP_BYTES);
    }
    return true;
}

static uint8_t *add_patch(struct writer *writer, uint64_t address, uint8_t size)
{
    struct linked_plan *plan = writer->plan;
    writer->overflowed |= plan->patch_count == LINKED_PATCHES;
    plan->patch_count += plan->patch_count < LINKED_PATCHES;
    struct linked_patch *patch = &plan->patches[plan->patch_count - 1];
    *patch = (struct linked_patch){address, size};
    memcpy(patch->before, writer->code->bytes + (address - writer->code->start), size);
    return patch->after;
}

/* Sends a function's calls to entries to their trampolines. False if one cannot be, or lands amiss.
 */
static bool divert(struct writer *writer, const struct function *function, bool is_nested)
{
    FOR_EACH(reference, function->references) {
        const struct move *move = move_of(writer, reference->target);
        if (!move || !reference->goes_to_target)
            continue;
        if (reference->target > move->start)
            return false;
        if (!is_nested || move_of(writer, reference->address))
            continue;
        if (reference->distance_bytes != DISTANCE_BYTES)
            return false;
        store_distance(
            writer, add_patch(writer, reference->address + reference->distance_at, DISTANCE_BYTES),
            reference->address + reference->length, move->trampoline);
    }
    return !is_nested || !function->is_garbled;
}

static void add_ranges(struct writer *writer, const struct linked_survey *survey)
{
    struct linked_plan *plan = writer->plan;
    bool continues = false;
    FOR_EACH(function, writer->code->functions) {
        bool is_inside = linked_part(survey, function)->standing != STANDING_OUTSIDE;
        if (is_inside && !continues) {
            if ((writer->overflowed |= plan->range_count == LINKED_RANGES))
                return;
            plan->ranges[plan->range_count++].start = function->start;
        }
        if (is_inside)
            plan->ranges[plan->range_count - 1].end = function->end;
        continues = is_inside;
    }
}

static struct linked_entry describe(const struct linked_survey *survey,
                                    const struct linked_part *part)
{
    const struct function *measurer = part->is_libcs
                                          ? libc_function(survey->code, "malloc_usable_size")
                                          : allocator_measurer(&survey->allocator, survey->code);
    return (struct linked_entry){(uint16_t)part->entry, (uint16_t)part->hook,
                                 !part->is_libcs && survey->allocator.kind == ALLOCATOR_JEMALLOC,
                                 measurer ? measurer->start : 0};
}

static bool write_plan(struct writer *writer, const struct linked_survey *survey,
                       struct error *error)
{
    struct linked_plan *plan = writer->plan;
    FOR_EACH(function, writer->code->functions) {
        struct move move = {function};
        const struct linked_part *part = linked_part(survey, function);
        if (part->entry == ENTRY_COUNT && !part->hook)
            continue;
        if (plan->entry_count == LINKED_ENTRIES)
            return fail(error, "it has too many entry points");
        if (!choose_instructions(writer->code, &move))
            return fail(error, "%.200s starts with instructions that cannot be moved",
                        function->symbols->name);
        plan->entries[plan->entry_count++] = describe(survey, part);
        PUSH(writer->moves, move);
    }
    /* The first round only finds where each trampoline lies, since one may jump to a later one. */
    for (int round = 0; round < 2; round++) {
        writer->used = 0;
        writer->overflowed = false;
        for (uint32_t i = 0; i < writer->moves.count; i++)
            emit_entry(writer, &writer->moves.items[i], &plan->entries[i]);
    }
    FOR_EACH(function, writer->code->functions) {
        enum standing standing = linked_part(survey, function)->standing;
        if (standing && !divert(writer, function, standing == STANDING_NESTED))
            return fail(error, "%.200s has a jump that cannot be redirected",
                        function->symbols->name);
    }
    FOR_EACH(move, writer->moves) {
        uint8_t *jump = add_patch(writer, move->start, JUMP_BYTES);
        *jump = JUMP;
        store_distance(writer, jump + 1, move->start + JUMP_BYTES, move->stub);
    }
    add_ranges(writer, survey);
    return !writer->overflowed || fail(error, "its code is too large or too scattered");
}

bool patches_plan(const struct linked_survey *survey, struct linked_plan *plan, struct error *error)
{
    struct writer writer = {survey->code, plan};
    bool is_written = write_plan(&writer, survey, error);
    free(writer.moves.items);
    return is_written;
}
