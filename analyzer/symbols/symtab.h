/* The entries of a module's symbol table. */
#pragma once

#include <elfutils/libdwfl.h>

#include "symbols/ranges.h"

struct symtab_entry {
    const char *name;   /* NULL if it has none */
    int sort;           /* such as STT_OBJECT */
    struct range range; /* in the module, or among its thread-locals; valued by index */
};

static inline struct symtab_entry symtab_entry(Dwfl_Module *module, int index)
{
    GElf_Sym symbol;
    GElf_Addr address;
    Dwarf_Addr bias = 0;
    dwfl_module_getelf(module, &bias);
    const char *name = dwfl_module_getsym_info(module, index, &symbol, &address, NULL, NULL, NULL);
    if (!name || !*name)
        return (struct symtab_entry){0};
    int sort = GELF_ST_TYPE(symbol.st_info);
    address = sort == STT_TLS ? symbol.st_value : address - bias;
    uint64_t size = symbol.st_shndx == SHN_UNDEF ? 0 : symbol.st_size;
    /* Of aliases, the public name is the one that people know. */
    uint32_t rank = 2 * (name[0] != '_') + (GELF_ST_BIND(symbol.st_info) != STB_LOCAL);
    return (struct symtab_entry){name, sort, {address, address + size, (uint64_t)index, rank}};
}
