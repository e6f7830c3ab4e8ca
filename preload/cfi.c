/* The formats are those of DWARF 5, section 6.4, and of the LSB's chapter on exception frames. */
#include "cfi.h"

#include "cfi_cursor.h"

/* How a pointer is stored: a format, and what it is relative to. */
enum {
    FORMAT_MASK = 0x0f,
    FORMAT_SIGNED = 0x08,
    FORMAT_WORD = 0,
    FORMAT_LEB = 1,
    FORMAT_2_BYTES = 2,
    FORMAT_4_BYTES = 3,
    FORMAT_8_BYTES = 4,
    FROM_ITSELF = 0x10,
    FROM_HEADER = 0x30,
};

enum operation {
    NOP = 0x00,
    SET_LOC = 0x01,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2 = 0x03,
    ADVANCE_LOC4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEF_CFA = 0x0c,
    DEF_CFA_REGISTER = 0x0d,
    DEF_CFA_OFFSET = 0x0e,
    DEF_CFA_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SF = 0x11,
    DEF_CFA_SF = 0x12,
    DEF_CFA_OFFSET_SF = 0x13,
    VAL_OFFSET = 0x14,
    VAL_OFFSET_SF = 0x15,
    VAL_EXPRESSION = 0x16,
    NEGATE_RA_STATE_WITH_PC = 0x2c,
    NEGATE_RA_STATE = 0x2d,
    GNU_ARGS_SIZE = 0x2e,
    /* These three have an operand in their low six bits. */
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

/* The tables themselves cannot start with this byte, since they start with a length in words. */
enum { HEADER_VERSION = 1 };

/* Compilers nest these one deep. */
enum { REMEMBERED_ROWS = 4 };

struct program {
    uintptr_t header;
    uint64_t code_factor, data_factor;
    uint8_t encoding;
    bool has_data; /* each FDE has some, which is of no use here */
    uintptr_t location;
    struct cfi_row *row, initial, remembered[REMEMBERED_ROWS];
    uint32_t depth;
};

static uint64_t number(struct cursor *cursor, uint8_t encoding)
{
    bool is_signed = encoding & FORMAT_SIGNED;
    unsigned format = encoding & FORMAT_MASK & ~FORMAT_SIGNED;
    if (format == FORMAT_LEB)
        return leb(cursor, is_signed);
    cursor->failed |= format > FORMAT_8_BYTES;
    unsigned bytes = format == FORMAT_2_BYTES ? 2 : format == FORMAT_4_BYTES ? 4 : 8;
    uint64_t value = fixed(cursor, bytes);
    return is_signed ? extend_sign(value, 8 * bytes) : value;
}

static uintptr_t address(struct cursor *cursor, uint8_t encoding)
{
    unsigned from = encoding & ~FORMAT_MASK;
    uintptr_t base = from == FROM_ITSELF ? cursor->at : 0;
    cursor->failed |= from && from != FROM_ITSELF;
    return base + number(cursor, encoding);
}

/* Confines the cursor to the CIE or FDE that starts here. */
static void enter_record(struct cursor *cursor, uintptr_t start)
{
    seek(cursor, start);
    uint64_t length = fixed(cursor, 4);
    /* This announces a length of 64 bits, which no linker indexes. */
    cursor->failed |= length == UINT32_MAX;
    cursor->end = cursor->at + length;
}

/* The last FDE that starts at or before `pc`. The header ends in a sorted table of them. */
static uintptr_t search(struct cursor *cursor, uintptr_t header, uintptr_t pc)
{
    enum { ENTRY = FROM_HEADER | FORMAT_SIGNED | FORMAT_4_BYTES, ENTRY_BYTES = 8 };
    seek(cursor, header);
    uint8_t version = byte(cursor), section = byte(cursor), counter = byte(cursor);
    cursor->failed |= byte(cursor) != ENTRY || version != HEADER_VERSION;
    number(cursor, section);
    uint64_t low = 0, high = (uint32_t)number(cursor, counter);
    uintptr_t table = cursor->at, found = 0;
    while (low < high && !cursor->failed) {
        uint64_t middle = (low + high) / 2;
        seek(cursor, table + middle * ENTRY_BYTES);
        if (header + number(cursor, ENTRY) <= pc) {
            found = header + number(cursor, ENTRY);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

/* Leaves the cursor at the CIE's instructions. */
static void read_cie(struct cursor *cursor, uintptr_t start, struct program *program)
{
    enter_record(cursor, start);
    uint64_t id = fixed(cursor, 4), version = byte(cursor);
    struct cursor letters = *cursor;
    while (byte(cursor)) {
    }
    program->code_factor = leb(cursor, false);
    program->data_factor = leb(cursor, true);
    uint64_t return_column = version == 1 ? byte(cursor) : leb(cursor, false);
    cursor->failed |= return_column >= DWARF_COLUMNS;
    program->row->return_column = return_column % DWARF_COLUMNS;
    uint8_t letter = byte(&letters);
    program->has_data = letter == 'z';
    cursor->failed |= id || (version != 1 && version != 3) || (letter && !program->has_data);
    if (!program->has_data)
        return;
    uintptr_t end = block_end(cursor);
    /* The other letters in use have no data, but an unknown one may. */
    while ((letter = byte(&letters)) == 'R' || letter == 'L' || letter == 'P') {
        uint8_t encoding = byte(cursor);
        if (letter == 'R')
            program->encoding = encoding;
        if (letter == 'P')
            number(cursor, encoding);
    }
    for (; letter; letter = byte(&letters))
        program->row->is_signal |= letter == 'S';
    cursor->at = end;
}

/* What does not fit is no register, and no offset that a frame could have. */
static struct cfi_rule rule_of(struct cursor *cursor, enum cfi_how how, uint64_t operand)
{
    struct cfi_rule rule = {how, (int32_t)operand};
    cursor->failed |= (int64_t)rule.operand != (int64_t)operand ||
                      (how == CFI_IN_REGISTER && operand >= DWARF_COLUMNS);
    return rule;
}

/* Moves past the expression that starts here. */
static struct cfi_rule rule_of_expression(struct cursor *cursor, const struct program *program,
                                          enum cfi_how how)
{
    struct cfi_rule rule = rule_of(cursor, how, cursor->at - program->header);
    cursor->at = block_end(cursor);
    return rule;
}

static struct cfi_rule read_rule(struct cursor *cursor, const struct program *program,
                                 uint8_t operation, uint64_t column)
{
    switch (operation) {
    case OFFSET:
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        return rule_of(cursor, CFI_AT_OFFSET,
                       leb(cursor, operation == OFFSET_EXTENDED_SF) * program->data_factor);
    case VAL_OFFSET:
    case VAL_OFFSET_SF:
        return rule_of(cursor, CFI_IS_OFFSET,
                       leb(cursor, operation == VAL_OFFSET_SF) * program->data_factor);
    case RESTORE:
    case RESTORE_EXTENDED:
        return program->initial.columns[column % DWARF_COLUMNS];
    case SAME_VALUE:
        return (struct cfi_rule){CFI_UNTOUCHED};
    case REGISTER:
        column = leb(cursor, false);
        if (column < DWARF_COLUMNS)
            return rule_of(cursor, CFI_IN_REGISTER, column);
        __attribute__((fallthrough));
    case UNDEFINED:
        return (struct cfi_rule){CFI_UNDEFINED};
    case EXPRESSION:
        return rule_of_expression(cursor, program, CFI_AT_EXPRESSION);
    case VAL_EXPRESSION:
        return rule_of_expression(cursor, program, CFI_IS_EXPRESSION);
    default:
        cursor->failed = true;
        return (struct cfi_rule){CFI_UNDEFINED};
    }
}

static void describe_register(struct cursor *cursor, struct program *program, uint8_t operation,
                              uint64_t column)
{
    struct cfi_rule rule = read_rule(cursor, program, operation, column);
    if (column < DWARF_COLUMNS)
        program->row->columns[column] = rule;
}

static void offset_cfa(struct cursor *cursor, struct program *program, uint64_t offset)
{
    program->row->cfa_offset = (int32_t)offset;
    cursor->failed |= program->row->cfa_offset != (int64_t)offset;
}

static void step(struct cursor *cursor, struct program *program)
{
    struct cfi_row *row = program->row;
    uint8_t code = byte(cursor), operand = code % ADVANCE_LOC;
    uint8_t operation = code < ADVANCE_LOC ? code : code - operand;
    switch (operation) {
    case ADVANCE_LOC:
        program->location += operand * program->code_factor;
        break;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        program->location += fixed(cursor, 1U << (code - ADVANCE_LOC1)) * program->code_factor;
        break;
    case SET_LOC:
        program->location = address(cursor, program->encoding);
        break;
    case OFFSET:
    case RESTORE:
        describe_register(cursor, program, operation, operand);
        break;
    case REMEMBER_STATE:
        cursor->failed |= program->depth == REMEMBERED_ROWS;
        program->remembered[program->depth++ % REMEMBERED_ROWS] = *row;
        break;
    case RESTORE_STATE:
        cursor->failed |= !program->depth;
        *row = program->remembered[--program->depth % REMEMBERED_ROWS];
        break;
    case DEF_CFA:
        row->cfa = rule_of(cursor, CFI_IN_REGISTER, leb(cursor, false));
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET:
        offset_cfa(cursor, program, leb(cursor, false));
        break;
    case DEF_CFA_SF:
        row->cfa = rule_of(cursor, CFI_IN_REGISTER, leb(cursor, false));
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET_SF:
        offset_cfa(cursor, program, leb(cursor, true) * program->data_factor);
        break;
    case DEF_CFA_REGISTER:
        row->cfa = rule_of(cursor, CFI_IN_REGISTER, leb(cursor, false));
        break;
    case DEF_CFA_EXPRESSION:
        row->cfa = rule_of_expression(cursor, program, CFI_IS_EXPRESSION);
        break;
    case GNU_ARGS_SIZE:
        leb(cursor, false);
        break;
    case NOP:
    /* The walk removes a signature from every return address. */
    case NEGATE_RA_STATE:
    case NEGATE_RA_STATE_WITH_PC:
        break;
    default:
        describe_register(cursor, program, operation, leb(cursor, false));
    }
}

static bool run(struct cursor *cursor, struct program *program, uintptr_t pc)
{
    while (!cursor->failed && cursor->at < cursor->end && program->location <= pc)
        step(cursor, program);
    return !cursor->failed;
}

/* The FDE that covers `pc`, in tables that have no header. A record of no length ends them. */
static uintptr_t search_in_turn(struct cursor *fde, struct program *program, uintptr_t pc)
{
    for (uintptr_t start = program->header, known_link = 0; !fde->failed; start = fde->end) {
        enter_record(fde, start);
        uintptr_t link = fde->at, distance = fixed(fde, 4);
        if (!distance)
            continue;
        if (link - distance != known_link) {
            struct cursor cie = *fde;
            program->encoding = FORMAT_WORD;
            read_cie(&cie, known_link = link - distance, program);
        }
        uintptr_t location = address(fde, program->encoding);
        if (pc - location < number(fde, program->encoding))
            return start;
    }
    return 0;
}

bool cfi_find(const void *header, uintptr_t pc, struct cfi_row *row)
{
    struct program program = {.header = (uintptr_t)header, .row = row};
    struct cursor fde = {0};
    seek(&fde, program.header);
    uintptr_t start = byte(&fde) == HEADER_VERSION ? search(&fde, program.header, pc)
                                                   : search_in_turn(&fde, &program, pc);
    *row = (struct cfi_row){0};
    program.encoding = FORMAT_WORD;
    enter_record(&fde, start);
    uintptr_t link = fde.at;
    link -= fixed(&fde, 4);
    struct cursor cie = fde;
    read_cie(&cie, link, &program);
    if (!run(&cie, &program, pc))
        return false;
    program.initial = *row;
    program.location = address(&fde, program.encoding);
    if (pc - program.location >= number(&fde, program.encoding))
        return false;
    if (program.has_data)
        fde.at = block_end(&fde);
    return run(&fde, &program, pc);
}
