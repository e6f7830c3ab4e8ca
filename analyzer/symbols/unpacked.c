#include "symbols/unpacked.h"

#include <zstd.h>

/* ELFCOMPRESS_ZSTD, which <elf.h> has from glibc 2.37. */
enum { COMPRESSED_WITH_ZSTD = 2 };

/* Makes the section read as if it had never been compressed. Only this copy of the file changes. */
static void unpack_section(struct unpacked_dwarf *unpacked, Elf_Scn *section, uint64_t size)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(section, NULL);
    size_t start = gelf_fsize(unpacked->elf, ELF_T_CHDR, 1, EV_CURRENT);
    if (!data || data->d_size < start || !gelf_getshdr(section, &header))
        return;
    /* The file may lie about the size, so running out of memory is not fatal here. */
    void *plain = malloc(size);
    if (!plain ||
        ZSTD_decompress(plain, size, (char *)data->d_buf + start, data->d_size - start) != size) {
        free(plain);
        return;
    }
    PUSH(unpacked->sections, plain);
    *data = (Elf_Data){plain, ELF_T_BYTE, EV_CURRENT, size, 0, 1};
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = size;
    gelf_update_shdr(section, &header);
}

struct unpacked_dwarf unpacked_dwarf_open(int file)
{
    struct unpacked_dwarf unpacked = {.elf = elf_begin(file, ELF_C_READ_MMAP_PRIVATE, NULL)};
    GElf_Chdr packing;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(unpacked.elf, section));) {
        if (!gelf_getchdr(section, &packing) || packing.ch_type != COMPRESSED_WITH_ZSTD)
            continue;
        if (!unpacked.sections.count && elf_compress(section, 0, 0) > 0)
            break;
        unpack_section(&unpacked, section, packing.ch_size);
    }
    if (unpacked.sections.count)
        unpacked.dwarf = dwarf_begin_elf(unpacked.elf, DWARF_C_READ, NULL);
    if (!unpacked.dwarf)
        unpacked_dwarf_release(&unpacked);
    return unpacked;
}

void unpacked_dwarf_release(struct unpacked_dwarf *unpacked)
{
    dwarf_end(unpacked->dwarf);
    elf_end(unpacked->elf);
    FOR_EACH(section, unpacked->sections)
        free(*section);
    free(unpacked->sections.items);
    *unpacked = (struct unpacked_dwarf){0};
}
