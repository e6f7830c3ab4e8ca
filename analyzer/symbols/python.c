#include "symbols/python.h"

bool python_is_library(const char *path)
{
    static const char *const folders[] = {"/lib/python3",       "/lib64/python3",
                                          "/site-packages/",    "/dist-packages/",
                                          "/base_library.zip/", NULL};
    return matches_any(contains, path, folders);
}

uint8_t python_roles(struct symbol symbol)
{
    /* What dataclasses and namedtuple generate has the file of a script that is given by -c. */
    static const char *const generated[] = {"__create_fn__", "__init__", "<lambda>", NULL};
    static const char *const typed_in[] = {"<string>", "<stdin>", "<python-input-", NULL};
    if (starts_with(symbol.file, "<frozen importlib") ||
        (equals(symbol.file, "<string>") && matches_any(starts_with, symbol.function, generated)))
        return ROLE_PLUMBING | ROLE_SYSTEM;
    if (symbol.file[0] == '<')
        return matches_any(starts_with, symbol.file, typed_in) ? ROLE_SCRIPT : ROLE_SYSTEM;
    return python_is_library(symbol.file) ? ROLE_SYSTEM : ROLE_SCRIPT;
}
