/* What the tracker and the supervisor both know of CPython, and its part of the segment. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Offsets in bytes that are the same in every release from 3.9 on, unless it is free-threaded. */
enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_SIZE = 16, /* a count of items, in the objects that have one */
    PYTHON_TYPE_NAME = 24,
    PYTHON_TYPE_BASIC_SIZE = 32,
    PYTHON_STRING_STATE = 32,
    /* Ahead of an object that the cycle collector knows lie the two links of its list. */
    PYTHON_LINKS_BYTES = 16,
};

/* The offsets that vary. One that a release lacks is 0. */
struct python_layout {
    uint16_t minor; /* of the release's number */
    uint16_t runtime_interpreters, interpreter_next, interpreter_threads, interpreter_modules,
        thread_next;
    /* In 3.11 and 3.12, `thread_frame` leads to the C frame, and that to the Python frame. */
    uint16_t thread_frame, c_frame_frame;
    uint16_t thread_c_frame; /* a record on the C stack of each call of the interpreter's loop */
    uint16_t c_frame_previous;
    uint16_t thread_depth; /* a word whose low bits go by how deep the Python stack is */
    uint16_t frame_previous, frame_code, frame_locals;
    uint16_t frame_instruction; /* an int that counts up to 3.10, and later an address */
    uint16_t frame_entry;       /* a byte: `is_entry` in 3.11, and later `owner` */
    uint16_t code_file, code_name, code_first_line, code_lines, code_local_names, code_bytecode;
    uint16_t tuple_items, ascii_text, type_shared_keys;
};

static inline bool python_has_c_frames(const struct python_layout *layout)
{
    return layout->minor == 11 || layout->minor == 12;
}

/* From 3.12, a frame with this owner or a greater one only marks a call from C. */
enum { PYTHON_OWNED_BY_C = 3 };

/* From 3.14, the references in a frame have flags in these bits. */
#define PYTHON_REFERENCE_FLAGS UINT64_C(3)

/* The bytes of each character of a string whose text lies within it, and otherwise 0. */
static inline unsigned python_character_bytes(uint8_t state)
{
    enum { COMPACT = 1 << 5 };
    unsigned bytes = state >> 2 & 7;
    return state & COMPACT && (bytes == 1 || bytes == 2 || bytes == 4) ? bytes : 0;
}

static inline unsigned python_text_offset(const struct python_layout *layout, uint8_t state)
{
    enum { ASCII = 1 << 6 };
    return layout->ascii_text + (state & ASCII ? 0 : layout->minor < 12 ? 24 : 16);
}

/* Writes a character as UTF-8, or '?' for one that cannot be shown. Returns the length. */
static inline unsigned python_encode(uint32_t character, char text[4])
{
    if (character < ' ' || (character >= 0x7f && character < 0xa0) || character >> 11 == 0x1b ||
        character > 0x10ffff)
        character = '?';
    unsigned length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (unsigned at = length - 1; at; at--, character >>= 6)
        text[at] = (char)(0x80 | character % 64);
    text[0] = (char)(length == 1 ? character : 0xff00 >> length | character);
    return length;
}

/* pymalloc serves small blocks from pools, which are aligned and each hold blocks of one size. */
enum { PYTHON_GRAIN = 16, PYTHON_SMALL_BYTES = 512 };

struct python_pool {
    uint32_t used, padding;
    uint64_t first_free, next, previous;
    uint32_t arena, size_class;
    uint32_t untouched, last_block; /* offsets */
};

static inline uint32_t python_pool_bytes(const struct python_layout *layout)
{
    return layout->minor < 10 ? 4 << 10 : 16 << 10;
}

/* The size of its blocks, or 0 if it is not the head of a pool. */
static inline uint32_t python_block_bytes(const struct python_pool *pool, uint32_t pool_bytes)
{
    uint32_t size = (pool->size_class + 1) * PYTHON_GRAIN;
    return pool->size_class < PYTHON_SMALL_BYTES / PYTHON_GRAIN &&
                   pool->last_block == pool_bytes - size && pool->untouched <= pool_bytes &&
                   pool->untouched > sizeof *pool && (pool->untouched - sizeof *pool) % size == 0
               ? size
               : 0;
}

enum {
    SEGMENT_PYTHON_TEXT_BYTES = 1 << 19,
    SEGMENT_PYTHON_TEXTS = 1 << 14,
    SEGMENT_PYTHON_LONGEST_TEXT = 255, /* in characters */
    /*
     * A frame's offset is the number of its function's text above its line. The innermost frame has
     * a few bits of its instruction above those, as a native frame has its return address. A table
     * that doubles then has another stack than the keys and values that the same line makes.
     */
    SEGMENT_PYTHON_LINE_BITS = 22,
    SEGMENT_PYTHON_PLACE_BITS = 40,
};

/* A text's number is its offset over this. Number 0 is none. */
#define SEGMENT_PYTHON_TEXT_STEP 8

/* The name of a file, of a function in a file, or of a type whose objects are reused. */
struct segment_python_text {
    uint32_t hash;
    uint32_t file; /* for a function, the number of its file's text */
    char name[];   /* UTF-8, ended by a zero */
};

enum segment_python_state {
    SEGMENT_PYTHON_UNKNOWN, /* its release, its build or its layout is not one that is known */
    SEGMENT_PYTHON_TRACKED,
};

struct segment_python {
    _Atomic uint32_t state; /* release; the fields down to `type_type` are set before it */
    struct python_layout layout;
    uint64_t runtime, type_type; /* the addresses of _PyRuntime and PyType_Type */

    /* Texts are only ever added, and each is whole before any stack refers to it. */
    _Atomic uint32_t text_bytes;
    _Atomic uint32_t numbers[SEGMENT_PYTHON_TEXTS]; /* the tracker's hash table of the texts */
    _Alignas(SEGMENT_PYTHON_TEXT_STEP) char texts[SEGMENT_PYTHON_TEXT_BYTES];
};
