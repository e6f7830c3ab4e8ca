#include "findings/suppressions.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

/* The other sanitizers' types, which may share a file with these. */
static const char *const other_types[] = {"race",
                                          "race_top",
                                          "mutex",
                                          "thread",
                                          "signal",
                                          "deadlock",
                                          "called_from_lib",
                                          "interceptor_name",
                                          "interceptor_via_fun",
                                          "interceptor_via_lib",
                                          "odr_violation",
                                          NULL};

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* A pattern matches any part of a name, unless ^ or $ anchor it. Only * is a wildcard. */
static char *to_glob(const char *pattern)
{
    size_t length = strlen(pattern);
    char *glob = xcalloc(2 * length + 3, 1), *end = glob;
    bool from_start = pattern[0] == '^', to_end = pattern[length - 1] == '$';
    /* Names here have no parameter lists, which patterns copied from a report may have. */
    const char *parameters = strchr(pattern, '(');
    if (parameters && parameters > pattern + from_start && !starts_with(parameters, "(anonymous") &&
        parameters[-1] != '*' && !memmem(pattern, length, "operator(", 9)) {
        length = (size_t)(parameters - pattern) + 1;
        to_end = true;
    }
    if (!from_start)
        *end++ = '*';
    for (size_t i = from_start; i + to_end < length; i++) {
        if (strchr("?[\\", pattern[i]))
            *end++ = '\\';
        *end++ = pattern[i];
    }
    if (!to_end)
        *end = '*';
    return glob;
}

bool suppressions_parse(struct suppressions *suppressions, const char *text, size_t size,
                        const char *name, struct error *error)
{
    if (memchr(text, '\0', size))
        return fail(error, "%s is not plain text; save it as UTF-8", name);
    AUTO_FREE char *copy = xstrndup(text, size);
    char *rest = copy + (starts_with(copy, "\xef\xbb\xbf") ? 3 : 0);
    for (unsigned number = 1; rest; number++) {
        char *end = rest + strcspn(rest, "\r\n"), *line = rest;
        rest = *end ? end + 1 + starts_with(end, "\r\n") : NULL;
        *end = '\0';
        line = trim(line);
        if (!*line || *line == '#')
            continue;
        char *colon = strchr(line, ':');
        if (!colon)
            return fail(error, "%s:%u: expected leak:PATTERN or a # comment, not \"%.60s\"", name,
                        number, line);
        *colon = '\0';
        const char *type = trim(line), *pattern = trim(colon + 1);
        if (matches_any(equals, type, other_types))
            continue;
        if (strcasecmp(type, "leak") != 0)
            return fail(error, "%s:%u: \"%.60s\" is no type of suppression; write leak:PATTERN",
                        name, number, type);
        if (!*pattern)
            return fail(error, "%s:%u: the pattern after leak: is missing", name, number);
        PUSH(suppressions->globs, to_glob(pattern));
    }
    return true;
}

void suppressions_release(struct suppressions *suppressions)
{
    FOR_EACH(glob, suppressions->globs)
        free(*glob);
    free(suppressions->globs.items);
}

bool suppressions_match(const struct suppressions *suppressions, const struct place *place)
{
    const char *names[] = {place->symbol.function, place->symbol.file, place->module->path};
    FOR_EACH(glob, suppressions->globs)
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (names[i] && fnmatch(*glob, names[i], 0) == 0)
                return true;
    return false;
}
