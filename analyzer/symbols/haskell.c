#include "symbols/haskell.h"

#include <ctype.h>

#include "symbols/heap_words.h"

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

/* The runtime's own closures and frames are stg_NAME_info, and are not encoded. */
static char *name_in_runtime(const char *symbol)
{
    static const struct {
        const char *beginning, *name;
    } common[] = {{"C_FINALIZER_LIST", "CFinalizer"}, {"ap_", "apply"}, {"sel_", "select"}};
    const char *name = symbol + strlen("stg_");
    for (size_t i = 0; i < COUNT_OF(common); i++)
        if (starts_with(name, common[i].beginning))
            return xasprintf("rts:%s", common[i].name);
    return xasprintf("rts:%.*s", (int)strlen(name) - (int)strlen("_info"), name);
}

/* Of the package's name, before its version and its hash, which change from build to build. */
static size_t package_length(const char *package, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        size_t digits = package[at] == '-' ? strspn(package + at + 1, "0123456789") : 0;
        if (digits && (at + 1 + digits == length || strchr(".-", package[at + 1 + digits])))
            return at;
    }
    return length;
}

char *haskell_name_stored(const char *stored)
{
    size_t length = strcspn(stored, ":");
    if (ends_with(stored, ".Types.:") && haskell_is_library(stored))
        return xstrdup(heap_words.list_cells);
    return starts_with(stored, "main:")
               ? xstrdup(stored + length + 1)
               : xasprintf("%.*s%s", (int)package_length(stored, length), stored, stored + length);
}

/* "package:Module.name", or NULL if the symbol is not of that form. */
static char *name_in_program(const char *symbol)
{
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
        end = stpcpy(name + package_length(name, (size_t)(decode(name, package) - name)), ":");
    decode(stpcpy(decode(end, module), "."), rest);
    return name;
}

char *haskell_name_code(const char *described, const char *symbol, bool is_own)
{
    /* A function of many arguments has a second entry, in front of its own. */
    if (!ends_with(symbol, "_info") && !ends_with(symbol, "_slow"))
        return NULL;
    if (starts_with(symbol, "stg_"))
        return is_own ? name_in_runtime(symbol) : NULL;
    AUTO_FREE char *name = name_in_program(symbol);
    if (!name)
        return NULL;
    /* An argument that the compiler has given a name to is sat_s2Lq or the like. */
    if (!described || !*described || starts_with(described, "sat_s"))
        return xasprintf("%s%s", name, is_own ? "" : HASKELL_INFERRED);
    /* The parts of a module's name are capitalised. Of a constructor's, so is the last. */
    const char *end = name + (islower((unsigned char)*name) ? strcspn(name, ":") + 1 : 0);
    while (isupper((unsigned char)*end) && strchr(end, '.'))
        end = strchr(end, '.') + 1;
    while (starts_with(described, "$w") || starts_with(described, "$s"))
        described += strlen("$w");
    return xasprintf("%.*s%s", (int)(end - name), name, described);
}

bool haskell_is_library(const char *name)
{
    static const char *const packages[] = {
        "base",        "ghc-prim",     "ghc-internal", "ghc-bignum",
        "integer-gmp", "array",        "stm",          "text",
        "bytestring",  "containers",   "primitive",    "unordered-containers",
        "vector",      "rts",          "aeson",        "async",
        "attoparsec",  "auto-update",  "binary",       "case-insensitive",
        "deepseq",     "hashable",     "http-types",   "http2",
        "mtl",         "network",      "scientific",   "streaming-commons",
        "time",        "time-manager", "transformers", "unix",
        "unliftio",    "vault",        "wai",          "warp"};
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        const char *rest = starts_with(name, packages[i]) ? name + strlen(packages[i]) : "";
        if (rest[0] == ':' ? rest[1] != ':' : rest[0] == '-' && isdigit((unsigned char)rest[1]))
            return true;
    }
    return equals(name, heap_words.list_cells);
}

const struct heap_words heap_words = {
    .heap = "Haskell heap",
    .sorts =
        {
            [SORT_NONE] = "",
            [SORT_CONSTRUCTOR] = "constructors",
            [SORT_FUNCTION] = "function closures",
            [SORT_THUNK] = "thunks",
            [SORT_PARTIAL] = "partial applications",
            [SORT_PINNED] = "pinned bytes",
            [SORT_BYTES] = "byte arrays",
            [SORT_ARRAY] = "arrays",
            [SORT_VARIABLE] = "IORefs, MVars and TVars",
            [SORT_THREAD] = "Haskell threads",
            [SORT_STACK] = "the stacks of Haskell threads",
            [SORT_WEAK] = "weak pointers",
            [SORT_COMPACT] = "compact regions",
            [SORT_OTHER] = "other closures",
            [SORT_DEAD_WEAK] = "finalizers that wait for a major collection",
            [SORT_YOUNG_DEAD_WEAK] = "finalizers that wait for the next collection",
            [SORT_PINNED_UNUSED] = "pinned bytes that no ByteString uses",
            [SORT_SWEPT] = "timeouts that wait for their manager's sweep",
            [SORT_SPARE] = "memory that GHC's runtime holds free",
        },
    .list_cells = "list cells",
    .owners = "ForeignPtrs",
    .untraced =
        "     Its holder was not traced. That takes moments at which Haskell threads rest.\n",
    .stripped = "     The program is stripped. For names, build it with cabal's "
                "--disable-executable-stripping or stack's --no-strip, and with -g for lines.\n",
    .advice =
        {
            [SORT_THUNK] = ("Next: evaluate the value before it is stored: a strict field, a bang, "
                            "modifyIORef', or a Strict map."),
            [SORT_STACK] = "Next: see that these threads end, and that a loop calls itself last.",
            [SORT_PINNED_UNUSED] = "Next: copy the slices that are kept, or keep ShortByteStrings.",
            [SORT_DEAD_WEAK] =
                ("Its ForeignPtrs are dead, but their finalizers wait for a major collection, "
                 "which C memory does not bring on.\n     Next: call finalizeForeignPtr, use "
                 "mallocForeignPtrBytes, or call performMajorGC."),
            [SORT_SPARE] =
                ("GHC's runtime holds it free, as room to copy the heap into.\n     Next: try +RTS "
                 "-c or -F1.5. --disable-delayed-os-memory-return shows what it gives back."),
        },
};
