#include "supervisor/linked/code.h"

#include <Zydis/Zydis.h>

static int by_start(const void *one, const void *other)
{
    const struct code_symbol *a = one, *b = other;
    return ORDER(a->start, b->start) ?: ORDER(b->size, a->size) ?: strcmp(a->name, b->name);
}

void code_index(struct code *code)
{
    SORT(code->symbols, by_start);
    FOR_EACH(symbol, code->symbols) {
        uint64_t offset = symbol->start - code->start;
        struct function none = {0}, *last = code->functions.count ? &LAST(code->functions) : &none;
        if (last->start == symbol->start) {
            last->symbol_count++;
        } else if (offset < code->size && symbol->size && symbol->size <= code->size - offset) {
            if (last->end > symbol->start)
                last->end = symbol->start;
            PUSH(code->functions,
                 (struct function){symbol->start, symbol->start + symbol->size, symbol, 1});
        }
    }
}

void code_release(struct code *code)
{
    FOR_EACH(function, code->functions)
        free(function->references.items);
    free(code->functions.items);
    free(code->symbols.items);
}

static int against_function(const void *key, const void *item)
{
    const uint64_t *address = key;
    const struct function *function = item;
    return *address < function->start ? -1 : *address >= function->end;
}

struct function *code_function_at(const struct code *code, uint64_t address)
{
    return code->functions.count ? bsearch(&address, code->functions.items, code->functions.count,
                                           ITEM_SIZE(code->functions), against_function)
                                 : NULL;
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    enum { SHORT_BRANCHES = 0x70, NEAR_BRANCHES = 0x80 };
    bool is_direct = decoded->raw.imm[0].is_relative;
    unsigned row = decoded->opcode & 0xf0;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? FLOW_JUMP : FLOW_LEAVE;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct ? FLOW_CALL : FLOW_BOUND;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_LEAVE;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_BOUND;
    default:
        return !is_direct                                      ? FLOW_ONWARD
               : row == SHORT_BRANCHES || row == NEAR_BRANCHES ? FLOW_BRANCH
                                                               : FLOW_BOUND;
    }
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    uint64_t offset = address - code->start;
    if (offset >= code->size ||
        !ZYAN_SUCCESS(
            ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64)) ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code->bytes + offset,
                                                    code->size - offset, &decoded)))
        return false;
    *instruction = (struct instruction){.address = address,
                                        .flow = flow_of(&decoded),
                                        .length = decoded.length,
                                        .condition = decoded.opcode & 0xf,
                                        .goes_to_target = decoded.raw.imm[0].is_relative,
                                        .is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
                                                      decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
                                        .is_landing = decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64};
    uint64_t end = address + decoded.length;
    if (instruction->goes_to_target) {
        instruction->target = end + decoded.raw.imm[0].value.u;
        instruction->distance_at = decoded.raw.imm[0].offset;
        instruction->distance_bytes = decoded.raw.imm[0].size / 8;
    } else if (decoded.attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
        instruction->target = end + (uint64_t)decoded.raw.disp.value;
        instruction->distance_at = decoded.raw.disp.offset;
        instruction->distance_bytes = decoded.raw.disp.size / 8;
    } else if (decoded.mnemonic == ZYDIS_MNEMONIC_MOV && decoded.raw.imm[0].size >= 32) {
        /* This is how code that is not position-independent takes a function's address. */
        instruction->target = decoded.raw.imm[0].value.u;
    }
    return true;
}

struct function *code_read(const struct code *code, struct function *function)
{
    struct instruction instruction;
    for (uint64_t at = function->start; !function->is_decoded && at < function->end;
         at += instruction.length) {
        if ((function->is_garbled = !code_decode(code, at, &instruction)))
            break;
        if (instruction.target - code->start < code->size)
            PUSH(function->references, instruction);
    }
    function->is_decoded = true;
    return function;
}
