/* The layouts of one module's types, each read from DWARF once. Their texts belong to libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "base/base.h"

struct member {
    const char *name; /* NULL for a base class, or a member without a name */
    uint64_t offset;
    Dwarf_Die type;
};

struct type {
    /* A record is a struct, class, union or Rust enum. void, and what is undefined, are scalars. */
    enum { TYPE_SCALAR, TYPE_POINTER, TYPE_ARRAY, TYPE_RECORD } sort;
    const char *name;    /* of a record, with its template's arguments but no namespace; or NULL */
    const char *library; /* the namespace of a standard library that has it, or NULL */
    bool is_rust;
    uint64_t size;    /* 0 if unknown */
    Dwarf_Die target; /* of a pointer or an array */
    ARRAY(struct member) members, parameters;
    Dwarf_Die die;
    UT_hash_handle hh;
};

struct types;

struct types *types_new(void);
void types_free(struct types *types);

/* Tell it of every outermost namespace and every record before asking it anything. */
void types_note_namespace(struct types *types, Dwarf_Die *die);
void types_note_record(struct types *types, Dwarf_Die *die);

/* Without qualifiers and typedefs. Never NULL: an entry that is all zero is void. */
const struct type *types_get(struct types *types, Dwarf_Die die);

/* The one record of this name, or NULL if there is none or there are several. */
const struct type *types_named(struct types *types, const char *name);

uint64_t types_alignment(struct types *types, const struct type *type);

enum { DESCENT_MAX_LAYERS = 32 };

/* The way from a value down to one of its words. */
struct descent {
    uint32_t count;
    struct layer {
        const struct type *type; /* a record or an array */
        const char *member;
    } layers[DESCENT_MAX_LAYERS];
    const struct type *pointee; /* NULL unless the word is surely a pointer to this */
};

/* It stops at a union whose members disagree about the word. */
void types_descend(struct types *types, const struct type *type, uint64_t offset,
                   struct descent *descent);
