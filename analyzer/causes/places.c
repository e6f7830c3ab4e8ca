#include "causes/places.h"

#include <ctype.h>
#include <inttypes.h>

#include "symbols/haskell.h"

static const char *const system_folders[] = {
    "/lib/",         "/lib64/", "/usr/lib/", "/usr/lib64/",    "/usr/bin/", "/usr/sbin/",
    "/usr/libexec/", "/bin/",   "/sbin/",    "linux-vdso.so.", NULL};
static const char *const runtime_modules[] = {
    "libc.so",   "ld-linux",      "libstdc++.",   "libc++.",       "libc++abi.",
    "libgcc_s.", "libstd-",       "libjemalloc",  "libtcmalloc",   "libmimalloc",
    "libasan.",  "libheaptrend.", HASKELL_MODULE, "libheaptrack_", NULL};
static const char *const library_sources[] = {"/usr/include/",
                                              "/include/c++/",
                                              "/rustc/",
                                              "/usr/src/rustc-",
                                              "/rustlib/",
                                              "/rust/deps/",
                                              "/go/src/runtime/",
                                              "/usr/local/go/src/",
                                              "/usr/lib/go-",
                                              "/usr/share/go-",
                                              "/golang.org/toolchain@",
                                              NULL};
static const char *const library_names[] = {"std::",
                                            "__gnu_cxx::",
                                            "operator new",
                                            "boost::container::",
                                            "absl::container_internal::",
                                            "alloc::",
                                            "core::",
                                            "hashbrown::",
                                            "__rust_",
                                            "__rdl_",
                                            "__rustc::",
                                            "runtime.",
                                            "stg_",
                                            NULL};
static const char *const allocator_endings[] = {
    "malloc", "calloc", "realloc", "zalloc",    "palloc",       "pnalloc",  "memalign",
    "strdup", "memdup", "strndup", "mem_alloc", "reallocarray", "asprintf", NULL};
static const char *const entry_names[] = {"main",
                                          "main.main",
                                          "(below main)",
                                          "_start",
                                          "start_thread",
                                          "clone",
                                          "clone3",
                                          "__clone",
                                          "__clone3",
                                          "__libc_start_main",
                                          "__libc_start_call_main",
                                          NULL};
/* Most of CPython 3.14's loop has no symbol once it is stripped, so its caller counts too. */
static const char *const interpreter_names[] = {
    "_PyEval_EvalFrame", "PyEval_EvalCode",      "luaV_execute",      "lj_BC_",  "vm_exec_core",
    "rb_vm_exec",        "execute_ex",           "Perl_runops_",      "jq_next", "TEBCresume",
    "JS_CallInternal",   "Builtins_Interpreter", "process_main_loop", NULL};

/* xmalloc, g_malloc0, PyMem_RawRealloc, ztrymalloc_usable, and their like. */
static bool is_allocator_name(const char *function)
{
    char name[64];
    size_t length = strlen(function),
           skipped = length >= sizeof name ? length - sizeof name + 1 : 0;
    for (length = 0; function[skipped + length]; length++)
        name[length] = (char)tolower((unsigned char)function[skipped + length]);
    name[length] = '\0';
    static const char *const extras[] = {"_usable", "_internal", "_n", "0", "_or_die", "_aligned"};
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (ends_with(name, extras[i]))
            name[strlen(name) - strlen(extras[i])] = '\0';
    return matches_any(ends_with, name, allocator_endings);
}

static bool is_library_name(const char *function)
{
    /* Rust writes <Type as Trait>::method. For a type without a path, the trait's crate wrote it.
     */
    const char *trait = function[0] == '<' ? strstr(function, " as ") : NULL;
    if (trait && !memchr(function, ':', (size_t)(trait - function)))
        function = trait + strlen(" as ");
    return matches_any(starts_with, function + (function[0] == '<'), library_names) ||
           haskell_is_library(function);
}

static uint8_t roles_by_module(const char *path)
{
    bool is_system = !*path || matches_any(starts_with, path, system_folders);
    bool is_runtime = !*path || matches_any(starts_with, base_name(path), runtime_modules);
    return (is_system ? ROLE_SYSTEM : 0) | (is_runtime ? ROLE_PLUMBING : 0);
}

static uint8_t roles_by_file(const char *file)
{
    return matches_any(contains, file, library_sources) ? ROLE_PLUMBING : 0;
}

static uint8_t roles_by_function(const char *function)
{
    uint8_t roles = is_library_name(function) || is_allocator_name(function) ? ROLE_PLUMBING : 0;
    if (matches_any(equals, function, entry_names) || ends_with(function, "::main"))
        roles |= ROLE_ENTRY;
    if (equals(function, "_start") || equals(function, "(below main)"))
        roles |= ROLE_START;
    if (matches_any(starts_with, function, interpreter_names))
        roles |= ROLE_INTERPRETER;
    return roles;
}

/* Many places share a module, a file or a function, so each text is judged once. */
struct judged {
    struct intern texts;
    ARRAY(uint8_t) roles;
};

static uint32_t roles_by(struct judged *judged, uint8_t (*judge)(const char *), const char *text)
{
    if (!text)
        return 0;
    uintptr_t key[] = {(uintptr_t)judge, (uintptr_t)text};
    uint32_t number = intern_number(&judged->texts, key, sizeof key);
    if (number == judged->roles.count)
        PUSH(judged->roles, judge(text));
    return judged->roles.items[number];
}

void places_init(struct places *places, const struct profile *profile)
{
    AUTO_INTERN struct intern functions = {0}, lines = {0};
    struct judged judged = {0};
    *places = (struct places){.routes = xcalloc(profile->frames.count, sizeof(struct route))};
    for (uint32_t number = 0; number < profile->frames.count; number++) {
        const struct frame *frame = &profile->frames.items[number];
        uint32_t count = frame->symbol_count ?: 1;
        places->routes[number] = (struct route){places->steps.count, count};
        for (uint32_t i = 0; i < count; i++) {
            struct place place = {&profile->modules.items[frame->module], frame->offset, {0}, 0, 0};
            if (frame->symbol_count)
                place.symbol = profile->symbols.items[frame->first_symbol + i];
            /* Texts are interned, so their addresses identify them. */
            uint64_t function_key[] = {
                frame->module, (uintptr_t)place.symbol.function,
                place.symbol.function ? 0 : frame->function_offset ?: frame->offset};
            place.function = intern_number(&functions, function_key, sizeof function_key);
            uint64_t line_key[] = {place.function, (uintptr_t)place.symbol.file,
                                   place.symbol.line ?: frame->offset};
            uint32_t line = intern_number(&lines, line_key, sizeof line_key);
            if (line == places->all.count) {
                place.roles = roles_by(&judged, roles_by_module, place.module->path) |
                              roles_by(&judged, roles_by_file, place.symbol.file) |
                              roles_by(&judged, roles_by_function, place.symbol.function);
                places->any_own |= !(place.roles & (ROLE_PLUMBING | ROLE_SYSTEM));
                PUSH(places->all, place);
            }
            places->all.items[line].several_calls |=
                places->all.items[line].offset != frame->offset;
            PUSH(places->steps, line);
        }
    }

    places->function_count = functions.count;
    intern_free(&judged.texts);
    free(judged.roles.items);
}

void places_release(struct places *places)
{
    free(places->all.items);
    free(places->steps.items);
    free(places->routes);
}

char *place_key(const struct place *place)
{
    if (place->symbol.function)
        return xstrdup(place->symbol.function);
    return xasprintf("%s+0x%" PRIx64, base_name(place->module->path), place->offset);
}
