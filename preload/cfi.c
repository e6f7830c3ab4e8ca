/* The formats are those of DWARF 5, section 6.4, and of the LSB's chapter on exception frames. */
#include "cfi.h"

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

/* Compilers nest these one deep. */
enum { REMEMBERED_ROWS = 8 };

/* Once it has failed, every read gives 0. */
struct cursor {
    uintptr_t at, end;
    uintptr_t page; /* the last that was found readable */
    bool failed;
};

struct program {
    uint64_t code_factor, data_factor, return_column;
    uint8_t encoding;
    bool has_data; /* each FDE has some, which is of no use here */
    uintptr_t location;
    struct cfi_row row, initial, remembered[REMEMBERED_ROWS];
    uint32_t depth;
};

static void seek(struct cursor *cursor, uintptr_t at)
{
    cursor->at = at;
    cursor->end = UINTPTR_MAX;
}

static uint8_t byte(struct cursor *cursor)
{
    uintptr_t page = cursor->at & -PAGE_BYTES;
    if (cursor->failed || cursor->at >= cursor->end || !page ||
        (page != cursor->page && !is_readable(page))) {
        cursor->failed = true;
        return 0;
    }
    cursor->page = page;
    return *(const uint8_t *)cursor->at++;
}

static uint64_t extend_sign(uint64_t value, unsigned bits)
{
    return bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

static uint64_t fixed(struct cursor *cursor, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)byte(cursor) << 8 * i;
    return value;
}

static uint64_t leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned bits = 0; bits < 64; bits += 7) {
        uint8_t part = byte(cursor);
        value |= (uint64_t)(part & 0x7f) << bits;
        if (!(part & 0x80))
            return is_signed ? extend_sign(value, bits + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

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

/* Returns the end of a block that starts with its length. */
static uintptr_t block_end(struct cursor *cursor)
{
    uint64_t length = leb(cursor, false);
    cursor->failed |= length > cursor->end - cursor->at;
    return cursor->at + length;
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
    enum { VERSION = 1, ENTRY = FROM_HEADER | FORMAT_SIGNED | FORMAT_4_BYTES, ENTRY_BYTES = 8 };
    seek(cursor, header);
    uint8_t version = byte(cursor), section = byte(cursor), counter = byte(cursor);
    cursor->failed |= byte(cursor) != ENTRY || version != VERSION;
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
    program->return_column = version == 1 ? byte(cursor) : leb(cursor, false);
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
    cursor->at = end;
}

static void place(struct program *program, uint64_t column, int32_t where)
{
    if (column == program->return_column)
        program->row.pc_at = where;
    else if (column == DWARF_FP)
        program->row.fp_at = where;
}

static void save(struct program *program, uint64_t column, uint64_t factored)
{
    int64_t offset = (int64_t)(factored * program->data_factor);
    place(program, column, offset < 0 && offset > INT32_MIN ? (int32_t)offset : CFI_ELSEWHERE);
}

static void restore(struct program *program, uint64_t column)
{
    place(program, column, column == DWARF_FP ? program->initial.fp_at : program->initial.pc_at);
}

/* What does not fit is no register, and no offset that a frame could have. */
static int32_t narrow(uint64_t value)
{
    return value <= INT32_MAX ? (int32_t)value : -1;
}

/* For the instructions that start with a register. */
static void describe_register(struct cursor *cursor, struct program *program, uint8_t operation)
{
    uint64_t column = leb(cursor, false);
    switch (operation) {
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        save(program, column, leb(cursor, operation == OFFSET_EXTENDED_SF));
        return;
    case RESTORE_EXTENDED:
        restore(program, column);
        return;
    case SAME_VALUE:
        place(program, column, CFI_UNTOUCHED);
        return;
    case UNDEFINED:
        break;
    case REGISTER:
    case VAL_OFFSET:
    case VAL_OFFSET_SF:
        leb(cursor, false);
        break;
    case EXPRESSION:
    case VAL_EXPRESSION:
        cursor->at = block_end(cursor);
        break;
    default:
        cursor->failed = true;
    }
    place(program, column, CFI_ELSEWHERE);
}

static void step(struct cursor *cursor, struct program *program)
{
    struct cfi_row *row = &program->row;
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
        save(program, operand, leb(cursor, false));
        break;
    case RESTORE:
        restore(program, operand);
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
        row->cfa_register = narrow(leb(cursor, false));
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET:
        row->cfa_offset = narrow(leb(cursor, false));
        break;
    case DEF_CFA_SF:
        row->cfa_register = narrow(leb(cursor, false));
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET_SF:
        row->cfa_offset = narrow(leb(cursor, true) * program->data_factor);
        break;
    case DEF_CFA_REGISTER:
        row->cfa_register = narrow(leb(cursor, false));
        break;
    case DEF_CFA_EXPRESSION:
        row->cfa_register = -1;
        cursor->at = block_end(cursor);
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
        describe_register(cursor, program, operation);
    }
}

static bool run(struct cursor *cursor, struct program *program, uintptr_t pc)
{
    while (!cursor->failed && cursor->at < cursor->end && program->location <= pc)
        step(cursor, program);
    return !cursor->failed;
}

bool cfi_find(const void *header, uintptr_t pc, struct cfi_row *row)
{
    struct program program = {.row.cfa_register = -1};
    struct cursor fde = {0};
    enter_record(&fde, search(&fde, (uintptr_t)header, pc));
    uintptr_t link = fde.at;
    link -= fixed(&fde, 4);
    struct cursor cie = fde;
    read_cie(&cie, link, &program);
    if (!run(&cie, &program, pc))
        return false;
    program.initial = program.row;
    program.location = address(&fde, program.encoding);
    if (pc - program.location >= number(&fde, program.encoding))
        return false;
    if (program.has_data)
        fde.at = block_end(&fde);
    bool found = run(&fde, &program, pc);
    *row = program.row;
    return found;
}
