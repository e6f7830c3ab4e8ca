/*
 * A unit often only declares a type that another defines: C's opaque structs, and classes, which
 * compilers describe beside their vtables or constructors. So definitions are found by name, but
 * only where all of that name agree.
 */
#include "symbols/types.h"

#include "base/intern.h"
#include "symbols/dies.h"
#include "symbols/ranges.h"

static const char *const libraries[] = {"std",  "__gnu_cxx", "boost",    "absl",
                                        "core", "alloc",     "hashbrown"};

struct definition {
    Dwarf_Die die; /* all zero if there are several */
    uint64_t size, line;
};

struct types {
    struct type *known; /* by the address of the entry */
    ranges namespaces;  /* of entries' addresses, valued by position in `libraries` */
    bool is_sorted;
    struct intern names;
    ARRAY(struct definition) definitions; /* by number in `names` */
};

struct types *types_new(void)
{
    return xcalloc(1, sizeof(struct types));
}

void types_free(struct types *types)
{
    if (!types)
        return;
    struct type *type = types->known;
    HASH_CLEAR(hh, types->known);
    for (struct type *next; type; type = next) {
        next = type->hh.next;
        free(type->members.items);
        free(type->parameters.items);
        free(type);
    }
    free(types->namespaces.items);
    intern_free(&types->names);
    free(types->definitions.items);
    free(types);
}

void types_note_namespace(struct types *types, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    for (size_t i = 0; name && i < COUNT_OF(libraries); i++) {
        /* Without a sibling, this still gives the place where one would be. */
        Dwarf_Die next = {0};
        if (equals(name, libraries[i]) && dwarf_siblingof(die, &next) >= 0 && next.addr)
            PUSH(types->namespaces, (struct range){(uintptr_t)die->addr, (uintptr_t)next.addr, i});
    }
}

/* The number of a name's hash. The names themselves would take much of a large program's size. */
static uint32_t number_of(struct types *types, const char *name)
{
    size_t length = strlen(name);
    uint32_t key[] = {index_hash(name, length, 1), index_hash(name, length, 2), (uint32_t)length};
    uint32_t number = intern_number(&types->names, key, sizeof key);
    EXTEND(types->definitions, number + 1);
    return number;
}

void types_note_record(struct types *types, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    struct definition new = {*die, die_number(die, DW_AT_byte_size, 0),
                             die_number(die, DW_AT_decl_line, 0)};
    if (!name || !new.size)
        return;
    uint32_t number = number_of(types, name);
    struct definition *old = &types->definitions.items[number];
    if (!old->size)
        *old = new;
    else if (old->size != new.size || old->line != new.line)
        old->die = (Dwarf_Die){0};
}

static Dwarf_Die definition_of(struct types *types, const char *name)
{
    uint32_t number = number_of(types, name);
    return types->definitions.items[number].die;
}

static const char *library_of(struct types *types, Dwarf_Die *die)
{
    if (!types->is_sorted)
        ranges_sort(&types->namespaces);
    types->is_sorted = true;
    /* A definition may lie outside its namespace, and refer to a declaration in it. */
    void *place = die_link(die, DW_AT_specification).addr ?: die->addr;
    const struct range *range = ranges_find(&types->namespaces, (uintptr_t)place);
    return range ? libraries[range->value] : NULL;
}

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* The variants of a Rust enum overlap, like a union's members. */
static void read_members(struct type *type, Dwarf_Die *parent, int nesting)
{
    FOR_EACH_CHILD(die, parent) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_template_type_parameter) {
            PUSH(type->parameters,
                 (struct member){dwarf_diename(die), 0, die_link(die, DW_AT_type)});
        } else if (tag == DW_TAG_variant_part || tag == DW_TAG_variant) {
            if (nesting < DIE_MAX_NESTING)
                read_members(type, die, nesting + 1);
        } else if (tag == DW_TAG_member || tag == DW_TAG_inheritance) {
            /* A virtual base is placed by an expression, and a static member is elsewhere. */
            uint64_t offset =
                die_number(die, DW_AT_data_member_location,
                           dwarf_hasattr(die, DW_AT_data_member_location) ? UINT64_MAX : 0);
            if (offset != UINT64_MAX && !dwarf_hasattr(die, DW_AT_declaration) &&
                !dwarf_hasattr(die, DW_AT_bit_size) && !dwarf_hasattr(die, DW_AT_artificial))
                PUSH(type->members,
                     (struct member){dwarf_diename(die), offset, die_link(die, DW_AT_type)});
        }
    }
}

static void read_record(struct types *types, struct type *type, const char *alias)
{
    Dwarf_Die unit;
    type->sort = type->size ? TYPE_RECORD : TYPE_SCALAR;
    type->name = dwarf_diename(&type->die) ?: alias;
    type->library = library_of(types, &type->die);
    type->is_rust =
        dwarf_diecu(&type->die, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust;
    /* Rust's tuples, slices and wide boxes lie in no namespace. */
    if (type->is_rust && type->name &&
        matches_any(starts_with, type->name, (const char *[]){"(", "&", "*", "alloc::", NULL}))
        type->library = "core";
    read_members(type, &type->die, 0);
}

/* Moves to the entry that has the layout, and returns the last typedef's name on the way. */
static const char *peel(struct types *types, Dwarf_Die *die)
{
    const char *alias = NULL;
    for (int i = 0; die->addr && i < DIE_MAX_NESTING; i++) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_typedef)
            alias = dwarf_diename(die);
        if (tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
            tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type) {
            *die = die_link(die, DW_AT_type);
        } else if (dwarf_hasattr(die, DW_AT_signature)) {
            *die = die_link(die, DW_AT_signature);
        } else {
            const char *name =
                is_record(tag) && dwarf_hasattr(die, DW_AT_declaration) ? dwarf_diename(die) : NULL;
            Dwarf_Die defined = name ? definition_of(types, name) : (Dwarf_Die){0};
            if (defined.addr && library_of(types, &defined) == library_of(types, die))
                *die = defined;
            break;
        }
    }
    return alias;
}

const struct type *types_get(struct types *types, Dwarf_Die die)
{
    static const struct type nothing;
    const char *alias = peel(types, &die);
    if (!die.addr)
        return &nothing;
    struct type *type;
    HASH_FIND_PTR(types->known, &die.addr, type);
    if (type)
        return type;
    type = xcalloc(1, sizeof *type);
    type->die = die;
    HASH_ADD_PTR(types->known, die.addr, type);
    Dwarf_Word size;
    type->size = dwarf_aggregate_size(&die, &size) == 0 ? size : 0;
    int tag = dwarf_tag(&die);
    if (is_record(tag)) {
        read_record(types, type, alias);
    } else if (tag == DW_TAG_array_type) {
        type->sort = TYPE_ARRAY;
        type->target = die_link(&die, DW_AT_type);
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
               tag == DW_TAG_rvalue_reference_type) {
        Dwarf_Die target = type->target = die_link(&die, DW_AT_type);
        peel(types, &target);
        /* No block is code, so such a member of a union is not the one in use. */
        if (!target.addr || dwarf_tag(&target) != DW_TAG_subroutine_type)
            type->sort = TYPE_POINTER;
    }
    return type;
}

const struct type *types_named(struct types *types, const char *name)
{
    Dwarf_Die die = definition_of(types, name);
    return die.addr ? types_get(types, die) : NULL;
}

/* DWARF is input: its types may contain themselves, and its unions may branch without end. */
enum { MAX_VISITS = 4096 };

static uint64_t alignment_of(struct types *types, const struct type *type, int nesting, int *visits)
{
    Dwarf_Die die = type->die;
    if (!die.addr || nesting > DIE_MAX_NESTING || ++*visits > MAX_VISITS)
        return 1;
    uint64_t most = die_number(&die, DW_AT_alignment, 1);
    if (type->sort == TYPE_ARRAY)
        return alignment_of(types, types_get(types, type->target), nesting + 1, visits);
    if (type->sort != TYPE_RECORD)
        return type->size ?: 1;
    FOR_EACH(member, type->members) {
        uint64_t own = alignment_of(types, types_get(types, member->type), nesting + 1, visits);
        most = own > most ? own : most;
    }
    return most ?: 1;
}

uint64_t types_alignment(struct types *types, const struct type *type)
{
    return alignment_of(types, type, 0, &(int){0});
}

static bool covers(const struct type *type, uint64_t offset)
{
    /* An array without a size ends a struct, and runs on to the end of the block. */
    return offset < type->size || (type->sort == TYPE_ARRAY && !type->size);
}

static void descend(struct types *types, const struct type *type, uint64_t offset,
                    struct descent *descent, int *visits);

static void descend_record(struct types *types, const struct type *type, uint64_t offset,
                           struct descent *descent, int *visits)
{
    uint32_t depth = descent->count, candidates = 0;
    struct descent best = *descent;
    FOR_EACH(member, type->members) {
        if (member->offset > offset)
            continue;
        const struct type *inner = types_get(types, member->type);
        if (!covers(inner, offset - member->offset))
            continue;
        struct descent tried = *descent;
        tried.layers[depth - 1].member = member->name;
        descend(types, inner, offset - member->offset, &tried, visits);
        if (tried.pointee && best.pointee) {
            /* Either member may be in use, but they may agree on what is pointed to. */
            if (tried.pointee != best.pointee)
                return;
            best.count = depth;
            best.layers[depth - 1].member = NULL;
        } else if (tried.pointee || !candidates) {
            best = tried;
        }
        candidates++;
    }
    if (best.pointee || candidates == 1)
        *descent = best;
}

static void descend(struct types *types, const struct type *type, uint64_t offset,
                    struct descent *descent, int *visits)
{
    if (type->sort == TYPE_POINTER && !offset)
        descent->pointee = types_get(types, type->target);
    if (type->sort == TYPE_POINTER || type->sort == TYPE_SCALAR ||
        descent->count == DESCENT_MAX_LAYERS || ++*visits > MAX_VISITS)
        return;
    const struct type *element = types_get(types, type->target);
    if (type->sort == TYPE_ARRAY && !element->size)
        return;
    descent->layers[descent->count++] = (struct layer){type, NULL};
    if (type->sort == TYPE_ARRAY)
        descend(types, element, offset % element->size, descent, visits);
    else
        descend_record(types, type, offset, descent, visits);
}

void types_descend(struct types *types, const struct type *type, uint64_t offset,
                   struct descent *descent)
{
    descent->count = 0;
    descent->pointee = NULL;
    descend(types, type, offset, descent, &(int){0});
}
