/*
 * The DIEs are walked here, because dwarf_getscopes rescans the unit on every call and finds
 * nothing in clang's namespaces, in rustc's output, under LTO or with split DWARF. Units are
 * indexed by their own ranges, because clang writes no .debug_aranges.
 */
#include "symbols/scopes.h"

#include "symbols/dies.h"
#include "symbols/mapped.h"
#include "symbols/ranges.h"

/* libdw opens a .dwo file by itself, and keeps only a mapping. */
struct split_file {
    char *path;
    struct stat status;
};

struct unit {
    Dwarf_Die die; /* has the line table */
    bool indexed;
    ranges functions; /* valued by position in `dies` */
    ARRAY(Dwarf_Die) dies;
    struct split_file *split_file; /* NULL unless the DIEs are in one */
};

struct scopes {
    Dwarf *dwarf;
    ARRAY(struct unit) units;
    ranges unit_ranges; /* valued by position in `units` */
    uint64_t shift;     /* from an address in the main file to one in the DWARF */
};

static bool add_ranges(ranges *table, Dwarf_Die *die, uint64_t value)
{
    Dwarf_Addr base, start, end;
    uint32_t before = table->count;
    /* Code that the linker dropped is left at address 0. */
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start && start < end)
            PUSH(*table, (struct range){start, end, value, 0});
    return table->count > before;
}

struct scopes *scopes_new(Dwarf *dwarf, uint64_t shift)
{
    struct scopes *scopes = xcalloc(1, sizeof *scopes);
    scopes->dwarf = dwarf;
    scopes->shift = shift;
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        if (die.addr && add_ranges(&scopes->unit_ranges, &die, scopes->units.count))
            PUSH(scopes->units, (struct unit){.die = die});
    ranges_sort(&scopes->unit_ranges);
    return scopes;
}

void scopes_free(struct scopes *scopes)
{
    if (!scopes)
        return;
    FOR_EACH(unit, scopes->units) {
        free(unit->functions.items);
        free(unit->dies.items);
        free(unit->split_file ? unit->split_file->path : NULL);
        free(unit->split_file);
    }
    free(scopes->units.items);
    free(scopes->unit_ranges.items);
    free(scopes);
}

/* GHC's range for a function covers only its first block. */
static void add_blocks(struct unit *unit, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die die;
    if (nesting > DIE_MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        if (dwarf_tag(&die) == DW_TAG_lexical_block) {
            add_ranges(&unit->functions, &die, unit->dies.count);
            add_blocks(unit, &die, nesting + 1);
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

/* Functions hide in namespaces and types, and lambdas and nested functions in other functions. */
static void index_children(struct unit *unit, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die die;
    if (nesting > DIE_MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            if (add_ranges(&unit->functions, &die, unit->dies.count)) {
                if (dwarf_srclang(&unit->die) == DW_LANG_Haskell)
                    add_blocks(unit, &die, nesting);
                PUSH(unit->dies, die);
            }
            __attribute__((fallthrough));
        case DW_TAG_namespace:
        case DW_TAG_module:
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
        case DW_TAG_enumeration_type:
        case DW_TAG_lexical_block:
            if (!dwarf_hasattr(&die, DW_AT_declaration) || dwarf_tag(&die) != DW_TAG_subprogram)
                index_children(unit, &die, nesting + 1);
            break;
        default:
            break;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static struct split_file *find_split_file(Dwarf_Die *unit)
{
    const char *name = die_text(unit, DW_AT_dwo_name) ?: die_text(unit, DW_AT_GNU_dwo_name);
    if (!name)
        return NULL;
    struct split_file *file = xcalloc(1, sizeof *file);
    file->path = xasprintf("%s/%s", *name == '/' ? "" : die_text(unit, DW_AT_comp_dir) ?: ".", name);
    stat(file->path, &file->status);
    return file;
}

static bool is_overwritten(const struct split_file *file)
{
    struct stat now;
    return file && stat(file->path, &now) == 0 && now.st_ino == file->status.st_ino &&
           !mapped_is_unwritten(&file->status, &now);
}

static void index_unit(struct unit *unit)
{
    unit->split_file = find_split_file(&unit->die);
    Dwarf_Die split = {0};
    uint8_t type = 0;
    dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    index_children(unit, type == DW_UT_skeleton && split.addr ? &split : &unit->die, 0);
    ranges_sort(&unit->functions);
    unit->indexed = true;
}

/* Moves `die` to the inlined call within it that holds the address. */
static bool descend(Dwarf_Die *die, uint64_t address, int nesting)
{
    Dwarf_Die child;
    if (nesting > DIE_MAX_NESTING || dwarf_child(die, &child) != 0)
        return false;
    do {
        int tag = dwarf_tag(&child);
        Dwarf_Die inner = child;
        bool is_block =
            tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if ((tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) > 0) ||
            (is_block && dwarf_haspc(&child, address) != 0 &&
             descend(&inner, address, nesting + 1))) {
            *die = inner;
            return true;
        }
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

static void set_position(struct scope *scope, struct unit *unit, const char *file, uint64_t line)
{
    if (!file || !line)
        return;
    const char *folder = die_text(&unit->die, DW_AT_comp_dir);
    scope->file = file;
    scope->line = (uint32_t)line;
    scope->folder = file[0] != '/' && folder && folder[0] == '/' ? folder : NULL;
}

Dwarf *scopes_dwarf(const struct scopes *scopes)
{
    return scopes ? scopes->dwarf : NULL;
}

uint64_t scopes_shift(const struct scopes *scopes)
{
    return scopes ? scopes->shift : 0;
}

static struct unit *unit_at(struct scopes *scopes, uint64_t address)
{
    const struct range *range =
        scopes ? ranges_find(&scopes->unit_ranges, address + scopes->shift) : NULL;
    struct unit *unit = range ? &scopes->units.items[range->value] : NULL;
    if (unit && !unit->indexed)
        index_unit(unit);
    return unit;
}

bool scopes_function_at(struct scopes *scopes, uint64_t address, Dwarf_Die *function)
{
    struct unit *unit = unit_at(scopes, address);
    const struct range *range = unit && !is_overwritten(unit->split_file)
                                    ? ranges_find(&unit->functions, address + scopes->shift)
                                    : NULL;
    if (range)
        *function = unit->dies.items[range->value];
    return range;
}

/* 0 unless it is GHC's and has no place in the source. Then its name is only a label, as "cosg" is.
 */
static uint64_t start_if_made_up(struct unit *unit, Dwarf_Die *function)
{
    Dwarf_Addr start = 0, first_row = 0;
    if (dwarf_srclang(&unit->die) != DW_LANG_Haskell || dwarf_lowpc(function, &start) != 0)
        return 0;
    /* Later releases have each range begin a byte early. */
    dwarf_lineaddr(dwarf_getsrc_die(&unit->die, start + 1), &first_row);
    return first_row >= start ? 0 : start;
}

size_t scopes_at(struct scopes *scopes, uint64_t address, struct scope *chain, size_t room)
{
    struct unit *unit = unit_at(scopes, address);
    if (!unit)
        return 0;
    Dwarf_Die die;
    bool has_function = scopes_function_at(scopes, address, &die);
    address += scopes->shift;

    /* Filled from the back, outermost first. */
    struct scope *inner = &chain[room - 1];
    *inner = (struct scope){0};
    uint64_t made_up = has_function ? start_if_made_up(unit, &die) : 0;
    if (has_function && !made_up) {
        inner->name = die_name(&die);
        while (inner > chain && descend(&die, address, 0)) {
            set_position(inner, unit, die_file(&die, DW_AT_call_file),
                         die_number(&die, DW_AT_call_line, 0));
            *--inner = (struct scope){.name = die_name(&die)};
        }
    }
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line = 0;
    Dwarf_Addr row_start;
    if (row && dwarf_lineno(row, &line) == 0 && line > 0 && dwarf_lineaddr(row, &row_start) == 0 &&
        row_start >= made_up)
        set_position(inner, unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)line);
    size_t count = has_function || inner->line ? (size_t)(chain + room - inner) : 0;
    memmove(chain, inner, count * sizeof *chain);
    return count;
}
