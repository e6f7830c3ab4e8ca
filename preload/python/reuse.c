#include "reuse.h"

#include "../tracker.h"
#include "hooks.h"
#include "texts.h"

enum {
    THREAD_INTERPRETER = 16,
    FLOAT_BYTES = 24,
    LONGEST_REUSED_TUPLE = 20,
    SIZE_BITS = 10,
};

/* clang-format off */
static const struct {
    char variable[20], name[8];
    uint8_t first_minor, last_minor;
    uint8_t links_bytes, most_bytes; /* of its whole block; 0 for any */
} reused[] = {
    {"PyDict_Type", "dict", 9, UINT8_MAX, PYTHON_LINKS_BYTES},
    {"PyList_Type", "list", 9, UINT8_MAX, PYTHON_LINKS_BYTES},
    {"PyTuple_Type", "tuple", 9, UINT8_MAX, PYTHON_LINKS_BYTES, 48 + 8 * LONGEST_REUSED_TUPLE},
    {"PyFloat_Type", "float", 9, UINT8_MAX},
    {"PyContext_Type", "Context", 9, UINT8_MAX, PYTHON_LINKS_BYTES},
    {"PySlice_Type", "slice", 9, UINT8_MAX, PYTHON_LINKS_BYTES},
    {"PyFrame_Type", "frame", 9, 10, PYTHON_LINKS_BYTES},
    {"PyLong_Type", "int", 14, UINT8_MAX, 0, 32},
    {"PyMethod_Type", "method", 14, UINT8_MAX, PYTHON_LINKS_BYTES},
    {"PyCFunction_Type", "method", 14, UINT8_MAX, PYTHON_LINKS_BYTES},
    {"PyRange_Type", "range", 14, UINT8_MAX},
    {"PyComplex_Type", "complex", 15, UINT8_MAX},
};
/* clang-format on */

static uintptr_t types[COUNT_OF(reused)];

/* From the lowest bit: the latest sample's ticket, its size, and a hash of its interpreter. */
static _Atomic uint64_t watched;

void python_find_reused_types(const struct link_map *object)
{
    for (size_t i = 0; i < COUNT_OF(reused); i++)
        types[i] = python.layout.minor >= reused[i].first_minor &&
                           python.layout.minor <= reused[i].last_minor
                       ? python_variable(object, reused[i].variable)
                       : 0;
}

/* The smallest table of a dict's keys has a free list too. It has no type, but gives its size. */
static bool is_least_table(uintptr_t block, size_t size)
{
    return python.layout.minor < 11 ? size == 168 && python_word(block + 8) == 8
                                    : size == 120 && (uint16_t)python_word(block + 8) == 0x0303;
}

/* NULL if objects like this one are not reused. */
static const char *reused_type_of(uintptr_t block, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(reused); i++) {
        size_t type_at = reused[i].links_bytes + PYTHON_OBJECT_TYPE;
        if (types[i] && size > type_at + 8 && size <= (reused[i].most_bytes ?: size) &&
            python_word(block + type_at) == types[i])
            return reused[i].name;
    }
    if (is_least_table(block, size))
        return "dict";
    /* While it is on its free list, a float has no references, and a link in place of its type. */
    return size == FLOAT_BYTES && !python_word(block) ? "float" : NULL;
}

/* Without its interpreter's GIL, a block could be unmapped as it is read. */
static uint64_t interpreter_bits(void)
{
    uintptr_t thread = python.running_thread();
    return thread ? hash_mix(python_word(thread + THREAD_INTERPRETER), 0) << (32 + SIZE_BITS) : 0;
}

void python_watch_for_reuse(const void *block, size_t size)
{
    if (size >> SIZE_BITS == 0)
        store_relaxed(&watched,
                      interpreter_bits() | (uint64_t)size << 32 | tracker_find(python_key(block)));
}

void python_mark_if_reused(void)
{
    uint64_t bits = atomic_exchange(&watched, 0) ^ interpreter_bits();
    uint32_t ticket = (uint32_t)bits;
    uintptr_t key = bits >> (32 + SIZE_BITS) ? 0 : live_address(&tracker_live, ticket);
    const char *name = key & SCAN_ADDRESS_OF_RUNTIME
                           ? reused_type_of(key ^ SCAN_ADDRESS_OF_RUNTIME, bits >> 32)
                           : NULL;
    struct segment *segment = name ? tracker_segment() : NULL;
    if (segment)
        tracker_add_frame(ticket, SEGMENT_FRAME(SEGMENT_RUNTIME_MODULE(SEGMENT_RUNTIME_PYTHON),
                                                (uint64_t)python_share_ascii(&segment->python, name)
                                                    << SEGMENT_PYTHON_LINE_BITS));
}
