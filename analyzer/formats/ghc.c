#include "formats/ghc.h"

#include <ctype.h>

/* Dots nest bindings, unless they are part of an operator, a module's name or an ellipsis. */
static bool is_nested(const char *label)
{
    return strchr(label, '.') && !isupper((unsigned char)label[0]) && label[0] != '.' &&
           !ends_with(label, ".") && !contains(label, "..");
}

const char *ghc_explain(struct profile *profile, const char *label)
{
    if (!is_nested(label))
        return profile_text(profile, label);
    AUTO_FREE char *rest = xstrdup(label),
                   *words = xcalloc(strlen(label) + 1, sizeof " in a lambda");
    char *end = words;
    for (unsigned parts = 0;; parts++) {
        char *dot = strrchr(rest, '.'), *part = dot ? dot + 1 : rest;
        end = stpcpy(end, parts == 0 ? "" : parts == 1 ? ", in " : " in ");
        end = stpcpy(end, equals(part, "\\") ? "a lambda" : part);
        if (!dot)
            return profile_text(profile, words);
        *dot = '\0';
    }
}

void ghc_close_sample(struct series *series)
{
    if (series->open.row_count)
        series_close(series);
    else
        series_discard(series);
}

void ghc_find_exit(struct series *series)
{
    for (uint32_t i = series->counts.count * 3 / 4; i < series->counts.count; i++)
        LAST(series->counts).ended |=
            LAST(series->counts).bytes < series->counts.items[i].bytes / 2;
}
