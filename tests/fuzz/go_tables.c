/*
 * The input is read as an ELF file, and then as Go's tables within a sound one. A Go program is too
 * large for a mutation to land where it matters.
 */
#include <elf.h>

#include "base/base.h"
#include "symbols/go.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* It is loaded at address 0, so an offset is an address. */
struct program {
    Elf64_Ehdr file;
    Elf64_Phdr load;
    uint64_t module[41];
    uint64_t header[9];
    uint8_t tables[];
};

/* The input starts with this. */
struct shape {
    uint8_t release, quantum, function_count;
    uint8_t starts[5]; /* of the tables, in words of four bytes */
};

static void look_up(void *file, size_t size)
{
    Elf *elf = elf_memory(file, size);
    struct go_tables *tables = elf ? go_tables_new(elf) : NULL;
    for (uint64_t address = 0; tables && address < 1 << 20; address = 2 * address + 1) {
        struct scope chain[4];
        uint64_t start;
        size_t count = go_tables_at(tables, address, chain, COUNT_OF(chain), &start);
        for (size_t i = 0; i < count; i++)
            if (start > address || strlen(chain[i].name ?: "") > size ||
                strlen(chain[i].file ?: "") > size)
                abort();
    }
    go_tables_free(tables);
    elf_end(elf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct shape shape;
    if (size < sizeof shape)
        return 0;
    elf_version(EV_CURRENT);
    AUTO_FREE void *copy = memcpy(xmalloc(size), data, size);
    look_up(copy, size);

    memcpy(&shape, data, sizeof shape);
    size_t whole = sizeof(struct program) + size - sizeof shape;
    uint64_t header = offsetof(struct program, header), tables = offsetof(struct program, tables);
    AUTO_FREE struct program *program = xmalloc(whole);
    *program =
        (struct program){{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_phoff = offsetof(struct program, load),
                          .e_phentsize = sizeof program->load,
                          .e_phnum = 1},
                         {PT_LOAD, PF_W, .p_filesz = whole},
                         {header, tables},
                         {(0xfffffff0 + shape.release % 2) | (uint64_t)shape.quantum << 48,
                          shape.function_count, 0, 0, tables - header}};
    for (size_t i = 0; i < 4; i++)
        program->module[4 + 3 * i] = tables + sizeof(uint32_t) * shape.starts[i];
    program->module[38] = program->module[40] = tables + sizeof(uint32_t) * shape.starts[4];
    memcpy(program->tables, data + sizeof shape, size - sizeof shape);
    look_up(program, whole);
    return 0;
}
