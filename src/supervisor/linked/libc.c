#include "supervisor/linked/libc.h"

static const struct code_symbol *find_symbol(const struct code *code, const char *name,
                                             bool may_be_private)
{
    FOR_EACH(symbol, code->symbols)
        if (equals(symbol->name, name) && (may_be_private || !symbol->is_private))
            return symbol;
    return NULL;
}

struct function *libc_function(const struct code *code, const char *name)
{
    const struct code_symbol *symbol = find_symbol(code, name, false);
    return symbol ? code_function_at(code, symbol->start) : NULL;
}

bool libc_is_known(const struct code *code)
{
    return find_symbol(code, "__libc_setup_tls", true) || find_symbol(code, "__copy_tls", true);
}

/* Allocators that replace glibc's take its second names too, but not its inner functions. */
bool libc_has_malloc(const struct code *code)
{
    const struct code_symbol *public = find_symbol(code, "malloc", false);
    const struct code_symbol *own = find_symbol(
        code, find_symbol(code, "_int_malloc", true) ? "__libc_malloc" : "default_malloc", true);
    return public && own && public->start == own->start;
}

/* musl has no unwind tables, so a walk could not get from its malloc to the caller of strdup. */
void libc_visit_entries(const struct code *code,
                        void (*visit)(void *context, struct function *function, enum entry entry),
                        void *context)
{
    static const struct {
        const char *name;
        enum entry entry;
    } entries[] = {
#define X(name, shape, size) {#name, ENTRY_##name},
        LIBC_ENTRIES(X) X(strdup, , ) X(strndup, , )
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        /* musl has functions of those second names for its own blocks. */
        struct function *function =
            starts_with(entries[i].name, "__") ? NULL : libc_function(code, entries[i].name);
        if (function)
            visit(context, function, entries[i].entry);
    }
}

bool libc_is_inner(const struct function *function)
{
    static const char *const words[] = {"alloc", "memalign", "tcache", "_int_free", NULL};
    return matches_any(contains, function->symbols->name, words);
}
