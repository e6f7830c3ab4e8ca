/* What every reader of DWARF's entries needs. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "symbols/demangle.h"

enum { DIE_MAX_NESTING = 64 };

#define FOR_EACH_CHILD(child, parent)                                                              \
    for (Dwarf_Die child##_die, *child = dwarf_child(parent, &child##_die) ? NULL : &child##_die;  \
         child; child = dwarf_siblingof(child, child) ? NULL : child)

static inline const char *die_text(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static inline Dwarf_Word die_number(Dwarf_Die *die, unsigned name, Dwarf_Word otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

/* The entry that an attribute refers to, or one that is all zero. */
static inline Dwarf_Die die_link(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die other;
    return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), &other) ? other
                                                                                  : (Dwarf_Die){0};
}

/* Mangled, if it has such a name. In C a linkage name is only an alias, such as glibc's __GI_. */
static inline const char *die_name(Dwarf_Die *die)
{
    const char *linked =
        die_text(die, DW_AT_linkage_name) ?: die_text(die, DW_AT_MIPS_linkage_name);
    const char *plain = die_text(die, DW_AT_name);
    return linked && (!plain || demangle_applies(linked)) ? linked : plain;
}

/* The file that an attribute such as DW_AT_decl_file numbers, or NULL. */
static inline const char *die_file(Dwarf_Die *die, unsigned name)
{
    /* dwarf_decl_file refuses file 0, which in DWARF 5 is the unit's own. */
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, number, NULL, NULL);
}
