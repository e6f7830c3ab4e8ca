/* DWARF whose sections are compressed with zstd, which libelf unpacks only from 0.189, if at all.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/base.h"

/* All zero is empty. */
struct unpacked_dwarf {
    Dwarf *dwarf; /* NULL if the file needs no help, or is beyond it */
    Elf *elf;
    ARRAY(void *) sections;
};

/* The descriptor must stay open until the release. */
struct unpacked_dwarf unpacked_dwarf_open(int file);
void unpacked_dwarf_release(struct unpacked_dwarf *unpacked);
