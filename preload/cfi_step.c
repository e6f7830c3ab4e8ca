/* Applies a row of the unwind table. The expressions are those of DWARF 5, section 2.5. */
#include "cfi.h"

#include "cfi_cursor.h"

/* Those that compilers, linkers and hand-written assembly use to describe a frame. */
enum operation {
    DEREF = 0x06,
    CONST1U = 0x08, /* up to CONST8S: unsigned and signed, of 1, 2, 4 and 8 bytes */
    CONST8S = 0x0f,
    CONSTU = 0x10,
    CONSTS = 0x11,
    DUP = 0x12,
    DROP = 0x13,
    SWAP = 0x16,
    AND = 0x1a,
    MINUS = 0x1c,
    MUL = 0x1e,
    OR = 0x21,
    PLUS = 0x22,
    PLUS_UCONST = 0x23,
    SHL = 0x24,
    SHR = 0x25,
    GE = 0x2a,
    LIT0 = 0x30,
    LIT31 = 0x4f,
    BREG0 = 0x70,
    BREG31 = 0x8f,
    NOP = 0x96,
};

enum { MAX_VALUES = 8 };

struct evaluation {
    uintptr_t header;
    const struct all_registers *registers;
    struct cfi_reader reader;
    struct cursor cursor; /* its `failed` is that of the whole step */
    uintptr_t values[MAX_VALUES];
    uint32_t count;
};

static void push(struct evaluation *state, uintptr_t value)
{
    state->cursor.failed |= state->count == MAX_VALUES;
    state->values[state->count++ % MAX_VALUES] = value;
}

static uintptr_t pop(struct evaluation *state)
{
    state->cursor.failed |= !state->count;
    return state->values[--state->count % MAX_VALUES];
}

static uintptr_t load(struct evaluation *state, uintptr_t address)
{
    uintptr_t word = 0;
    state->cursor.failed =
        state->cursor.failed || !state->reader.read(state->reader.context, address, &word);
    return word;
}

static uintptr_t value_in(struct evaluation *state, uint32_t column)
{
    state->cursor.failed |= column >= DWARF_COLUMNS;
    return state->registers->columns[column % DWARF_COLUMNS];
}

static uintptr_t combine(struct evaluation *state, uint8_t operation)
{
    uintptr_t right = pop(state), left = pop(state);
    switch (operation) {
    case SWAP:
        push(state, right);
        return left;
    case AND:
        return left & right;
    case MINUS:
        return left - right;
    case MUL:
        return left * right;
    case OR:
        return left | right;
    case PLUS:
        return left + right;
    case SHL:
        return right < 64 ? left << right : 0;
    case SHR:
        return right < 64 ? left >> right : 0;
    case GE:
        return (intptr_t)left >= (intptr_t)right;
    default:
        state->cursor.failed = true;
        return 0;
    }
}

static void operate(struct evaluation *state, uint8_t operation)
{
    struct cursor *cursor = &state->cursor;
    switch (operation) {
    case DEREF:
        push(state, load(state, pop(state)));
        break;
    case CONST1U ... CONST8S: {
        unsigned bytes = 1U << (operation - CONST1U) / 2;
        uint64_t value = fixed(cursor, bytes);
        push(state, operation % 2 ? extend_sign(value, 8 * bytes) : value);
        break;
    }
    case CONSTU:
    case CONSTS:
        push(state, leb(cursor, operation == CONSTS));
        break;
    case DUP: {
        uintptr_t top = pop(state);
        push(state, top);
        push(state, top);
        break;
    }
    case DROP:
        pop(state);
        break;
    case PLUS_UCONST: {
        uint64_t addend = leb(cursor, false);
        push(state, pop(state) + addend);
        break;
    }
    case LIT0 ... LIT31:
        push(state, operation - LIT0);
        break;
    case BREG0 ... BREG31: {
        uint64_t offset = leb(cursor, true);
        push(state, value_in(state, operation - BREG0) + offset);
        break;
    }
    case NOP:
        break;
    default:
        push(state, combine(state, operation));
    }
}

/* A register's expression starts with the CFA. That of the CFA never reaches down to this value. */
static uintptr_t evaluate(struct evaluation *state, struct cfi_rule rule, uintptr_t cfa)
{
    struct cursor *cursor = &state->cursor;
    seek(cursor, state->header + (uintptr_t)(intptr_t)rule.operand);
    /* Finding the row has read this very byte. */
    cursor->page = cursor->at & -PAGE_BYTES;
    cursor->end = block_end(cursor);
    state->count = 0;
    push(state, cfa);
    while (!cursor->failed && cursor->at < cursor->end)
        operate(state, byte(cursor));
    return pop(state);
}

static uintptr_t apply(struct evaluation *state, struct cfi_rule rule, uintptr_t cfa)
{
    switch (rule.how) {
    case CFI_AT_OFFSET:
        return load(state, cfa + (uintptr_t)(intptr_t)rule.operand);
    case CFI_IS_OFFSET:
        return cfa + (uintptr_t)(intptr_t)rule.operand;
    case CFI_IN_REGISTER:
        return value_in(state, (uint32_t)rule.operand);
    case CFI_AT_EXPRESSION:
        return load(state, evaluate(state, rule, cfa));
    case CFI_IS_EXPRESSION:
        return evaluate(state, rule, cfa);
    default:
        return 0;
    }
}

bool cfi_step(const void *header, const struct cfi_row *row, struct cfi_reader reader,
              struct all_registers *registers)
{
    struct evaluation state = {(uintptr_t)header, registers, reader};
    uintptr_t cfa = apply(&state, row->cfa, 0);
    if (row->cfa.how == CFI_IN_REGISTER)
        cfa += (uintptr_t)(intptr_t)row->cfa_offset;
    struct all_registers caller = *registers;
    caller.columns[DWARF_SP] = cfa;
    for (size_t i = 0; i < DWARF_COLUMNS; i++)
        if (row->columns[i].how != CFI_UNTOUCHED)
            caller.columns[i] = apply(&state, row->columns[i], cfa);
    caller.pc = machine_saved_pc(caller.columns[row->return_column % DWARF_COLUMNS]);
    if (state.cursor.failed || !cfa)
        return false;
    *registers = caller;
    return true;
}
