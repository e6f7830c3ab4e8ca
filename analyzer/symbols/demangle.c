#include "symbols/demangle.h"

#include "base/base.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

bool demangle_applies(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R");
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
    char *plain =
        demangle_applies(bare) ? rust_demangle(bare, 0) ?: cplus_demangle_v3(bare, 0) : NULL;
    if (!plain)
        return bare;
    free(bare);
    return plain;
}
