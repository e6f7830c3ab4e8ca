#include "scan/python/objects.h"

#include <ctype.h>

enum {
    FLAG_INLINE_VALUES = 1 << 2,
    FLAG_MANAGED_WEAK_LIST = 1 << 3,
    FLAG_MANAGED_DICT = 1 << 4,
    FLAG_HEAP_TYPE = 1 << 9,
    FLAG_READY = 1 << 12,
    FLAG_COLLECTED = 1 << 14,
    MANAGED_BYTES = 16,
    DEBUG_HEAD_BYTES = 16, /* that PYTHONMALLOC=debug puts ahead of each block */
    MOST_BASES = 32,
    MOST_MEMBERS = 256,
    MOST_ENTRIES = 1 << 20,
    LONGEST_STRING = 4096,
};

/* It may be a constant, which the scan's cache does not read. */
static struct label read_c_text(struct python_reader *reader, uint64_t address)
{
    const struct scanned_process *scanned = reader->scan->scanned;
    const struct mapping *mapping = scanned_mapping(scanned, address);
    char text[HOLDER_MAX_NAME] = {0};
    bool is_read = mapping && !mapping->shared && !starts_with(mapping->path, "/dev/") &&
                   scanned_read(scanned, address, text,
                                (size_t)lesser(sizeof text - 1, (double)(mapping->end - address)));
    return label_from(is_read ? text : "");
}

struct label python_type_name(struct python_reader *reader, uint64_t type)
{
    return read_c_text(reader, python_read(reader, type + PYTHON_TYPE_NAME));
}

static enum python_sort sort_of(struct python_reader *reader, uint64_t type)
{
    static const struct {
        const char *name;
        enum python_sort sort;
    } sorts[] = {{"dict", SORT_DICT},
                 {"str", SORT_STRING},
                 {"type", SORT_TYPE},
                 {"module", SORT_MODULE},
                 {"code", SORT_CODE},
                 {"frame", SORT_FRAME},
                 {"generator", SORT_FRAME},
                 {"coroutine", SORT_FRAME},
                 {"async_generator", SORT_FRAME},
                 {"weakref", SORT_WEAK_REFERENCE},
                 {"weakproxy", SORT_WEAK_REFERENCE},
                 {"weakcallableproxy", SORT_WEAK_REFERENCE},
                 {"weakref.ReferenceType", SORT_WEAK_REFERENCE},
                 {"weakref.ProxyType", SORT_WEAK_REFERENCE},
                 {"weakref.CallableProxyType", SORT_WEAK_REFERENCE}};
    for (int depth = 0; type && depth < MOST_BASES;
         depth++, type = python_read(reader, type + TYPE_BASE)) {
        if (python_read(reader, type + TYPE_FLAGS) & FLAG_HEAP_TYPE)
            continue;
        struct label name = python_type_name(reader, type);
        for (size_t i = 0; i < COUNT_OF(sorts); i++)
            if (equals(name.text, sorts[i].name))
                return sorts[i].sort;
    }
    return SORT_OTHER;
}

/* A type's type is `type`, or a metaclass whose own type is, and so on. */
static bool leads_to_type(struct python_reader *reader, uint64_t address)
{
    for (int depth = 0; address && depth < 3; depth++)
        if ((address = python_read(reader, address + PYTHON_OBJECT_TYPE)) == reader->type_type)
            return true;
    return false;
}

/*
 * Some objects have pointers beyond their stated size: inline values, a generator's frame, and the
 * __dict__ or the hidden fields that follow the items in a subclass.
 */
static void read_sizes(struct python_reader *reader, struct python_type *type)
{
    uint32_t item_bytes = (uint32_t)python_read(reader, type->address + TYPE_ITEM_SIZE);
    uint64_t base = python_read(reader, type->address + TYPE_BASE);
    bool is_subclass = base && python_read(reader, base + TYPE_BASE);
    if (type->has_inline_values || (item_bytes && (is_subclass || type->sort == SORT_FRAME)))
        return;
    type->field_bytes = (uint32_t)python_read(reader, type->address + PYTHON_TYPE_BASIC_SIZE);
    type->item_bytes = item_bytes < sizeof(uint64_t) ? 0 : item_bytes;
}

static struct python_type read_type(struct python_reader *reader, uint64_t address)
{
    uint64_t meta = python_read(reader, address + PYTHON_OBJECT_TYPE);
    if (!leads_to_type(reader, address) || sort_of(reader, meta) != SORT_TYPE)
        return (struct python_type){address};
    uint64_t flags = python_read(reader, address + TYPE_FLAGS);
    unsigned minor = reader->layout.minor;
    uint64_t managed = minor < 11   ? 0
                       : minor < 12 ? FLAG_MANAGED_DICT
                                    : FLAG_MANAGED_DICT | FLAG_MANAGED_WEAK_LIST;
    bool has_links = flags & FLAG_COLLECTED;
    struct python_type type = {.address = address,
                               .is_type = flags & FLAG_READY,
                               .is_class = flags & FLAG_HEAP_TYPE,
                               .has_links = has_links,
                               .has_inline_values = minor >= 13 && flags & FLAG_INLINE_VALUES,
                               .head_bytes = (has_links ? PYTHON_LINKS_BYTES : 0) +
                                             (flags & managed ? MANAGED_BYTES : 0),
                               .sort = sort_of(reader, address)};
    read_sizes(reader, &type);
    return type;
}

static struct python_object read_object(struct python_reader *reader, uint64_t address,
                                        bool is_dead)
{
    /* A count of references has 32 bits, and from 3.14 flags in the top 16. A pointer has more. */
    uint64_t count = python_read(reader, address);
    uint64_t type = python_read(reader, address + PYTHON_OBJECT_TYPE);
    if ((is_dead ? count : !(uint32_t)count || (uint16_t)(count >> 32)) || type < SCANNED_PAGE ||
        type % 8)
        return (struct python_object){0};
    struct python_type *cached = &reader->types[type / 16 % (COUNT_OF(reader->types) - 1)];
    if (cached->address != type)
        *cached = read_type(reader, type);
    return cached->is_type ? (struct python_object){address, *cached} : (struct python_object){0};
}

struct python_object python_object_at(struct python_reader *reader, uint64_t address)
{
    return read_object(reader, address, false);
}

uint64_t python_pointers_end(struct python_reader *reader, const struct python_object *object)
{
    const struct python_type *type = &object->type;
    if (type->sort == SORT_STRING) {
        uint8_t state = (uint8_t)scan_field(reader->scan, object->address + PYTHON_STRING_STATE, 1);
        if (python_character_bytes(state))
            return object->address + python_text_offset(&reader->layout, state);
    }
    if (!type->field_bytes)
        return UINT64_MAX;
    return object->address + type->field_bytes +
           type->item_bytes * python_read(reader, object->address + PYTHON_OBJECT_SIZE);
}

bool python_holds_dead(struct python_reader *reader, struct stretch block)
{
    uint64_t address = block.start + PYTHON_LINKS_BYTES;
    return address + PYTHON_OBJECT_SIZE <= block.end &&
           read_object(reader, address, true).type.has_links;
}

struct python_object python_object_in(struct python_reader *reader, struct stretch block)
{
    for (uint64_t head = 0; head <= DEBUG_HEAD_BYTES + MANAGED_BYTES + PYTHON_LINKS_BYTES &&
                            block.start + head + PYTHON_OBJECT_SIZE <= block.end;
         head += PYTHON_GRAIN) {
        struct python_object object = python_object_at(reader, block.start + head);
        if (object.address &&
            (head == object.type.head_bytes || head - DEBUG_HEAD_BYTES == object.type.head_bytes))
            return object;
    }
    return (struct python_object){0};
}

struct label python_text(struct python_reader *reader, uint64_t string)
{
    struct label label = {0};
    uint8_t state = (uint8_t)scan_field(reader->scan, string + PYTHON_STRING_STATE, 1);
    uint64_t each = python_character_bytes(state);
    uint64_t count = python_read(reader, string + PYTHON_OBJECT_SIZE);
    if (python_object_at(reader, string).type.sort != SORT_STRING || !each ||
        count > LONGEST_STRING)
        return label;
    /* The end of a long path says more than its start. */
    uint64_t most = (sizeof label.text - 1) / (state & 1 << 6 ? 1 : 4);
    uint64_t text = string + python_text_offset(&reader->layout, state);
    for (uint64_t at = count > most ? count - most : 0, length = 0; at < count; at++)
        if (length + 4 < sizeof label.text)
            length += python_encode(scan_field(reader->scan, text + at * each, (unsigned)each),
                                    label.text + length);
    return label;
}

struct label python_identifier(struct python_reader *reader, uint64_t string)
{
    enum { INTERNED = 3 };
    struct label label = python_text(reader, string);
    bool is_name = scan_field(reader->scan, string + PYTHON_STRING_STATE, 1) & INTERNED;
    for (const unsigned char *letter = (const unsigned char *)label.text; *letter; letter++)
        is_name &= isalnum(*letter) || *letter == '_' || *letter >= 0x80;
    return is_name ? label : (struct label){0};
}

struct label python_member(struct python_reader *reader, uint64_t type, uint64_t offset)
{
    /* A PyMemberDef has a name, a type, an offset, flags and a text. */
    enum { MEMBER_OFFSET = 16, MEMBER_BYTES = 40 };
    for (int depth = 0; type && depth < MOST_BASES;
         depth++, type = python_read(reader, type + TYPE_BASE)) {
        uint64_t member = python_read(reader, type + TYPE_MEMBERS);
        for (int i = 0; member && i < MOST_MEMBERS && python_read(reader, member);
             i++, member += MEMBER_BYTES)
            if (python_read(reader, member + MEMBER_OFFSET) == offset)
                return read_c_text(reader, python_read(reader, member));
    }
    return (struct label){0};
}

/* A table has a head, then indexes of 1 to 8 bytes, then the entries. */
struct python_entries python_entries_of(struct python_reader *reader, uint64_t keys)
{
    enum { WITH_HASH = 24, WITHOUT_HASH = 16 };
    uint64_t sizes = python_read(reader, keys + 8), start, step = WITH_HASH, count;
    if (reader->layout.minor < 11) {
        start = keys + 40 + sizes * (sizes <= 0xff ? 1 : sizes <= 0xffff ? 2 : 4);
        count = python_read(reader, keys + 32);
    } else {
        /* Its bytes are the logarithms of the slots and of the indexes' size, and a kind. */
        start = keys + 32 + (UINT64_C(1) << (sizes >> 8) % 64);
        step = (uint8_t)(sizes >> 16) ? WITHOUT_HASH : WITH_HASH;
        count = python_read(reader, keys + 24);
    }
    return (struct python_entries){start + step - WITHOUT_HASH, step,
                                   keys && count <= MOST_ENTRIES ? count : 0};
}
