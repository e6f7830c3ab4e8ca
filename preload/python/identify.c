#include "identify.h"

#include <string.h>

#include "../symbols.h"

enum { FIRST_MINOR = 9, FIRST_PUBLISHING_MINOR = 13, TYPE_MEMBERS = 240 };

/* From each release's headers. tests/cli/python.bats sets the rows against real interpreters. */
/* clang-format off */
static const struct python_layout layouts[] = {
    {9, .runtime_interpreters = 32, .interpreter_threads = 8, .interpreter_modules = 856,
     .thread_next = 8, .thread_frame = 24, .thread_depth = 32,
     .frame_previous = 24, .frame_code = 32, .frame_locals = 360, .frame_instruction = 104,
     .code_file = 104, .code_name = 112, .code_first_line = 40, .code_lines = 120,
     .code_local_names = 72, .tuple_items = 24, .ascii_text = 48, .type_shared_keys = 864},
    {10, .runtime_interpreters = 32, .interpreter_threads = 8, .interpreter_modules = 856,
     .thread_next = 8, .thread_frame = 24, .thread_c_frame = 48, .c_frame_previous = 8,
     .thread_depth = 32,
     .frame_previous = 24, .frame_code = 32, .frame_locals = 352, .frame_instruction = 96,
     .code_file = 104, .code_name = 112, .code_first_line = 40, .code_lines = 120,
     .code_local_names = 72, .tuple_items = 24, .ascii_text = 48, .type_shared_keys = 872},
    {11, .runtime_interpreters = 40, .interpreter_threads = 16, .interpreter_modules = 888,
     .thread_next = 8, .thread_frame = 56, .c_frame_frame = 8, .thread_c_frame = 56,
     .c_frame_previous = 16, .thread_depth = 304,
     .frame_previous = 48, .frame_code = 32, .frame_locals = 72, .frame_instruction = 56,
     .frame_entry = 68,
     .code_file = 112, .code_name = 128, .code_first_line = 72, .code_lines = 136,
     .code_local_names = 96, .code_bytecode = 184,
     .tuple_items = 24, .ascii_text = 48, .type_shared_keys = 872},
    {12, .runtime_interpreters = 40, .interpreter_threads = 72, .interpreter_modules = 944,
     .thread_next = 8, .thread_frame = 56, .thread_depth = 240,
     .frame_previous = 8, .frame_locals = 72, .frame_instruction = 56, .frame_entry = 70,
     .code_file = 112, .code_name = 128, .code_first_line = 68, .code_lines = 136,
     .code_local_names = 96, .code_bytecode = 192,
     .tuple_items = 24, .ascii_text = 40, .type_shared_keys = 880},
    {13, .type_shared_keys = 880},
    {14, .type_shared_keys = 880},
    {15, .type_shared_keys = 888},
};

/* _PyRuntime starts with a table of offsets. These are the numbers of its words, by release. */
#define PUBLISHED(X)                                                                               \
    X(runtime_interpreters, 5, 5, 5)                                                               \
    X(interpreter_next, 8, 8, 8)                                                                   \
    X(interpreter_threads, 9, 9, 9)                                                                \
    X(interpreter_modules, 11, 12, 12)                                                             \
    X(thread_next, 21, 24, 24)                                                                     \
    X(thread_frame, 23, 26, 26)                                                                    \
    X(thread_depth, 26, 29, 32)                                                                    \
    X(frame_previous, 29, 32, 40)                                                                  \
    X(frame_code, 30, 33, 41)                                                                      \
    X(frame_instruction, 31, 34, 42)                                                               \
    X(frame_locals, 32, 35, 43)                                                                    \
    X(frame_entry, 33, 36, 44)                                                                     \
    X(code_file, 35, 40, 48)                                                                       \
    X(code_name, 37, 42, 50)                                                                       \
    X(code_lines, 38, 43, 51)                                                                      \
    X(code_first_line, 39, 44, 52)                                                                 \
    X(code_local_names, 41, 46, 54)                                                                \
    X(code_bytecode, 43, 48, 56)                                                                   \
    X(tuple_items, 51, 57, 69)                                                                     \
    X(ascii_text, 70, 80, 92)
/* clang-format on */

struct python python;

bool python_is_in(const struct link_map *object)
{
    return symbols_function(object, "PyEval_EvalCode") && symbols_function(object, "Py_GetVersion");
}

/* An executable that refers to a library's variable has the copy that is in use. */
uintptr_t python_variable(const struct link_map *object, const char *name)
{
    return (uintptr_t)(symbols_variable(symbols_program(), name) ?: symbols_variable(object, name));
}

static bool read_published(struct python_layout *layout)
{
    const uint64_t *words = (const uint64_t *)python.runtime;
    if (memcmp(words, "xdebugpy", 8) != 0 || words[1] >> 16 != 0x300U + layout->minor)
        return false;
#define X(field, ...)                                                                              \
    layout->field =                                                                                \
        (uint16_t)words[(uint8_t[]){__VA_ARGS__}[layout->minor - FIRST_PUBLISHING_MINOR]];
    PUBLISHED(X)
#undef X
    /* What is published is the stack's chunk. Its top is the next word. */
    layout->thread_depth += sizeof(uintptr_t);
    return true;
}

/* A type lists the members that Python code can read. Returns 0 if it has none of this name. */
static uintptr_t member_offset(uintptr_t type, const char *name)
{
    const struct {
        const char *name;
        uintptr_t type, offset, flags, doc;
    } *member = (const void *)python_word(type + TYPE_MEMBERS);
    while (member && member->name && strcmp(member->name, name) != 0)
        member++;
    return member && member->name ? member->offset : 0;
}

/* Objects have a longer head in a free-threaded build, and in one that traces references. */
static bool agrees_with_types(const struct python_layout *layout, uintptr_t object_type)
{
    uintptr_t code = python.code_type;
    return python_word(object_type + PYTHON_TYPE_BASIC_SIZE) == PYTHON_OBJECT_SIZE &&
           member_offset(code, "co_filename") == layout->code_file &&
           member_offset(code, layout->minor < 11 ? "co_name" : "co_qualname") ==
               layout->code_name &&
           member_offset(code, "co_firstlineno") == layout->code_first_line &&
           (layout->minor < 11 ||
            python_word(code + PYTHON_TYPE_BASIC_SIZE) == layout->code_bytecode);
}

static bool find_functions(const struct link_map *object)
{
    bool is_late = python.layout.minor >= 13, whole = true;
#define FIND(field, name)                                                                          \
    whole &= (python.field = (__typeof__(python.field))symbols_function(object, name)) != NULL
    FIND(allocator_name, "_PyMem_GetCurrentAllocatorName");
    FIND(get_allocator, "PyMem_GetAllocator");
    FIND(set_allocator, "PyMem_SetAllocator");
    FIND(get_arena_allocator, "PyObject_GetArenaAllocator");
    FIND(set_arena_allocator, "PyObject_SetArenaAllocator");
    FIND(running_thread, is_late ? "PyThreadState_GetUnchecked" : "_PyThreadState_UncheckedGet");
    FIND(own_thread, "PyGILState_GetThisThreadState");
    FIND(is_finalizing, is_late ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    FIND(line_at, "PyCode_Addr2Line");
#undef FIND
    const Elf64_Sym *loop = symbols_find(object, "_PyEval_EvalFrameDefault", NULL);
    python.loop_start = loop ? loop->st_value : 0;
    python.loop_end = loop ? loop->st_value + loop->st_size : 0;
    return whole;
}

bool python_identify(const struct link_map *object)
{
    const char *version = ((const char *(*)(void))symbols_function(object, "Py_GetVersion"))();
    if (read_number(&version, 10) != 3 || *version++ != '.')
        return false;
    uint64_t row = read_number(&version, 10) - FIRST_MINOR;
    if (row >= COUNT_OF(layouts))
        return false;
    python.layout = layouts[row];
    python.runtime = python_variable(object, "_PyRuntime");
    python.type_type = python_variable(object, "PyType_Type");
    python.code_type = python_variable(object, "PyCode_Type");
    uintptr_t object_type = python_variable(object, "PyBaseObject_Type");
    return python.runtime && python.code_type && object_type && find_functions(object) &&
           (python.layout.minor < FIRST_PUBLISHING_MINOR || read_published(&python.layout)) &&
           agrees_with_types(&python.layout, object_type);
}
