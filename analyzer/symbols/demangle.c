#include "symbols/demangle.h"

#include "base/base.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

bool demangle_applies(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R");
}

/*
 * Rust's newer scheme writes <shop::Cart>::add where the older has shop::Cart::add. Suppressions
 * and comparisons go by name, and must outlast a change of compiler.
 */
static char *without_brackets_around_type(char *name)
{
    if (!name || name[0] != '<')
        return name;
    char *end = name + 1 + strcspn(name + 1, "<> ");
    if (!memchr(name, ':', (size_t)(end - name)))
        return name;
    for (int depth = 0; *end == '<' || (depth && *end); end++)
        depth += (*end == '<') - (*end == '>' && end[-1] != '-');
    if (starts_with(end, ">::")) {
        memmove(end, end + 1, strlen(end));
        memmove(name, name + 1, strlen(name));
    }
    return name;
}

char *demangle(const char *name)
{
    static const char *const suffixes[] = {"@",           ".cold",  ".part.",    ".isra.",
                                           ".constprop.", ".llvm.", ".lto_priv", ".localalias"};
    char *bare = xstrdup(name);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *suffix = strstr(bare, suffixes[i]);
        if (suffix && suffix != bare)
            *suffix = '\0';
    }
    /* Rust's older scheme is valid C++ too, but reads badly as such. */
    char *plain = demangle_applies(bare) ? without_brackets_around_type(rust_demangle(bare, 0))
                                               ?: cplus_demangle_v3(bare, 0)
                                         : NULL;
    if (!plain)
        return bare;
    free(bare);
    return plain;
}
