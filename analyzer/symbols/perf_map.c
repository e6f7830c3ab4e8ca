#include "symbols/perf_map.h"

#include <unistd.h>

enum {
    CHUNK_BYTES = 64 << 10,
    MAX_NAME_BYTES = 1024,
    /* Beyond these the older half goes, which is mostly of code that has been collected. */
    MAX_ENTRIES = 1 << 20,
};

/* Few names are ever wanted, so they stay in the file. */
struct perf_entry {
    uint64_t start, name_offset;
    uint32_t size;
};

static void add_line(struct perf_map *map, const char *line)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    if (*size_text != ' ' || *name != ' ' || !size || size > UINT32_MAX)
        return;
    if (map->entries.count == MAX_ENTRIES) {
        map->entries.count /= 2;
        memcpy(map->entries.items, map->entries.items + map->entries.count,
               map->entries.count * sizeof *map->entries.items);
    }
    PUSH(map->entries,
         (struct perf_entry){start, map->bytes_read + (uint64_t)(name + 1 - line), (uint32_t)size});
}

bool perf_map_read(struct perf_map *map, int file)
{
    AUTO_FREE char *chunk = xmalloc(CHUNK_BYTES);
    ssize_t size = pread(file, chunk, CHUNK_BYTES, (off_t)map->bytes_read);
    char *line = chunk;
    for (char *end; size > 0 && (end = memchr(line, '\n', (size_t)(chunk + size - line)));
         line = end + 1) {
        *end = '\0';
        add_line(map, line);
        map->bytes_read += (uint64_t)(end + 1 - line);
    }
    /* A line that fills the chunk is no entry, and must not keep the later ones from being read. */
    if (size == CHUNK_BYTES && line == chunk)
        map->bytes_read += CHUNK_BYTES;
    return size < CHUNK_BYTES;
}

void perf_map_release(struct perf_map *map)
{
    free(map->entries.items);
    *map = (struct perf_map){.language = map->language};
}

/* Cuts ":line:column" off the place, and returns the line. */
static uint32_t take_line(char *place)
{
    uint32_t line = 0;
    char *colon;
    for (int i = 0;
         i < 2 && (colon = strrchr(place, ':')) && !colon[1 + strspn(colon + 1, "0123456789")];
         i++) {
        line = (uint32_t)strtoul(colon + 1, NULL, 10);
        *colon = '\0';
    }
    return line;
}

/* "*get size /srv/cart.js:10:5", where the first sign is the tier and the name may be empty. */
static struct perf_code describe_javascript(struct profile *profile, char *name)
{
    name += strspn(name, "~^+*'");
    char *place = strstr(name, " data:") ?: strstr(name, " file://") ?: strstr(name, " /") ?: strrchr(name, ' ');
    struct symbol symbol = {0};
    if (place) {
        *place++ = '\0';
        symbol.line = take_line(place);
        /* A URL's query, and all of a data URL, may be the program's data. */
        place[starts_with(place, "data:") ? 0 : strcspn(place, "?#")] = '\0';
        place += starts_with(place, "file://") ? strlen("file://") : 0;
        symbol.file = *place ? profile_text(profile, place) : NULL;
    }
    symbol.function = profile_text(profile, *name ? name : "(anonymous)");
    bool is_library = place && (starts_with(place, "node:") || contains(place, "/node_modules/"));
    return (struct perf_code){symbol, LANGUAGE_JAVASCRIPT, is_library ? ROLE_SYSTEM : ROLE_SCRIPT};
}

/* "void shop.Cart.add(int)" */
static struct perf_code describe_java(struct profile *profile, char *name)
{
    static const char *const libraries[] = {"java.",    "javax.",  "jdk.",   "sun.",
                                            "com.sun.", "kotlin.", "scala.", NULL};
    name[strcspn(name, "(")] = '\0';
    const char *method = strrchr(name, ' ') ? strrchr(name, ' ') + 1 : name;
    return (struct perf_code){{profile_text(profile, method)},
                              LANGUAGE_JAVA,
                              matches_any(starts_with, method, libraries) ? ROLE_SYSTEM
                                                                          : ROLE_SCRIPT};
}

/* The runtime's own code. An interpreter stands for some function that has no code of its own. */
static struct perf_code describe_stub(struct profile *profile, const char *name,
                                      enum language language)
{
    bool interprets = equals(name, "Interpreter") || starts_with(name, "Builtin:InterpreterEnt");
    return (struct perf_code){{profile_text(profile, name)},
                              (uint8_t)language,
                              ROLE_SYSTEM | (interprets ? ROLE_INTERPRETER : ROLE_PLUMBING)};
}

static struct perf_code describe(struct profile *profile, char *name, enum language language)
{
    static const char *const functions[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Eval:", "Script:", NULL};
    static const char *const stubs[] = {"Builtin:", "BytecodeHandler:", "Stub:", NULL};
    if (language == LANGUAGE_JAVA)
        return ends_with(name, ")") && strchr(name, '.') ? describe_java(profile, name)
                                                         : describe_stub(profile, name, language);
    if (matches_any(starts_with, name, functions))
        return describe_javascript(profile, strchr(name, ':') + 1);
    /* Its pattern may have been made from the program's data. */
    if (starts_with(name, "RegExp"))
        return describe_stub(profile, "RegExp", LANGUAGE_JAVASCRIPT);
    if (matches_any(starts_with, name, stubs))
        return describe_stub(profile, name, LANGUAGE_JAVASCRIPT);
    return (struct perf_code){{profile_text(profile, name)}, (uint8_t)language, ROLE_SCRIPT};
}

static size_t first_from(const uint64_t *addresses, size_t count, uint64_t least)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (addresses[middle] < least)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

void perf_map_find(const struct perf_map *map, int file, struct profile *profile,
                   const uint64_t *addresses, struct perf_code *codes, size_t count)
{
    AUTO_FREE uint64_t *name_offsets = xcalloc(count, sizeof *name_offsets);
    size_t missing = count;
    for (uint32_t number = map->entries.count; missing && number--;) {
        const struct perf_entry *entry = &map->entries.items[number];
        /* Stopping at one that a later line has taken also bounds the work on a hostile map. */
        for (size_t i = first_from(addresses, count, entry->start);
             i < count && addresses[i] - entry->start < entry->size && !name_offsets[i]; i++) {
            name_offsets[i] = entry->name_offset;
            missing--;
        }
    }
    for (size_t i = 0; i < count; i++) {
        char name[MAX_NAME_BYTES] = "";
        if (name_offsets[i] && pread(file, name, sizeof name - 1, (off_t)name_offsets[i]) > 0)
            name[strcspn(name, "\n")] = '\0';
        codes[i] = *name ? describe(profile, name, map->language) : (struct perf_code){0};
    }
}
