/* Reads CPython's objects from outside. Nothing that is read is trusted: what makes no sense is 0.
 */
#pragma once

#include "heaptrend/python.h"
#include "scan/names/labels.h"
#include "scan/state.h"

/* Offsets in bytes that no release from 3.9 on has changed. */
enum {
    TYPE_ITEM_SIZE = 40,
    TYPE_FLAGS = 168,
    TYPE_MEMBERS = 240,
    TYPE_BASE = 256,
    TYPE_DICT = 264,
    TYPE_DICT_OFFSET = 288,
    DICT_KEYS = 32,
    DICT_VALUES = 40,
    MODULE_DICT = 16,
    WEAK_REFERENCE_TARGET = 16,
};

/* The sorts of type that have a part in a holder's name. Subclasses are of their base's sort. */
enum python_sort {
    SORT_OTHER,
    SORT_DICT,
    SORT_STRING,
    SORT_TYPE,
    SORT_MODULE,
    SORT_CODE,
    SORT_FRAME, /* a frame or a generator of any kind */
    SORT_WEAK_REFERENCE,
};

struct python_type {
    uint64_t address;
    bool is_type;  /* if not, the rest is zero */
    bool is_class; /* made at run time, by a class statement or an extension */
    bool has_links, has_inline_values;
    uint8_t head_bytes; /* that lie ahead of each of its objects, in the same block */
    enum python_sort sort;
    /* The size of its objects' fields, or 0 if unknown, and of each item that may be a pointer. */
    uint32_t field_bytes, item_bytes;
};

struct python_object {
    uint64_t address; /* 0 if there is none */
    struct python_type type;
};

struct python_reader {
    struct scan_state *scan;
    struct python_layout layout;
    uint64_t type_type;
    struct python_type types[1 << 12]; /* a cache, by address */
};

static inline uint64_t python_read(struct python_reader *reader, uint64_t address)
{
    return scan_word(reader->scan, address);
}

struct python_object python_object_at(struct python_reader *reader, uint64_t address);

/* The object that a block holds. Many hold only an object's table or its items. */
struct python_object python_object_in(struct python_reader *reader, struct stretch block);

/* Where the words that may be its pointers end. Beyond lie its text, its data or padding. */
uint64_t python_pointers_end(struct python_reader *reader, const struct python_object *object);

/* Whether it holds a container that waits to be reused, and whose pointers are thus stale. */
bool python_holds_dead(struct python_reader *reader, struct stretch block);

/* These give an empty label for what cannot be read. */
struct label python_type_name(struct python_reader *reader, uint64_t type);
struct label python_text(struct python_reader *reader, uint64_t string);

/* The same, if it is a name from code: one that is interned, and made of identifiers. */
struct label python_identifier(struct python_reader *reader, uint64_t string);

/* The name of the slot, or of the C member, at this offset in the objects of a type. */
struct label python_member(struct python_reader *reader, uint64_t type, uint64_t offset);

/* The entries of a dict's table. Each ends with its key and its value. */
struct python_entries {
    uint64_t first_key, step, count;
};

struct python_entries python_entries_of(struct python_reader *reader, uint64_t keys);
