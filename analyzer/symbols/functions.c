#include "symbols/functions.h"

#include <dwarf.h>

#include "symbols/symtab.h"

struct functions {
    Dwfl_Module *module;
    ranges symbols; /* valued by index */
    /* The sorted table of .eh_frame_hdr: pairs of offsets from `index_base`, function first. */
    const int32_t *index;
    uint32_t index_count;
    uint64_t index_base;
    bool has_haskell, has_go;
};

static void find_index(struct functions *functions)
{
    static const uint8_t usual_header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                           DW_EH_PE_datarel | DW_EH_PE_sdata4};
    Dwarf_Addr bias;
    Elf *elf = dwfl_module_getelf(functions->module, &bias);
    GElf_Phdr part;
    for (int i = 0; elf && gelf_getphdr(elf, i, &part); i++) {
        if (part.p_type != PT_GNU_EH_FRAME || part.p_filesz < 12)
            continue;
        Elf_Data *data =
            elf_getdata_rawchunk(elf, (int64_t)part.p_offset, part.p_filesz, ELF_T_WORD);
        if (!data || memcmp(data->d_buf, usual_header, sizeof usual_header) != 0)
            continue;
        const uint32_t *words = data->d_buf;
        functions->index = (const int32_t *)words + 3;
        functions->index_count = words[2] <= (part.p_filesz - 12) / 8 ? words[2] : 0;
        functions->index_base = part.p_vaddr;
    }
}

struct functions *functions_new(Dwfl_Module *module)
{
    struct functions *functions = xcalloc(1, sizeof *functions);
    functions->module = module;
    /* dwfl_module_addrinfo scans the whole table on every call, and settles for a nearby label. */
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        struct symtab_entry entry = symtab_entry(module, i);
        functions->has_haskell |= entry.name && equals(entry.name, "stg_upd_frame_info");
        functions->has_go |= entry.name && equals(entry.name, "crosscall2");
        if (entry.name && entry.range.start < entry.range.end && entry.sort != STT_TLS &&
            (entry.sort != STT_OBJECT || ends_with(entry.name, "_info")))
            PUSH(functions->symbols, entry.range);
    }
    ranges_sort(&functions->symbols);
    find_index(functions);
    return functions;
}

void functions_free(struct functions *functions)
{
    if (functions)
        free(functions->symbols.items);
    free(functions);
}

static uint64_t indexed_start(const struct functions *functions, size_t entry)
{
    return functions->index_base + (uint64_t)(int64_t)functions->index[2 * entry];
}

static const char *name_of(const struct functions *functions, const struct range *range)
{
    return symtab_entry(functions->module, (int)range->value).name;
}

bool functions_has_haskell(const struct functions *functions)
{
    return functions->has_haskell;
}

bool functions_has_go(const struct functions *functions)
{
    return functions->has_go;
}

const char *functions_after(const struct functions *functions, uint64_t address)
{
    const struct range *range = ranges_next(&functions->symbols, address);
    return range ? name_of(functions, range) : NULL;
}

/* Code without unwind tables, such as GHC's, is no part of the function that lies before it. */
static bool has_unwind_rule(const struct functions *functions, uint64_t address)
{
    Dwarf_Addr bias;
    Dwarf_CFI *rules = dwfl_module_eh_cfi(functions->module, &bias);
    AUTO_FREE Dwarf_Frame *frame = NULL;
    return rules && dwarf_cfi_addrframe(rules, address - bias, &frame) == 0;
}

const char *functions_at(const struct functions *functions, uint64_t address, uint64_t *start)
{
    const struct range *range = ranges_find(&functions->symbols, address);
    if (range) {
        *start = range->start;
        return name_of(functions, range);
    }
    size_t low = 0, high = functions->index_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (indexed_start(functions, middle) > address)
            high = middle;
        else
            low = middle + 1;
    }
    *start = low && has_unwind_rule(functions, address) ? indexed_start(functions, low - 1) : 0;
    return NULL;
}
