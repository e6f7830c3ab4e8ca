#include "symbols/roles.h"

#include <ctype.h>

#include "profile/sorts.h"
#include "symbols/haskell.h"
#include "symbols/python.h"

static const char *const system_folders[] = {
    SORT_HOLDERS, "/lib/",         "/lib64/", "/usr/lib/", "/usr/lib64/",    "/usr/bin/",
    "/usr/sbin/", "/usr/libexec/", "/bin/",   "/sbin/",    "linux-vdso.so.", NULL};
static const char *const runtime_modules[] = {
    "libc.so",   "ld-linux",      "libstdc++.",  "libc++.",       "libc++abi.",
    "libgcc_s.", "libstd-",       "libjemalloc", "libtcmalloc",   "libmimalloc",
    "libasan.",  "libheaptrend.", SORT_LABELS,   "libheaptrack_", NULL};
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
                                            "__rg_",
                                            "__rustc::",
                                            "runtime.",
                                            "stg_",
                                            "Builtins_",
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
     * A global allocator is plumbing whoever wrote it. */
    const char *trait = function[0] == '<' ? strstr(function, " as ") : NULL;
    if (trait &&
        (!memchr(function, ':', (size_t)(trait - function)) || contains(trait, "::GlobalAlloc>")))
        function = trait + strlen(" as ");
    return matches_any(starts_with, function + (function[0] == '<'), library_names) ||
           haskell_is_library(function);
}

/* A template's arguments do not count, or any container over a pool would be one. */
static bool is_pool_name(const char *function)
{
    static const char *const words[] = {
        "pool", "Pool", "arena", "Arena", "obstack", "buffer_resource", NULL};
    AUTO_FREE char *name = xstrndup(function, strcspn(function, "<("));
    return matches_any(contains, name, words);
}

static uint8_t roles_by_module(const char *path)
{
    bool is_system = !*path || matches_any(starts_with, path, system_folders) ||
                     contains(path, "/node_modules/") || python_is_library(path);
    bool is_runtime = !*path || matches_any(starts_with, base_name(path), runtime_modules);
    /* Generated code without a name stands for some script, as an interpreter's loop does. */
    return (is_system ? ROLE_SYSTEM : 0) | (is_runtime ? ROLE_PLUMBING : 0) |
           (*path ? 0 : ROLE_INTERPRETER);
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
    if (is_pool_name(function))
        roles |= ROLE_POOL;
    return roles;
}

static uint8_t roles_by(struct role_cache *cache, uint8_t (*judge)(const char *), const char *text)
{
    if (!text)
        return 0;
    uintptr_t key[] = {(uintptr_t)judge, (uintptr_t)text};
    uint32_t number = intern_number(&cache->texts, key, sizeof key);
    if (number == cache->roles.count)
        PUSH(cache->roles, judge(text));
    return cache->roles.items[number];
}

uint8_t roles_by_names(struct role_cache *cache, const struct module *module, struct symbol symbol)
{
    return roles_by(cache, roles_by_module, module->path) |
           roles_by(cache, roles_by_file, symbol.file) |
           roles_by(cache, roles_by_function, symbol.function);
}

void role_cache_release(struct role_cache *cache)
{
    intern_free(&cache->texts);
    free(cache->roles.items);
}
