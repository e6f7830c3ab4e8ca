#include "supervisor/linked/allocators.h"

#include "heaptrend/movers.h"

#define FOR_EACH_NAME(symbol, function)                                                            \
    for (const struct code_symbol *symbol = (function)->symbols;                                   \
         symbol < (function)->symbols + (function)->symbol_count; symbol++)

static const struct {
    const char *name, *shape;
} rows[ENTRY_COUNT] = {
#define X(name, shape, size) {#name, #shape},
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
};

bool allocator_releases(enum entry entry)
{
    return equals(rows[entry].shape, "RELEASE");
}

static enum entry find_row(const char *name, size_t length, enum entry first, enum entry end)
{
    for (enum entry entry = first; entry < end; entry++)
        if (!strncmp(rows[entry].name, name, length) && !rows[entry].name[length])
            return entry;
    return ENTRY_COUNT;
}

/* A compiler marks its copies and parts of a function with a suffix that starts with a dot. */
static enum entry row_of_stem(const struct allocator *allocator, const char *name)
{
    if (!starts_with(name, allocator->prefix))
        return ENTRY_COUNT;
    if (allocator->kind != ALLOCATOR_JEMALLOC)
        return find_row(name, strcspn(name, "."), ENTRY_tc_malloc, ENTRY_COUNT);
    name += strlen(allocator->prefix);
    /* Redis adds forms that also store the block's size, through further arguments. */
    const char *extended = strstr(name, "_with_usize");
    size_t length = extended ? (size_t)(extended - name) : strcspn(name, ".");
    static const enum entry spans[][2] = {{ENTRY_malloc, ENTRY___libc_malloc},
                                          {ENTRY_free_sized, ENTRY___aligned_alloc},
                                          {ENTRY_mallocx, ENTRY_tc_malloc}};
    enum entry entry = ENTRY_COUNT;
    for (size_t i = 0; i < COUNT_OF(spans) && entry == ENTRY_COUNT; i++)
        entry = find_row(name, length, spans[i][0], spans[i][1]);
    return entry;
}

/* Link-time optimisation renames some functions without changing them. */
static bool is_whole(const char *name)
{
    static const char *const renamings[] = {".lto_priv", ".llvm.", ".localalias", NULL};
    const char *suffix = strchr(name, '.');
    return !suffix || matches_any(starts_with, suffix, renamings);
}

enum entry allocator_entry(const struct allocator *allocator, const struct function *function)
{
    FOR_EACH_NAME(symbol, function)
        if (row_of_stem(allocator, symbol->name) != ENTRY_COUNT && is_whole(symbol->name))
            return row_of_stem(allocator, symbol->name);
    return ENTRY_COUNT;
}

enum entry allocator_standard_entry(const struct function *function)
{
    FOR_EACH_NAME(symbol, function) {
        enum entry entry = find_row(symbol->name, strlen(symbol->name), 0, ENTRY_mallocx);
        if (entry != ENTRY_COUNT)
            return entry;
    }
    return ENTRY_COUNT;
}

/* mimalloc may be compiled as C++, which puts _Z, an L if it is static, and a length first. */
static const char *unmangled(const char *name)
{
    return starts_with(name, "_Z") ? name + 2 + strspn(name + 2, "L0123456789") : name;
}

bool allocator_claims(const struct allocator *allocator, const struct function *function)
{
    static const char *const marks[][6] = {
        [ALLOCATOR_JEMALLOC] = {"je_"},
        [ALLOCATOR_TCMALLOC] = {"N8tcmalloc", "N22TCMallocImplementation", "N16MmapSysAllocator",
                                "N16SbrkSysAllocator", "N12_GLOBAL__N_116MmapSysAllocator"},
        [ALLOCATOR_MIMALLOC] = {"_mi_"}};
    FOR_EACH_NAME(symbol, function)
        if ((*allocator->prefix && starts_with(unmangled(symbol->name), allocator->prefix)) ||
            matches_any(starts_with, unmangled(symbol->name), marks[allocator->kind]))
            return true;
    return false;
}

bool allocator_continues_entry(const struct allocator *allocator, const struct function *function)
{
    static const char *const slow_paths[][5] = {
        [ALLOCATOR_JEMALLOC] = {"je_malloc_default", "je_free_default", "je_sdallocx_default",
                                "je_sdallocx_noflags"},
        [ALLOCATOR_TCMALLOC] = {"invoke_hooks_and_free", "tcmalloc24allocate_full_malloc_oom"},
        [ALLOCATOR_MIMALLOC] = {"mi_free_generic", "_mi_malloc_generic", "mi_free_block_mt"}};
    FOR_EACH_NAME(symbol, function)
        if (matches_any(contains, symbol->name, slow_paths[allocator->kind]) ||
            (!is_whole(symbol->name) && row_of_stem(allocator, symbol->name) != ENTRY_COUNT))
            return true;
    return false;
}

/* jemalloc's all have rows, and its inner functions share their prefix. */
bool allocator_moves_blocks(const struct allocator *allocator, const struct function *function)
{
    FOR_EACH_NAME(symbol, function)
        if (allocator->kind != ALLOCATOR_JEMALLOC && movers_include(symbol->name) &&
            (starts_with(symbol->name, allocator->prefix) || equals(symbol->name, "reallocarr")))
            return true;
    return false;
}

const struct function *allocator_measurer(const struct allocator *allocator,
                                          const struct code *code)
{
    static const char *const names[][3] = {[ALLOCATOR_JEMALLOC] = {"malloc_usable_size", "sallocx"},
                                           [ALLOCATOR_TCMALLOC] = {"malloc_size"},
                                           [ALLOCATOR_MIMALLOC] = {"usable_size"}};
    FOR_EACH(symbol, code->symbols)
        if (starts_with(symbol->name, allocator->prefix) &&
            matches_any(equals, symbol->name + strlen(allocator->prefix), names[allocator->kind]))
            return code_function_at(code, symbol->start);
    return NULL;
}

/* A program's own wrapper may have any name, but does not call these. */
static bool frees_for_jemalloc(const struct code *code, const struct code_symbol *symbol)
{
    static const char *const insides[] = {"je_free_default", "je_sdallocx_default",
                                          "je_tsd_fetch_slow", "je_arena_dalloc", NULL};
    struct function *function = code_function_at(code, symbol->start);
    if (!function)
        return false;
    FOR_EACH(reference, code_read(code, function)->references) {
        const struct function *callee = code_function_at(code, reference->target);
        if (callee && matches_any(contains, callee->symbols->name, insides))
            return true;
    }
    return false;
}

/* Any prefix shows in the name of dallocx. Where the linker has dropped that, free must do. */
static void find_prefix(const struct code *code, struct allocator *allocator)
{
    static const struct {
        bool (*matches)(const char *, const char *);
        const char *name, *stem;
    } clues[] = {{ends_with, "sdallocx", "sdallocx"},
                 {ends_with, "dallocx", "dallocx"},
                 {equals, "_rjem_free", "free"},
                 {equals, "je_free", "free"}};
    for (size_t i = 0; i < COUNT_OF(clues); i++) {
        FOR_EACH(symbol, code->symbols) {
            if (!clues[i].matches(symbol->name, clues[i].name) || !frees_for_jemalloc(code, symbol))
                continue;
            snprintf(allocator->prefix, sizeof allocator->prefix, "%.*s",
                     (int)(strlen(symbol->name) - strlen(clues[i].stem)), symbol->name);
            return;
        }
    }
}

unsigned allocator_recognise(const struct code *code, struct allocator *allocator)
{
    /* Each is part of a name that no build lacks, whatever has been inlined or dropped. */
    static const struct {
        const char *sign, *prefix;
    } kinds[] = {[ALLOCATOR_JEMALLOC] = {"malloc_init_hard", ""},
                 [ALLOCATOR_TCMALLOC] = {"8tcmalloc11ThreadCache", "tc_"},
                 [ALLOCATOR_MIMALLOC] = {"_mi_malloc_generic", "mi_"}};
    unsigned count = 0;
    for (enum allocator_kind kind = 0; kind < COUNT_OF(kinds); kind++) {
        FOR_EACH(symbol, code->symbols) {
            if (!contains(symbol->name, kinds[kind].sign))
                continue;
            allocator->kind = kind;
            snprintf(allocator->prefix, sizeof allocator->prefix, "%s", kinds[kind].prefix);
            count++;
            break;
        }
    }
    if (count == 1 && allocator->kind == ALLOCATOR_JEMALLOC)
        find_prefix(code, allocator);
    return count;
}
