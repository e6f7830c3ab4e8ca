/*
 * Reads an object's DWARF call frame information. It takes no lock, and checks each page before it
 * reads it. Whatever it does not understand ends the search, and nothing else.
 */
#pragma once

#include "base.h"

/* Where a register's value in the caller is: at this offset from the CFA, or one of these. */
enum { CFI_UNTOUCHED = 0, CFI_ELSEWHERE = 1 };

/* One row of the unwind table, in the columns that the walk follows. */
struct cfi_row {
    int32_t cfa_register; /* -1 if the CFA is not a register plus an offset */
    int32_t cfa_offset;
    int32_t pc_at, fp_at;
};

/* `header` is the object's .eh_frame_hdr. Returns whether it has a row for this instruction. */
bool cfi_find(const void *header, uintptr_t pc, struct cfi_row *row);
