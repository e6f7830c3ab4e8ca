#include "symbols/haskell.h"

#include <ctype.h>

#include "base/base.h"

static char *decode(char *to, const char *from)
{
    /* After a z or a Z: the letter, and what the pair stands for. */
    static const char lower[] = "a&b|c^d$e=g>h#i.l<m-n!p+q'r\\s/t*u_v%zz", upper[] = "C:L(R)M[N]ZZ";
    while (*from) {
        const char *pair = *from == 'z' ? lower : *from == 'Z' ? upper : "";
        while (*pair && *pair != from[1])
            pair += 2;
        *to++ = *pair ? pair[1] : *from;
        from += *pair ? 2 : 1;
    }
    *to = '\0';
    return to;
}

char *haskell_demangle(const char *symbol)
{
    if (!ends_with(symbol, "_info"))
        return NULL;
    AUTO_FREE char *copy = xstrndup(
        symbol, strlen(symbol) - strlen(ends_with(symbol, "_con_info") ? "_con_info" : "_info"));
    char *rest = copy, *package = islower((unsigned char)*copy) ? strsep(&rest, "_") : NULL;
    char *module = strsep(&rest, "_");
    if (!rest || !*rest || strchr(rest, '_') || !isupper((unsigned char)*module))
        return NULL;
    /* The optimiser's workers and specialisations are the function that they were made from. */
    while (starts_with(rest, "zdw") || starts_with(rest, "zds"))
        rest += strlen("zdw");
    char *name = xcalloc(strlen(symbol) + 1, 1), *end = name;
    if (package)
        end = stpcpy(decode(end, package), ":");
    decode(stpcpy(decode(end, module), "."), rest);
    return name;
}
