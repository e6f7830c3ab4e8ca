/*
 * Reads an object's DWARF call frame information. It takes no lock, and checks each page before it
 * reads it. Whatever it does not understand ends the search, and nothing else.
 */
#pragma once

#include "base.h"

/* How a register's value in the caller is found. */
enum cfi_how {
    CFI_UNTOUCHED,
    CFI_UNDEFINED,
    CFI_AT_OFFSET, /* from the CFA */
    CFI_IS_OFFSET,
    CFI_IN_REGISTER,
    CFI_AT_EXPRESSION, /* whose distance from the object's header is the operand */
    CFI_IS_EXPRESSION,
};

struct cfi_rule {
    uint32_t how : 3;
    int32_t operand : 29;
};

/* One row of the unwind table, without the columns of floating-point registers. */
struct cfi_row {
    struct cfi_rule cfa; /* in a register, to which the offset is added; or an expression */
    int32_t cfa_offset;
    uint8_t return_column;
    bool is_signal; /* its caller was interrupted, and made no call */
    struct cfi_rule columns[DWARF_COLUMNS];
};

/* `header` is the object's .eh_frame_hdr, or else its .eh_frame. Returns whether it has a row for
 * this instruction. */
bool cfi_find(const void *header, uintptr_t pc, struct cfi_row *row);

/* The only way in which a step reads the stack. It returns false for a word that is out of reach.
 */
struct cfi_reader {
    bool (*read)(void *context, uintptr_t address, uintptr_t *word);
    void *context;
};

/* Turns a frame's registers into its caller's. If that fails, they are left as they were. */
bool cfi_step(const void *header, const struct cfi_row *row, struct cfi_reader reader,
              struct all_registers *registers);
