/*
 * DWARF has no table of variables by address, so one walk over all units makes it, and notes the
 * types on its way. An optimiser may split a variable into pieces, each with a place of its own.
 */
#include "symbols/variables.h"

#include "symbols/dies.h"
#include "symbols/symtab.h"

struct global {
    Dwarf_Die die;
    uint64_t offset; /* of this piece */
};

struct variables {
    Dwfl_Module *module;
    struct scopes *scopes;
    ranges symbols[STORAGE_COUNT];   /* valued by index */
    ranges described[STORAGE_COUNT]; /* valued by position in `globals` */
    ARRAY(struct global) globals;
    struct types *types; /* NULL until DWARF is indexed */
};

struct variables *variables_new(Dwfl_Module *module, struct scopes *scopes)
{
    struct variables *variables = xcalloc(1, sizeof *variables);
    variables->module = module;
    variables->scopes = scopes;
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        struct symtab_entry entry = symtab_entry(module, i);
        if (entry.range.start < entry.range.end &&
            (entry.sort == STT_TLS || entry.sort == STT_OBJECT))
            PUSH(variables->symbols[entry.sort == STT_TLS ? STORAGE_THREAD : STORAGE_GLOBAL],
                 entry.range);
    }
    for (int i = 0; i < STORAGE_COUNT; i++)
        ranges_sort(&variables->symbols[i]);
    return variables;
}

void variables_free(struct variables *variables)
{
    if (!variables)
        return;
    for (int i = 0; i < STORAGE_COUNT; i++) {
        free(variables->symbols[i].items);
        free(variables->described[i].items);
    }
    free(variables->globals.items);
    types_free(variables->types);
    free(variables);
}

struct variable variables_symbol_at(const struct variables *variables, enum storage storage,
                                    uint64_t address)
{
    const struct range *range = ranges_find(&variables->symbols[storage], address);
    if (!range)
        return (struct variable){0};
    return (struct variable){.name = symtab_entry(variables->module, (int)range->value).name,
                             .offset = address - range->start,
                             .size = range->end - range->start};
}

/* Part of a location. Start with `rest` and `end` around the whole expression. */
struct piece {
    Dwarf_Op *rest, *end;
    Dwarf_Op *operations;
    size_t count;
    uint64_t offset, size; /* the size is 0 for a variable that is whole */
};

static bool next_piece(struct piece *piece)
{
    if (piece->rest == piece->end)
        return false;
    piece->offset += piece->size;
    piece->operations = piece->rest;
    for (; piece->rest < piece->end && piece->rest->atom != DW_OP_piece; piece->rest++)
        if (piece->rest->atom == DW_OP_bit_piece)
            return false;
    piece->count = (size_t)(piece->rest - piece->operations);
    piece->size = piece->rest < piece->end ? piece->rest++->number : 0;
    return true;
}

/* The address or the constant that an operation pushes. */
static bool constant_of(Dwarf_Attribute *location, Dwarf_Op *operation, uint64_t *value)
{
    Dwarf_Attribute indexed;
    *value = operation->number;
    switch (operation->atom) {
    case DW_OP_addr:
    case DW_OP_const4u:
    case DW_OP_const8u:
        return true;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return !dwarf_getlocation_attr(location, operation, &indexed) &&
               !dwarf_formaddr(&indexed, value);
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return !dwarf_getlocation_attr(location, operation, &indexed) &&
               !dwarf_formudata(&indexed, value);
    default:
        return false;
    }
}

static void note_variable(struct variables *variables, Dwarf_Die *die)
{
    /* libdw keeps each expression that it parses, so those of locals are told by their first byte.
     */
    static const uint8_t fixed[] = {DW_OP_addr,    DW_OP_addrx,   DW_OP_GNU_addr_index,
                                    DW_OP_const4u, DW_OP_const8u, DW_OP_GNU_const_index,
                                    DW_OP_constx,  DW_OP_piece};
    Dwarf_Attribute location;
    Dwarf_Block block;
    struct piece piece = {0};
    size_t count;
    if (dwarf_formblock(dwarf_attr(die, DW_AT_location, &location), &block) != 0 || !block.length ||
        !memchr(fixed, block.data[0], sizeof fixed) ||
        dwarf_getlocation(&location, &piece.rest, &count) != 0)
        return;
    for (piece.end = piece.rest + count; next_piece(&piece);) {
        uint8_t last = piece.count ? piece.operations[piece.count - 1].atom : 0;
        bool is_tls = last == DW_OP_form_tls_address || last == DW_OP_GNU_push_tls_address;
        uint64_t start;
        /* What the linker dropped is left at address 0. */
        if (piece.count != 1U + is_tls || !constant_of(&location, piece.operations, &start) ||
            (!start && !is_tls))
            continue;
        PUSH(variables->described[is_tls ? STORAGE_THREAD : STORAGE_GLOBAL],
             (struct range){start, start + piece.size, variables->globals.count, 0});
        PUSH(variables->globals, (struct global){*die, piece.offset});
    }
}

static void index_children(struct variables *variables, Dwarf_Die *parent, int nesting)
{
    if (nesting > DIE_MAX_NESTING)
        return;
    FOR_EACH_CHILD(die, parent) {
        switch (dwarf_tag(die)) {
        case DW_TAG_variable:
            note_variable(variables, die);
            break;
        case DW_TAG_namespace:
            if (!nesting)
                types_note_namespace(variables->types, die);
            index_children(variables, die, nesting + 1);
            break;
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
            types_note_record(variables->types, die);
            index_children(variables, die, nesting + 1);
            break;
        case DW_TAG_subprogram:
        case DW_TAG_lexical_block:
            if (!dwarf_hasattr(die, DW_AT_declaration))
                index_children(variables, die, nesting + 1);
            break;
        default:
            break;
        }
    }
}

static void index_units(struct variables *variables, Dwarf *dwarf)
{
    Dwarf_Die die, split;
    uint8_t sort;
    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &sort, &die, &split) == 0;)
        if (die.addr)
            index_children(variables, sort == DW_UT_skeleton && split.addr ? &split : &die, 0);
}

static const struct type *type_of(struct variables *variables, Dwarf_Die *die)
{
    return types_get(variables_types(variables), die_link(die, DW_AT_type));
}

struct types *variables_types(struct variables *variables)
{
    if (variables->types)
        return variables->types;
    variables->types = types_new();
    Dwarf *dwarf = scopes_dwarf(variables->scopes);
    index_units(variables, dwarf);
    /* dwz moves what several files have in common to a supplement. */
    index_units(variables, dwarf ? dwarf_getalt(dwarf) : NULL);
    for (int i = 0; i < STORAGE_COUNT; i++) {
        /* Only now can a type that its unit merely declares be measured. */
        FOR_EACH(range, variables->described[i]) {
            const struct range *symbol = ranges_find(&variables->symbols[i], range->start);
            if (range->end == range->start)
                range->end =
                    symbol && symbol->start == range->start
                        ? symbol->end
                        : range->start +
                              type_of(variables, &variables->globals.items[range->value].die)->size;
        }
        ranges_sort(&variables->described[i]);
    }
    return variables->types;
}

static struct variable describe(struct variables *variables, Dwarf_Die *die, uint64_t offset)
{
    int line = 0;
    dwarf_decl_line(die, &line);
    return (struct variable){.name = die_name(die),
                             .file = die_file(die, DW_AT_decl_file),
                             .line = line > 0 ? (uint32_t)line : 0,
                             .offset = offset,
                             .type = type_of(variables, die)};
}

struct variable variables_at(struct variables *variables, enum storage storage, uint64_t address)
{
    struct variable symbol = variables_symbol_at(variables, storage, address);
    variables_types(variables);
    address += storage == STORAGE_GLOBAL ? scopes_shift(variables->scopes) : 0;
    const struct range *range = ranges_find(&variables->described[storage], address);
    if (!range)
        return symbol;
    struct global *global = &variables->globals.items[range->value];
    struct variable variable =
        describe(variables, &global->die, global->offset + address - range->start);
    /* A symbol has the namespaces that DWARF's plain name lacks. */
    if (!variable.name || (symbol.name && demangle_applies(symbol.name) &&
                           !demangle_applies(variable.name) && symbol.offset == variable.offset))
        variable.name = symbol.name;
    return variable;
}

struct search {
    struct variables *variables;
    const struct activation *frame;
    uint64_t code; /* in the DWARF */
    uint64_t base; /* of the frame, or 0 */
    uint64_t address;
    struct range block;
};

static uint64_t register_of(const struct activation *frame, unsigned number)
{
    return frame->known >> number & 1 ? frame->registers[number] : 0;
}

static bool is_register(const Dwarf_Op *operation)
{
    return operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31;
}

/* What one operation comes to, or 0. */
static uint64_t evaluate(const struct search *search, const Dwarf_Op *operation)
{
    uint64_t base = 0;
    if (is_register(operation))
        return register_of(search->frame, operation->atom - DW_OP_reg0);
    if (operation->atom == DW_OP_call_frame_cfa)
        return search->frame->top;
    if (operation->atom == DW_OP_fbreg)
        base = search->base;
    if (operation->atom >= DW_OP_breg0 && operation->atom <= DW_OP_breg31)
        base = register_of(search->frame, operation->atom - DW_OP_breg0);
    return base ? base + operation->number : 0;
}

static struct piece pieces_of(const struct search *search, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute location;
    Dwarf_Op *operations;
    size_t count;
    if (!dwarf_attr(die, name, &location) ||
        dwarf_getlocation_addr(&location, search->code, &operations, &count, 1) != 1 || !count)
        return (struct piece){0};
    return (struct piece){operations, operations + count};
}

static struct variable match(const struct search *search, Dwarf_Die *die)
{
    for (struct piece piece = pieces_of(search, die, DW_AT_location); next_piece(&piece);) {
        uint64_t place = piece.count == 1 ? evaluate(search, piece.operations) : 0;
        if (!place)
            continue;
        if (is_register(piece.operations)) {
            if (place >= search->block.start && place < search->block.end)
                return describe(search->variables, die, piece.offset);
        } else if (search->address - place <
                   (piece.size ?: type_of(search->variables, die)->size)) {
            return describe(search->variables, die, piece.offset + search->address - place);
        }
    }
    return (struct variable){0};
}

/* A function's own variables come before those of the calls inlined in it, which only borrow. */
static struct variable search_scope(const struct search *search, Dwarf_Die *scope,
                                    Dwarf_Die *function, int nesting)
{
    struct variable found = {0};
    FOR_EACH_CHILD(die, scope) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            found = match(search, die);
        found.function = die_name(function);
        if (found.name)
            return found;
    }
    FOR_EACH_CHILD(die, scope) {
        int tag = dwarf_tag(die);
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            nesting < DIE_MAX_NESTING && dwarf_haspc(die, search->code) > 0)
            found = search_scope(search, die, tag == DW_TAG_lexical_block ? function : die,
                                 nesting + 1);
        if (found.name)
            return found;
    }
    return (struct variable){0};
}

struct variable variables_in_frame(struct variables *variables, const struct activation *frame,
                                   uint64_t address, struct range block)
{
    Dwarf_Die function;
    if (!scopes_function_at(variables->scopes, frame->code, &function))
        return (struct variable){0};
    struct search search = {variables, frame,   frame->code + scopes_shift(variables->scopes),
                            0,         address, block};
    struct piece base = pieces_of(&search, &function, DW_AT_frame_base);
    if (next_piece(&base) && base.count == 1)
        search.base = evaluate(&search, base.operations);
    return search_scope(&search, &function, &function, 0);
}
